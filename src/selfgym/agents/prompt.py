"""The one prompt layout: rules and contract, the snapshot's text, this episode's turns, the observation.

Only its end changes from step to step, so that a provider can cache the rest.
"""

from functools import lru_cache

from selfgym.agents.contract import CONTRACTS, write_reply
from selfgym.core.environment import Briefing, Form, Observation
from selfgym.core.errors import Fault
from selfgym.core.learning import Trajectory
from selfgym.core.model import Message
from selfgym.core.snapshot import Snapshot, titled
from selfgym.core.text import count_tokens

PROMPT_VERSION = 1  # raised with any change to the layout or the contract
MESSAGE_TOKENS = 4  # what a chat template adds to each message
_GAP = "[Some earlier turns are left out.]\n\n"


@lru_cache(maxsize=64)
def _system(rules: str, form: Form, tools: str, learned: str) -> Message:
    """Cached so that clients meet the same long string again, and encode it once."""
    parts = [
        rules.strip(),
        CONTRACTS[form],
        tools,
        titled(learned),
    ]
    return Message("system", "\n\n".join(filter(None, parts)))


class Conversation:
    """An episode's messages, fitted to a number of tokens."""

    def __init__(
        self, briefing: Briefing, snapshot: Snapshot, limit: int, past_turns: bool, tools: str = ""
    ) -> None:
        self._form = briefing.form
        self._system = _system(briefing.rules, briefing.form, tools, snapshot.text)
        opening = _system(briefing.rules, briefing.form, tools, "")
        self._room = limit - count_tokens(opening.content) - snapshot.tokens
        self._limit = limit
        self._past_turns = past_turns or briefing.form != "action"
        self._turns: list[Message] = []
        self._characters = 0
        self._feedback = ""

    def show(self, observation: Observation) -> None:
        if not self._past_turns:
            self._turns, self._characters, self._feedback = [], 0, ""
        text = f"{self._feedback}\n\n{observation.text}" if self._feedback else observation.text
        self.add(Message("user", text, observation.images))

    def record(self, action: str | None, score: float | None, feedback: str) -> None:
        self.add(Message("assistant", write_reply(action, score, self._form)))
        self._feedback = feedback

    def add(self, message: Message) -> None:
        self._turns.append(message)
        self._characters += len(message.content) + MESSAGE_TOKENS

    def messages(self) -> tuple[Message, ...]:
        # A token is at least a character, so most prompts need no counting.
        if self._characters > self._room and self._tokens() > self._room:
            self._shorten()
        return (self._system, *self._turns)

    def _tokens(self) -> int:
        return sum(count_tokens(message.content) + MESSAGE_TOKENS for message in self._turns)

    def _shorten(self) -> None:
        """Drops many turns at once, so that the next few prompts share a prefix again.

        The first turn goes last, since it may hold the task.
        """
        while len(self._turns) > 3 and self._tokens() > self._room * 2 // 3:
            del self._turns[2:4]
        if len(self._turns) > 1 and self._tokens() > self._room and self._form == "action":
            del self._turns[:2]
        elif len(self._turns) > 2 and not self._turns[2].content.startswith(_GAP):
            self._turns[2] = Message("user", _GAP + self._turns[2].content, self._turns[2].images)
        if (excess := self._tokens() - self._room) > 0:
            raise Fault(
                "provider",
                f"The prompt needs about {self._limit + excess:,} tokens and only {self._limit:,} fit. "
                "Raise model.max_input_tokens, or lower the learner's max_tokens.",
            )


def example_messages(trajectory: Trajectory, index: int, past_turns: bool, limit: int) -> tuple[Message, ...]:
    """The prompt of one turn as an agent with no learned text sees it, without the reply."""
    conversation = Conversation(trajectory.briefing, Snapshot(), limit, past_turns)
    for turn in trajectory.turns[:index]:
        conversation.show(Observation(turn.observation))
        conversation.record(turn.action, turn.score, turn.feedback)
    conversation.show(Observation(trajectory.turns[index].observation))
    return conversation.messages()
