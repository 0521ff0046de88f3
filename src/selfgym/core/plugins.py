"""Finding a game, learner or model by a short name, `module:Class`, `file.py:Class` or an entry point."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import entry_points
from modulefinder import ModuleFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from selfgym.core.errors import InputError, SelfgymError, suggestion
from selfgym.core.files import find_path
from selfgym.core.seeds import digest

MODULE_PREFIX = "selfgym_plugin_"

SCRIPT_ENDINGS = (".py", ".sh", ".js", ".mjs", ".ts", ".rb", ".pl", ".R")


def find_plugin(kind: str, name: str, built_in: Mapping[str, str], folder: Path, place: str) -> Any:
    """Loads the class that a name stands for. `kind` is such as "game", "learner" or "grader".

    A relative file is looked for in `folder`. Each error starts with `place`.
    """
    target = built_in.get(name, name)
    thing, example = ("function", "grade") if kind == "grader" else ("class", "ClassName")
    if target.endswith(".py"):
        raise InputError(f'{place}: name the {thing} too, as in "{name}:{example}".')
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
    found = getattr(module, attribute, None)
    if not callable(found):
        is_such = inspect.isfunction if kind == "grader" else inspect.isclass
        names = [key for key, value in vars(module).items() if is_such(value)]
        raise InputError(f'{place}: {source} has no {thing} "{attribute}". {suggestion(attribute, names)}')
    return found


def code_digest(name: str, folder: Path) -> str | None:
    """A hash of the file that `file.py:Class` or `module:Class` was loaded from. Other names give None."""
    source, _, attribute = name.rpartition(":")
    try:
        if source.endswith(".py"):
            return digest(find_path(folder, source).read_bytes())
        module = sys.modules[source]
        if source == "__main__":
            # A script or notebook also holds the experiment, which may grow. So only the class is hashed.
            return digest(inspect.getsource(getattr(module, attribute)).encode())
        return digest(inspect.getsource(module).encode())
    except (KeyError, OSError, TypeError):
        return None


def digest_with_imports(name: str, folder: Path) -> list[str | None]:
    """The hashes of that code, and of the modules beside its file that it imports."""
    source = name.rpartition(":")[0]
    if not source.endswith(".py"):
        return [code_digest(name, folder)]
    path = find_path(folder, source)
    finder = ModuleFinder([str(path.parent)])
    with suppress(SyntaxError, ImportError, OSError):  # Such a module fails when it is called, if it ever is.
        finder.run_script(str(path))
    files = [getattr(module, "__file__", None) for module in finder.modules.values()]
    return [*sorted(digest(Path(file).read_bytes()) for file in files if file)]


def grader_label(name: str) -> str:
    """The name without its folder, so that it is the same by whatever path the file was given."""
    source, colon, function = name.rpartition(":")
    return f"{Path(source).name}{colon}{function}" if source.endswith(".py") else name


def is_installed(package: str) -> bool:
    """A folder that merely has this name does not count, although Python would import it."""
    spec = importlib.util.find_spec(package)
    return spec is not None and spec.origin is not None


def short_name(name: str) -> str:
    """What a plug-in is called in results unless it is given a label."""
    return name.rpartition(":")[2]


def _load(source: str, folder: Path, place: str) -> ModuleType:
    path = find_path(folder, source) if source.endswith(".py") else None
    if not source.startswith("selfgym."):
        make_importable(path.parent if path else folder)
    if path:
        return _load_file(path, place)
    return importlib.import_module(source)


def make_importable(folder: Path) -> None:
    """Lets a plug-in import the files beside it. The folder goes last, so it hides no installed package."""
    entry = str(folder.resolve())
    if entry not in sys.path:
        sys.path.append(entry)


def _load_file(path: Path, place: str) -> ModuleType:
    if not path.is_file():
        raise InputError(f"{place}: there is no file {path}. Paths are relative to the experiment file.")
    # The name depends on the file's content, so a file that was edited is loaded again.
    name = f"{MODULE_PREFIX}{digest(bytes(path.resolve()) + path.read_bytes())}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec is not None
        module = importlib.util.module_from_spec(spec)
        sys.modules[name] = module
        try:
            # Python's own loader would write bytecode beside the user's file, and might read a stale copy.
            exec(compile(path.read_bytes(), path, "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]
