"""What the suite needs of a task, whatever its kind."""

import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, ClassVar

from msgspec import Struct

from selfgym.core.environment import Briefing, Environment
from selfgym.core.errors import InputError
from selfgym.core.text import count_tokens
from selfgym.machines.resources import Resources

if TYPE_CHECKING:
    from selfgym.graders.base import JudgeForm

MAX_ID_CHARACTERS = 200
Attributes = Mapping[str, tuple[str, ...]]  # Most attributes have one value, but tags have several.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


class TaskInfo(Struct, frozen=True, gc=False):
    """What takes a while to find out about a task."""

    version: str  # The start of its digest.
    attributes: Mapping[str, str]  # Several values are joined by commas.
    domain: str
    tokens: int


class Task:
    """A subclass has an id, attributes and a briefing, and implements `digest` and `environment`."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def id(self) -> str: ...

        @property
        def attributes(self) -> Attributes: ...

        @property
        def briefing(self) -> Briefing: ...

        @property
        def split(self) -> str | None: ...

        @property
        def unseen_tokens(self) -> int: ...

    else:  # A dataclass may replace these by fields that have defaults.
        split = None  # The split that its source puts it in, if any.
        unseen_tokens = 0  # The size of what every prompt holds beyond the briefing, such as tools.

    has_machine: ClassVar[bool] = False  # Whether an episode holds a sandbox or a container while it plays.
    is_one_reply: ClassVar[bool] = False  # Whether the grade rests on one reply, so that it can be regraded.
    is_conversation: ClassVar[bool] = False  # Whether it asks for plain messages and tool calls.
    usual_steps: ClassVar[int | None] = None  # The replies that a plan assumes, if not the usual number.

    @property
    def threshold(self) -> float:
        """The lowest score that counts as a success."""
        return 1.0

    @property
    def roles(self) -> Mapping[str, float]:
        """The roles that its environment asks, such as "judge", each with its usual calls in an episode."""
        return {}

    @property
    def judge_form(self) -> "JudgeForm | None":
        """How the judge is asked, if that is by a prompt of selfgym's own."""
        return None

    @property
    def names_checks(self) -> bool:
        """Whether its grade is known beforehand to list checks."""
        return False

    @property
    def shown_reference(self) -> str:
        """The right answer as a reader needs it, if the task has one."""
        return ""

    @property
    def resources(self) -> Resources | None:
        """What its containers ask of the host, if it has any there."""
        return None

    @property
    def differs_by_run(self) -> bool:
        return False

    def in_run(self, run: int) -> "Task":
        """The task as this run meets it."""
        return self

    def digest(self) -> str:
        """A hash of everything that affects the episode or its grade."""
        raise NotImplementedError

    def fingerprint(self) -> str:
        """A hash that is equal for two copies of one task, whatever their ids."""
        return self.digest()

    def tokens(self) -> int:
        """The estimated size of the task's own text."""
        return count_tokens(self.environment().first_observation())

    def problem(self) -> str | None:
        """Why the task cannot be played on this machine and how to fix that, or None if it can."""
        return None

    def environment(self) -> Environment:
        raise NotImplementedError


def checked_id(text: str, place: str) -> str:
    """Refuses an id that would not fit in an episode's key or could not be printed in a report."""
    if not text:
        raise InputError(f"{place}: the id is empty. Give every task an id.")
    if len(text) > MAX_ID_CHARACTERS:
        raise InputError(f"{place}: the id has more than {MAX_ID_CHARACTERS} characters. Shorten it.")
    if _UNPRINTABLE.search(text):
        raise InputError(f"{place}: the id {text!a} holds a line break or a control character. Remove it.")
    return text
