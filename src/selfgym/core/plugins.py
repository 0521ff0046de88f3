"""Finding a game, learner or model by a short name, `module:Class`, `file.py:Class` or an entry point."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Mapping
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any

from selfgym.core.errors import InputError, SelfgymError, suggestion
from selfgym.core.files import find_path
from selfgym.core.seeds import digest

MODULE_PREFIX = "selfgym_plugin_"


def find_plugin(kind: str, name: str, built_in: Mapping[str, str], folder: Path, place: str) -> Any:
    """The class that a name stands for. A file is looked for in `folder`."""
    target = built_in.get(name, name)
    if target.endswith(".py"):
        raise InputError(f'{place}: name the class too, as in "{name}:ClassName".')
    if ":" not in target:
        installed = {point.name: point.value for point in entry_points(group=f"selfgym.{kind}s")}
        if name not in installed:
            raise InputError(f'{place}: unknown {kind} "{name}". {suggestion(name, {*built_in, *installed})}')
        target = installed[name]
    source, _, attribute = target.rpartition(":")
    try:
        module = _load(source, folder, place)
    except SelfgymError:
        raise
    except Exception as error:
        raise InputError(f"{place}: loading {source} failed with {type(error).__name__}: {error}") from None
    if not callable(found := getattr(module, attribute, None)):
        classes = [key for key, value in vars(module).items() if isinstance(value, type)]
        raise InputError(f'{place}: {source} has no class "{attribute}". {suggestion(attribute, classes)}')
    return found


def code_digest(name: str, folder: Path) -> str | None:
    """Of the file that `file.py:Class` or `module:Class` was loaded from. None for any other name."""
    source, _, attribute = name.rpartition(":")
    try:
        if source.endswith(".py"):
            return digest(find_path(folder, source).read_bytes())
        module = sys.modules[source]
        # A script or a notebook also holds the experiment, which may grow.
        return digest(
            inspect.getsource(getattr(module, attribute) if source == "__main__" else module).encode()
        )
    except (KeyError, OSError, TypeError):
        return None


def is_installed(package: str) -> bool:
    """A mere folder of that name, which Python would import too, does not count."""
    spec = importlib.util.find_spec(package)
    return spec is not None and spec.origin is not None


def short_name(name: str) -> str:
    """What a plug-in is called in results unless it is given a label."""
    return name.rpartition(":")[2]


def _load(source: str, folder: Path, place: str) -> ModuleType:
    path = find_path(folder, source) if source.endswith(".py") else None
    # Last on the path, so that it finds its neighbours and hides nothing that is installed.
    home = str((path.parent if path else folder).resolve())
    if not source.startswith("selfgym.") and home not in sys.path:
        sys.path.append(home)
    return _load_file(path, place) if path else importlib.import_module(source)


def _load_file(path: Path, place: str) -> ModuleType:
    if not path.is_file():
        raise InputError(f"{place}: there is no file {path}. Paths are relative to the experiment file.")
    name = f"{MODULE_PREFIX}{digest(bytes(path.resolve()) + path.read_bytes())}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            # Compiled here, so that no stale or new bytecode lies beside the user's file.
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
