"""The class that users extend to write an environment of their own."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Literal, Protocol, TypeVar

from selfgym.core.grade import written_out
from selfgym.core.messages import Message

F = TypeVar("F", bound=Callable[..., Any])
TOOL_MARK = "__selfgym_tool__"
Asked = str | Sequence[Message | Mapping[str, str]]


def tool(method: F) -> F:
    """Offers a method of an Environment to the agent. Its signature and docstring describe it."""
    setattr(method, TOOL_MARK, True)
    return method


class Playing(Protocol):
    """What an instance can ask of the episode that it belongs to."""

    said: list[Message]

    def ask(self, role: str, prompt: Asked) -> Any: ...


class Environment:
    """One episode of one task, in which the agent calls tools and may talk to a user.

    Write `tasks`, `start` and `grade`, and mark tools with `@selfgym.tool`. Any method but `tasks` may be
    async. Plain ones all run on one thread of the episode's own.

    A resumed run plays the episode again from its stored replies, so draw any luck from the task. Typed
    keyword parameters of the constructor become the source's options. A parameter `world` is given a seed for
    a hidden rule, which is the same throughout a run.
    """

    rules: str = ""  # The agent's system message. It may be a property.
    # Further tools as JSON schemas, whose calls go to `call`. It may be a property.
    tools: Sequence[Mapping[str, Any]] = ()
    version: int = 1  # Raise it with any change that alters episodes or their grades.
    max_steps: int | None = None  # The most replies of the agent's. By default it is `tasks.max_steps`.
    timeout: float = 60  # The seconds that one method may take, not counting waits for a model.

    task: dict[str, Any]  # This episode's own copy of its row. The constructor can already read it.
    _playing: Playing

    @classmethod
    def tasks(cls) -> Iterable[Mapping[str, Any]]:
        """A row for each task, with an `id` and perhaps a `split`. It gets any options that it names."""
        raise NotImplementedError

    def start(self) -> Any:
        """Sets the episode up, and returns the user's first message."""
        raise NotImplementedError

    def respond(self, text: str) -> Any:
        """Returns the user's answer to a reply that called no tool. None ends the episode."""
        return None

    def call(self, name: str, arguments: dict[str, Any]) -> Any:
        """Runs one of `tools`, whose arguments have been checked against its schema."""
        raise NotImplementedError

    def grade(self) -> Any:
        """Returns a number, a bool, a `Grade`, None for no grade, or a dict of named checks."""
        raise NotImplementedError

    def close(self) -> Any:
        """Frees what the episode holds. It is called even after a failure."""

    def ask(self, role: Literal["user", "judge"], prompt: Asked) -> Any:
        """The text of a reply from the model of `[user]` or `[judge]`. In an async method, await it."""
        return self._playing.ask(role, prompt)

    def dialogue(self, instructions: str) -> list[Message]:
        """A prompt for the user's model: these instructions, and what was spoken, seen from its side."""
        flipped = {"user": "assistant", "assistant": "user"}
        spoken = [
            Message(flipped[message.role], message.content)  # type: ignore[arg-type]
            for message in self._playing.said
            if message.role in flipped and not message.tool_calls
        ]
        # Some providers and templates need the first turn to be the other side's.
        return [Message("system", instructions), Message("user", "Hello."), *spoken]

    def transcript(self) -> str:
        """All that was said, called and returned so far, as text for a judge."""
        return written_out(self._playing.said)
