"""The tasks of a user's environment, read from its rows."""

import inspect
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from selfgym.core.environment import Briefing
from selfgym.core.errors import InputError, suggestion
from selfgym.core.seeds import derive_seed, digest
from selfgym.core.settings import validate_options
from selfgym.core.text import count_tokens
from selfgym.core.threads import described
from selfgym.core.tools import tool_tokens
from selfgym.tasks.config import TasksConfig, as_text
from selfgym.tasks.conversations.base import Environment
from selfgym.tasks.conversations.environment import OwnEnvironment, Recipe, rules_of
from selfgym.tasks.conversations.tools import marked_tools, tools_of
from selfgym.tasks.split_files import SPLIT_NAMES, SPLITS
from selfgym.tasks.task import Attributes, Task, checked_id

MAX_TASKS = 1_000_000
FIRST_MESSAGE_TOKENS = 100  # A plan assumes this, since the message is known only once an episode starts.
USER_TURNS = 4  # A plan assumes this many.
_UNKNOWN_TOKENS = 2_000  # The same for rules or tools that only a constructed instance can give.
_LONGEST_ATTRIBUTE = 80


@dataclass(frozen=True)
class _Source:
    """What all the tasks of one source share."""

    first: Recipe
    name: str
    seed: int

    @cached_property
    def briefing(self) -> Briefing:
        with suppress(Exception):
            return self.first.briefing(rules_of(self.first.blank()))
        return self.first.briefing("")

    @cached_property
    def unseen_tokens(self) -> int:
        """The tokens of the tools, and of rules that the briefing lacks."""
        has_unknown_rules = not self.briefing.rules and self.first.kind.rules != ""
        tokens = _UNKNOWN_TOKENS if has_unknown_rules else 0
        with suppress(Exception):
            return tokens + tool_tokens([own.tool for own in tools_of(self.first.blank()).values()])
        return tokens + _UNKNOWN_TOKENS

    @cached_property
    def roles(self) -> Mapping[str, float]:
        """Both may be asked. A plan counts on those that the class's code names."""
        code = ""
        for base in self.first.kind.__mro__[: self.first.kind.__mro__.index(Environment)]:
            with suppress(OSError, TypeError):
                code += inspect.getsource(base)
        usual = {"user": USER_TURNS, "judge": 1}
        return {
            role: calls * bool(re.search(rf"[\"']{role}[\"']\s*,", code)) for role, calls in usual.items()
        }


@dataclass(frozen=True)
class OwnTask(Task):
    is_conversation = True

    id: str
    attributes: Attributes
    recipe: Recipe
    source: _Source
    split: str | None = None

    @property
    def briefing(self) -> Briefing:
        return self.source.briefing

    @property
    def roles(self) -> Mapping[str, float]:
        return self.source.roles

    @property
    def unseen_tokens(self) -> int:
        return self.source.unseen_tokens

    def digest(self) -> str:
        recipe = self.recipe
        parts = (self.briefing.version, recipe.row, recipe.options, recipe.max_steps, self.id)
        return digest(json.dumps(parts, default=_lasting, skipkeys=True).encode())

    def tokens(self) -> int:
        texts = (value for value in self.recipe.row.values() if isinstance(value, str))
        return max(FIRST_MESSAGE_TOKENS, *map(count_tokens, texts), 0)

    def environment(self) -> OwnEnvironment:
        return OwnEnvironment(self.recipe, self.briefing)

    @property
    def differs_by_run(self) -> bool:
        return "world" in _parameters(self.recipe.kind.__init__) and "world" not in self.recipe.options

    def in_run(self, run: int) -> "OwnTask":
        if not self.differs_by_run:
            return self
        world = derive_seed(self.source.seed, self.recipe.kind.__name__, "world", run)
        return replace(self, recipe=replace(self.recipe, options={**self.recipe.options, "world": world}))


