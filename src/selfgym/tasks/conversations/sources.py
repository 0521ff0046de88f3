"""The sources whose tasks come from code: a user's class, or another project's package."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from selfgym.core.files import find_path
from selfgym.core.plugins import find_plugin, short_name
from selfgym.tasks.config import BUILTIN, GENERATED, TAU2, UNWRITTEN, VERIFIERS, Source, TasksConfig

if TYPE_CHECKING:
    from selfgym.tasks.task import Task


def is_code(source: Source, folder: Path) -> bool:
    path = source.path
    if source.rows is not None or path in (BUILTIN, UNWRITTEN) or path.startswith(GENERATED):
        return False
    if path.endswith(".py"):  # The error then says how to name the class.
        return True
    if os.path.exists(find_path(folder, path)):
        return False
    module, colon, name = path.rpartition(":")
    if path.startswith((TAU2, VERIFIERS)) or (colon and module and name.isidentifier()):
        return True
    return bool(entry_points(group="selfgym.environments", name=path))


def read_code(
    source: Source, config: TasksConfig, folder: Path, seed: int, place: str
) -> tuple[str, Sequence["Task"]]:
    """Returns the source's name and its tasks."""
    source.require_only(("options",), "is an environment, which grades itself", place)
    if source.path.startswith(TAU2):
        from selfgym.tasks.conversations.tau2.tasks import tau2_tasks

        name = source.name or source.path.replace("/", "-")
        return name, tau2_tasks(source, name, config, place)
    if source.path.startswith(VERIFIERS):
        from selfgym.tasks.conversations.verifiers.tasks import verifiers_tasks

        return verifiers_tasks(source, config, folder, place)
    from selfgym.tasks.conversations.task import own_tasks

    name = source.name or short_name(source.path)
    kind = find_plugin("environment", source.path, {}, folder, place)
    return name, own_tasks(kind, source.options, name, config, seed, place)


def code_paths(source: Source, folder: Path) -> list[Path]:
    """Where the code of a source lies, which may hold its answers."""
    if source.path.startswith(TAU2):
        from selfgym.tasks.conversations.tau2.package import data_folder

        return [found] if (found := data_folder()) else []
    if source.path.startswith(VERIFIERS):
        name = source.path.rpartition("/")[2].partition("@")[0].replace("-", "_").lower()
        spec = find_spec(name) if name.isidentifier() else None
        places = spec and (spec.submodule_search_locations or [spec.origin or ""])
        return [Path(place) for place in places or () if place]
    points = entry_points(group="selfgym.environments", name=source.path)
    module = next((point.value for point in points), source.path).rpartition(":")[0]
    if module.endswith(".py"):
        return [find_path(folder, module)]
    file = getattr(sys.modules.get(module), "__file__", None)
    with suppress(ImportError, ValueError, AttributeError):
        file = file or find_spec(module).origin  # type: ignore[union-attr]
    return [Path(file)] if file else []
