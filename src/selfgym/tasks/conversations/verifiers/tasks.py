"""The tasks of a source `verifiers/NAME`."""

import inspect
import json
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from selfgym.core.environment import Briefing
from selfgym.core.errors import InputError, missing_extra
from selfgym.core.plugins import is_installed, make_importable
from selfgym.core.seeds import digest
from selfgym.core.text import clip, count_tokens
from selfgym.tasks.config import VERIFIERS, Source, TasksConfig
from selfgym.tasks.conversations.task import FIRST_MESSAGE_TOKENS, USER_TURNS
from selfgym.tasks.conversations.verifiers.package import Loaded, TaskSet
from selfgym.tasks.split_files import SPLIT_NAMES
from selfgym.tasks.task import Attributes, Task, checked_id

if TYPE_CHECKING:
    from selfgym.tasks.conversations.verifiers.environment import VerifiersEnvironment

_MORE_ENDLESS = 100  # An endless set gives this many tasks beyond those that the splits ask for.
_NAMING = {"idx", "id", "name"}


@dataclass(frozen=True)
class VerifiersTask(Task):
    is_conversation = True

    id: str
    attributes: Attributes
    briefing: Briefing
    task_set: TaskSet
    number: int
    content: str  # A hash of its data, without its name.
    prompt_tokens: int
    asks: Mapping[str, float]
    split: str | None = None

    @property
    def roles(self) -> Mapping[str, float]:
        return self.asks

    def digest(self) -> str:
        own = self.task_set
        return digest(repr((self.content, own.name, own.options, own.env, own.max_steps)).encode())

    def fingerprint(self) -> str:
        return self.content

    def tokens(self) -> int:
        return self.prompt_tokens

    def environment(self) -> "VerifiersEnvironment":
        from selfgym.tasks.conversations.verifiers.environment import VerifiersEnvironment

        return VerifiersEnvironment(self.task_set, self.number, self.briefing)


def verifiers_tasks(
    source: Source, config: TasksConfig, folder: Path, place: str
) -> tuple[str, list[VerifiersTask]]:
    """Returns the source's name and its tasks."""
    place = f"{place} ({source.path})"
    if not is_installed("verifiers"):
        raise missing_extra("verifiers", place)
    make_importable(folder)
    options = dict(source.options)
    env, runtime, limit = options.pop("env", {}), options.pop("runtime", {}), options.pop("limit", None)
    sizes = sum(size or 0 for size in (config.train, config.val, config.test))
    written = partial(json.dumps, sort_keys=True, default=str)
    task_set = TaskSet(
        source.path.removeprefix(VERIFIERS),
        written(options),
        written(env),
        written(runtime),
        limit,
        sizes + _MORE_ENDLESS,
        config.max_steps,
    )
    try:
        loaded = task_set.load()
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except Exception as error:
        raise InputError(
            f"{place}: loading it failed with {type(error).__name__}: {clip(str(error), 1_000)}"
        ) from None
    _require_playable(loaded, bool(runtime), place)

    # Of several sources, one whose option names a split keeps its tasks there.
    is_one_of_several = len(config.sources) > 1
    split = SPLIT_NAMES.get(str(options.get("split"))) if is_one_of_several else None
    name = source.name or "-".join(filter(None, [task_set.name.rpartition("/")[2], split]))
    ids = [task.data.id or task.data.name for task in loaded.tasks]
    if None in ids or len(set(ids)) < len(ids):
        ids = [str(task.data.idx) for task in loaded.tasks]
    asks = {
        "user": USER_TURNS * ("user" in loaded.roles),
        "judge": int("judge" in loaded.roles or bool(loaded.tasks[0].config.judges)),
    }
    attributes = {"source": (name,)}
    return name, [
        VerifiersTask(
            checked_id(f"{name}-{task_id}" if is_one_of_several else task_id, place),
            attributes,
            Briefing(task.data.system_prompt or "", "conversation", f"verifiers-{task_set.name}"),
            task_set,
            number,
            _content_of(task),
            count_tokens(task.data.prompt_text) or FIRST_MESSAGE_TOKENS,
            asks,
            split,
        )
        for number, (task_id, task) in enumerate(zip(ids, loaded.tasks, strict=True))
    ]


def _require_playable(loaded: Loaded, has_runtime: bool, place: str) -> None:
    from selfgym.tasks.conversations.verifiers.harness import NEEDS_RUNTIME

    if not loaded.tasks:
        raise InputError(f"{place}: it has no tasks. Check its options.")
    first = loaded.tasks[0]
    scorers = (*first.hooks("reward"), *first.hooks("metric"))
    uses_runtime = any("runtime" in inspect.signature(scorer).parameters for scorer in scorers)
    if not has_runtime and (uses_runtime or first.NEEDS_CONTAINER or first.data.image):
        raise InputError(f"{place}: {NEEDS_RUNTIME}.")


def _content_of(task: Any) -> str:
    data = task.data.model_dump(mode="json", exclude_defaults=True)
    own = {key: value for key, value in data.items() if key not in _NAMING}
    return digest(json.dumps(own or data, sort_keys=True).encode())