def own_tasks(
    kind: object, options: Mapping[str, Any], name: str, config: TasksConfig, seed: int, place: str
) -> list[OwnTask]:
    """Raises InputError for whatever is wrong with the class, as far as that shows without an instance."""
    if not (isinstance(kind, type) and issubclass(kind, Environment)):
        raise InputError(f'{place}: "{name}" is no environment. Make it a subclass of selfgym.Environment.')
    place = f"{place} ({kind.__name__})"
    _check_class(kind, place)
    for_tasks, for_instance = _split_options(kind, options, place)
    try:
        rows = [row for row, _ in zip(kind.tasks(**for_tasks), range(MAX_TASKS + 1), strict=False)]
    except Exception as error:
        raise InputError(f"{place}: tasks raised {described(error)}.") from None
    if not 0 < len(rows) <= MAX_TASKS:
        raise InputError(f"{place}: tasks must give 1 to {MAX_TASKS:,} rows.")
    for number, row in enumerate(rows, 1):
        if not isinstance(row, Mapping):
            raise InputError(f'{place}: row {number} is {row!r:.80}. Give dicts, as in {{"id": "r1"}}.')
    is_given = "max_steps" in config.model_fields_set
    max_steps = config.max_steps if is_given else kind.max_steps or config.max_steps
    source = _Source(Recipe(kind, rows[0], for_instance, max_steps), name, seed)
    tasks = [_task(row, source, f"{place}: row {number}") for number, row in enumerate(rows, 1)]
    if twice := [task_id for task_id, count in Counter(task.id for task in tasks).items() if count > 1]:
        raise InputError(f'{place}: two rows have the id "{twice[0]}". Give each task its own.')
    return tasks


def _check_class(kind: Any, place: str) -> None:
    for name in ("tasks", "start", "grade"):
        if inspect.getattr_static(kind, name) is vars(Environment)[name]:
            raise InputError(f'{place}: it has no method "{name}". Write one.')
    if inspect.isfunction(inspect.getattr_static(kind, "tasks")) or inspect.iscoroutinefunction(kind.tasks):
        raise InputError(f"{place}: make tasks a plain @classmethod, since it is called before any episode.")
    if not callable(kind.tasks):
        raise InputError(f"{place}: make tasks a @classmethod that returns the rows.")
    for name, value in (("timeout", kind.timeout), ("max_steps", kind.max_steps or 1)):
        if not isinstance(value, int | float) or not value > 0:
            raise InputError(f"{place}: {name} is {value!r:.40}. Make it a number above 0.")
    try:
        marked_tools(kind)
        if isinstance(kind.tools, list | tuple):
            tools_of(object.__new__(kind))
    except (ValueError, TypeError) as error:
        raise InputError(f"{place}: {error}.") from None


def _split_options(
    kind: type[Environment], options: Mapping[str, Any], place: str
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Each of `tasks` and the constructor gets the options that it names."""
    of_tasks, of_constructor = _parameters(kind.tasks), _parameters(kind.__init__)
    for_tasks = {key: value for key, value in options.items() if key in of_tasks}
    rest = {key: value for key, value in options.items() if key in of_constructor or key not in of_tasks}
    if kind.__init__ is object.__init__ and rest:
        raise InputError(f'{place}: unknown option "{min(rest)}". {suggestion(min(rest), of_tasks)}')
    if kind.__init__ is not object.__init__:
        rest = validate_options(kind, rest, f"{place}: options", given={"world"} - rest.keys())
    return validate_options(kind.tasks, for_tasks, f"{place}: options"), rest


def _parameters(function: Any) -> Sequence[str]:
    return list(inspect.signature(function).parameters)


def _task(row: Mapping[str, Any], source: _Source, place: str) -> OwnTask:
    given_id = row.get("id")
    if given_id is None:  # An id from the content stays the same when rows are added.
        content = {key: value for key, value in row.items() if key != "split"}
        given_id = "t-" + digest(json.dumps(content, default=_lasting, skipkeys=True).encode())[:12]
    given = as_text(row.get("split") or "")
    split = SPLIT_NAMES.get(given.lower())
    if given and split is None:
        raise InputError(f'{place} has the split "{given:.40}". {suggestion(given, SPLITS)}')
    attributes = {
        key: texts
        for key, value in row.items()
        if isinstance(key, str) and key not in ("id", "split") and (texts := _short_texts(value))
    }
    attributes["source"] = tuple(dict.fromkeys((source.name, *attributes.get("source", ()))))
    task_id = checked_id(as_text(given_id), place)
    return OwnTask(task_id, attributes, replace(source.first, row=row), source, split)


def _short_texts(value: object) -> tuple[str, ...]:
    values = value if isinstance(value, list | tuple) else [value]
    if len(values) > 10 or not all(isinstance(each, str | int | float) for each in values):
        return ()
    texts = tuple(map(as_text, values))
    return texts if all(0 < len(text) <= _LONGEST_ATTRIBUTE and text.isprintable() for text in texts) else ()


def _lasting(value: object) -> object:
    """What stands for a value in a hash, whichever process makes it."""
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, set | frozenset):
        return sorted(map(repr, value))
    return re.sub(r" at 0x[0-9a-f]+|selfgym_plugin_\w+", "", repr(value))
