"""Stand in for `pip install` in a separate verifier's Dockerfile, which cannot download anything.

The packages are copied from the Python that runs selfgym. The sandbox runs the system's Python, which may be
another version, so only pure Python packages will do.
"""

import re
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from pathlib import Path

from selfgym.core.errors import InputError
from selfgym.machines.files import File
from selfgym.machines.sandbox.layout import PYTHON
from selfgym.tasks.terminal.image import CopyStep, Image, RunStep

PIP_INSTALL = re.compile(r"\bpip3?\s+install\b([^;&|\n]*)")
_FOLDER = "/opt/python-packages"
_PROGRAMS = "/usr/local/bin"
_REQUIREMENT = re.compile(r"([A-Za-z0-9][\w.-]*)(?:$|[\[=<>~!;( ])")
_FLAGS_WITH_A_VALUE = (
    *("-r", "--requirement", "-c", "--constraint", "-e", "--editable", "-f", "--find-links"),
    *("-i", "--index-url", "--extra-index-url", "-t", "--target", "-p", "--python", "--timeout", "--retries"),
)


def lend_packages(image: Image) -> None:
    """Add the packages that the image's steps install with pip. Raise InputError if one cannot be lent."""
    names = list(dict.fromkeys(_installed_names(image)))
    if not names:
        return
    files = {f"{_PROGRAMS}/python": File(f'#!/bin/sh\nexec {PYTHON} "$@"\n'.encode(), executable=True)}
    for name in _with_dependencies(names):
        files |= _files_of(name)
    image.steps.insert(0, CopyStep(0, "/", files))
    image.variables["PYTHONPATH"] = ":".join(filter(None, [image.variables.get("PYTHONPATH"), _FOLDER]))
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in names)
    image.notes.append(f"The host's {versions} stood in for what pip would install.")


def _installed_names(image: Image) -> Iterator[str]:
    for step in image.steps:
        if not isinstance(step, RunStep):
            continue
        for arguments in PIP_INSTALL.findall(" ".join(step.command)):
            words = [word.strip("\"'") for word in arguments.split()]
            for previous, word in zip(["", *words], words, strict=False):
                requirement = _REQUIREMENT.match(word)
                if requirement and previous not in _FLAGS_WITH_A_VALUE and not word[0].isdigit():
                    yield requirement[1]


def _with_dependencies(names: list[str]) -> list[str]:
    absent = [name for name in names if not _is_installed(name)]
    if absent:
        raise InputError(
            f"Its tests need Python packages that the sandbox cannot download. Install them beside selfgym: "
            f"pip install {' '.join(absent)}."
        )
    found = list(names)
    for name in found:  # The list grows as dependencies are found.
        for text in metadata.requires(name) or ():
            requirement = _REQUIREMENT.match(text)
            if requirement is None or re.search(r"\bextra\s*==", text) or requirement[1] in found:
                continue
            if _is_installed(requirement[1]):  # One that is absent is meant for another platform.
                found.append(requirement[1])
    return found


def _is_installed(name: str) -> bool:
    try:
        metadata.distribution(name)
    except metadata.PackageNotFoundError:
        return False
    return True


@cache
def _files_of(name: str) -> dict[str, File]:
    """Return a package's files and programs, by their paths in the sandbox."""
    package = metadata.distribution(name)
    files = {}
    for path in package.files or ():
        if path.suffix == ".so":
            raise InputError(f"Its tests need the Python package {name}, which has compiled code.")
        source = Path(str(path.locate()))
        if ".." not in path.parts and path.suffix != ".pyc" and not path.is_absolute() and source.is_file():
            files[f"{_FOLDER}/{path}"] = File(source.read_bytes())
    for entry in package.entry_points.select(group="console_scripts"):
        script = f"#!{PYTHON}\nimport sys, {entry.module}\nsys.exit({entry.module}.{entry.attr}())\n"
        files[f"{_PROGRAMS}/{entry.name}"] = File(script.encode(), executable=True)
    return files
