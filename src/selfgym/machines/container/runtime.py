"""A small copy of this Python, with which init.py runs in any image, whatever that holds."""

import marshal
import os
import py_compile
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from selfgym.core.errors import InputError
from selfgym.core.seeds import digest
from selfgym.machines.container.seccomp import system_call_filter

RUNTIME = "/dev/.selfgym"  # The copy is mounted here, where it adds nothing to the image's files.
START_PYTHON = (f"{RUNTIME}/loader", "--library-path", f"{RUNTIME}/lib", f"{RUNTIME}/python", "-X", "utf8")
_OWN_SCRIPTS = [Path(__file__).parents[1] / name for name in ("init.py", "kernel.py", "container/inside.py")]
# Those scripts import these modules, and so does the one that reads an outside agent's home.
_LIST_MODULES = """
import __future__, _signal, _socket, ctypes, encodings.ascii, encodings.utf_8, errno, fnmatch, json
import marshal, resource, select, stat, sys, time
files = {name: getattr(module, "__file__", None) for name, module in sys.modules.items()}
sys.stdout.buffer.write(marshal.dumps({name: file for name, file in files.items() if file}))
"""
_LIBRARY = re.compile(r"^\s*(?:(\S+) => )?(/.+) \(0x", re.MULTILINE)


def cache_folder() -> Path:
    try:
        return user_cache_path("selfgym", ensure_exists=True)
    except OSError as error:
        raise InputError(
            f"Containers need the folder {error.filename}: {error.strerror}. Set XDG_CACHE_HOME to another."
        ) from None


def runtime_folder() -> Path:
    """Return the folder of the copy, and make it if this Python or selfgym has none yet."""
    folder = cache_folder() / f"runtime-{_version()}"
    if not folder.is_dir():
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
            try:
                _fill(draft := Path(scratch, "runtime"))
                draft.rename(folder)
            except (OSError, subprocess.CalledProcessError) as error:
                if not folder.is_dir():  # If it is, another process was quicker.
                    raise InputError(f"Cannot copy Python to {folder} for containers: {error}") from None
    return folder


def loader_and_libraries(programs: Iterable[str | Path]) -> tuple[Path | None, dict[str, Path]]:
    """Return the dynamic loader of these programs, and their shared libraries by name."""
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True).stdout
    found = {os.path.basename(name or path): Path(path) for name, path in _LIBRARY.findall(listing)}
    return next((path for name, path in found.items() if name.startswith(("ld-", "ld64"))), None), found


@cache
def _version() -> str:
    sources = [path.read_bytes() for path in (*_OWN_SCRIPTS, Path(__file__))]
    python = f"{sys.version} {os.path.realpath(sys.executable)}".encode()
    return digest(b"".join([python, system_call_filter(), *sources]))[:16]


def _fill(folder: Path) -> None:
    python = os.path.realpath(sys.executable)
    listed = subprocess.run([python, "-I", "-S", "-c", _LIST_MODULES], capture_output=True, check=True)
    modules: dict[str, str] = marshal.loads(listed.stdout) | {path.stem: str(path) for path in _OWN_SCRIPTS}
    extensions = {file for file in modules.values() if not file.endswith(".py")}
    loader, libraries = loader_and_libraries([python, *extensions])
    if loader is None:
        raise OSError(f"{python} is not linked dynamically")

    for name in ("lib", "modules"):
        (folder / name).mkdir(parents=True)
    copies = {"python": Path(python), "loader": loader}
    copies |= {f"lib/{name}": path for name, path in libraries.items()}
    copies |= {f"modules/{os.path.basename(file)}": Path(file) for file in extensions}
    for name, source in copies.items():
        shutil.copyfile(source, folder / name)
    for name, file in modules.items():
        if file not in extensions:
            path = name.replace(".", "/") + ("/__init__" if file.endswith("__init__.py") else "")
            py_compile.compile(file, str(folder / f"modules/{path}.pyc"), f"{path}.py", doraise=True)
    # This file makes Python look for modules there alone, and ignore every variable.
    (folder / "python._pth").write_text("modules\n")
    (folder / "system-call-filter").write_bytes(system_call_filter())
    (folder / "empty").touch()
    for entry in (folder, *folder.rglob("*")):  # Any user of an image must be able to run it.
        entry.chmod(0o755)
