"""What the engine plays. Games, questions, terminal tasks and conversations with tools are all this."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct

from selfgym.core.errors import Fault
from selfgym.core.grade import Grade, Transcript
from selfgym.core.messages import Message, Reply, Request, Tool
from selfgym.core.model import AskRole
from selfgym.core.snapshot import Snapshot
from selfgym.core.thinking import without_thinking
from selfgym.core.tools import Toolbox

# The largest magnitude of a reward or a score. Statistics square and sum them, which must not overflow.
MAX_REWARD = 1e100
# The reply formats of games, worlds, questions, tasks whose whole reply is graded, terminal tasks, and of
# plain messages and tool calls.
Form = Literal["action", "world", "answer", "whole", "command", "conversation"]
# An "inferred" answer is legal, but had no `Answer:` line.
StepOutcome = Literal["legal", "inferred", "illegal", "unreadable", "cut_off", "refused"]
NO_ANSWER = "(no answer)"  # Later prompts show this for a reply that had none.


def is_usable_reward(value: float) -> bool:
    """Whether a reward or a score is within MAX_REWARD of zero. NaN and the infinities are not."""
    return abs(value) <= MAX_REWARD


def require_usable_reward(value: float | None, what: str) -> None:
    """Leave the episode missing if a number would break the statistics. A resumed run tries it again."""
    if value is not None and not is_usable_reward(value):
        raise Fault(
            "environment",
            f"{what} is {value:g}, but it must be a number from {-MAX_REWARD:g} to {MAX_REWARD:g}. "
            "Scale the rewards down, then resume the run.",
        )


class Briefing(Struct, frozen=True):
    """The rules that all tasks of one kind share. Each episode stores them, and learners read them."""

    rules: str
    form: Form
    # An example is "snake-v1". Raise it when the rules, their wording or the way tasks are made changes.
    version: str


class Opening(Struct, frozen=True):
    """The start of the conversation. The agent adds what it has learned to the system message."""

    messages: tuple[Message, ...]  # A system message, if there is one, comes first.
    tools: tuple[Tool, ...] = ()
    # If false, each message shows all that the agent needs, so that even the first may be left out later.
    needs_history: bool = True
    # If true, the snapshot's tools are installed as commands, and later messages are the output of commands.
    has_shell: bool = False
    has_user: bool = False  # Whether a reply that calls no tool may get an answer.
    lent: tuple[Toolbox, ...] = ()  # The agent may call their tools too, until the episode is closed.
    # The episode only asks whether one of these skills gets loaded. So it ends then, or after a few replies.
    awaited_skills: tuple[str, ...] = ()


class Move(Struct, frozen=True):
    """What an environment reads in one reply of the agent's."""

    action: str | None  # This is what the store keeps, and what learners see.
    shown: Message  # This stands for the reply in later prompts.
    outcome: StepOutcome = "legal"
    self_score: float | None = None
    feedback: str = ""  # A remark on the move. It is stored with it, and opens the next message.
    tool_calls: int = 0
    # Whether the reply is surely meant for the environment, whatever else it holds.
    is_explicit: bool = False


class Outcome(Struct, frozen=True):
    """What follows a message of the agent's. The agent never sees the reward."""

    messages: tuple[Message, ...] = ()  # Unless the episode is done, they hold a result for each tool call.
    reward: float | None = None  # It is None if only the whole episode is graded.
    done: bool = False
    move: Move | None = None  # By default, it is what `Environment.read` gives.


class Environment(ABC):
    """One episode of one task. The engine resets, grades and closes it, and an agent plays in between.

    Until it is reset, it can be pickled and holds all that it needs, so another machine can play it. It must
    depend only on its task and on the replies that it gets, since a run resumes by playing it again from the
    stored ones. Any method may raise Fault, which leaves the episode missing.
    """

    briefing: Briefing
    has_own_agent = False  # If true, it takes no messages, since it runs an agent by itself.

    def first_observation(self) -> str:
        """What is known of the task before the reset. Retrieval goes by it, or if it is "" by the opening."""
        return ""

    @abstractmethod
    async def reset(self, snapshot: Snapshot, ask: AskRole) -> Opening:
        """Begins the episode. `ask` may be kept until it ends."""

    @abstractmethod
    async def step(self, message: Message) -> Outcome:
        """Answers a message of the agent's. It must end the episode at its own limit on steps."""

    @abstractmethod
    async def grade(self, transcript: Transcript, ask: AskRole) -> Grade: ...

    async def close(self) -> None:
        """Frees what the episode holds. It is always called, even after a failure or a cancellation."""

    # The rest serves environments that ask for replies in a form of their own.

    async def take(self, reply: Reply) -> Outcome:
        """This is `step`, with the whole reply, for an environment that minds how that ended."""
        return await self.step(reply.message)

    def read(self, reply: Reply, is_printed: bool = False) -> Move:
        """Reads a reply without playing it. One that `is_printed` is a program's output, and no model's."""
        return plain_move(reply)

    def guide(self, request: Request, shaped: bool) -> Request:
        """Adds the scripted players' replies, or for a `shaped` model the shape of a legal reply."""
        return request

    def last_observation(self) -> str:
        """What follows the last action, if the steps do not hold that already."""
        return ""


def plain_move(reply: Reply) -> Move:
    """Reads a reply that has no form but text and tool calls."""
    calls = reply.message.tool_calls
    lines = [without_thinking(reply.text).strip(), *(f"{call.name}({call.arguments})" for call in calls)]
    if action := "\n".join(filter(None, lines)):
        outcome: StepOutcome = "cut_off" if reply.finish == "length" else "legal"
        return Move(action, reply.message, outcome, tool_calls=len(calls), is_explicit=bool(calls))
    return Move(None, Message("assistant", NO_ANSWER), outcome_without_action(reply))


def observed(messages: Iterable[Message]) -> str:
    """What the environment says in these messages, as a step stores it."""
    return "\n\n".join([message.content for message in messages if message.role in ("user", "tool")])


def outcome_without_action(reply: Reply) -> StepOutcome:
    if reply.finish in ("stop", "tool_call"):
        return "unreadable"
    return "cut_off" if reply.finish == "length" else "refused"
