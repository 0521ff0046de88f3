"""The layout of the agent's prompts.

A prompt holds the rules, the reply format's instructions, the snapshot's text, the episode's earlier turns
and the observation. Only its end changes from step to step, so that a provider can cache the rest.
"""

from functools import lru_cache

from selfgym.core.actions import Observation
from selfgym.core.environment import Briefing
from selfgym.core.errors import Fault
from selfgym.core.learning import Trajectory
from selfgym.core.messages import Message
from selfgym.core.snapshot import Snapshot, titled
from selfgym.core.text import clip, count_tokens
from selfgym.replies import format_of

# Whatever changes in how a model is asked gets a number above all of these. A folder that rests on it then
# takes no more episodes. The other keys are forms of reply.
PROMPT_VERSIONS = {"layout": 1, "local model": 2, "answer": 2}
MESSAGE_TOKENS = 4  # A chat template adds about this many tokens to each message.
_LONGEST_REASONING = 4_000
_TURNS_LEFT_OUT = "[Some earlier turns are left out.]\n\n"


@lru_cache(maxsize=64)
def _system_message(rules: str, instructions: str, tools: str, learned: str) -> Message:
    """This is cached, so that a model's client sees the same long string again and encodes it only once."""
    parts = [rules.strip(), instructions, tools, titled(learned)]
    return Message("system", "\n\n".join(filter(None, parts)))


class Conversation:
    """The messages of one episode, shortened when they would exceed `limit` tokens."""

    def __init__(
        self, briefing: Briefing, snapshot: Snapshot, limit: int, past_turns: bool, tools: str = ""
    ) -> None:
        self._format = format_of(briefing)
        self._system = _system_message(briefing.rules, self._format.instructions, tools, snapshot.text)
        without_snapshot = _system_message(briefing.rules, self._format.instructions, tools, "")
        self._room_for_turns = limit - count_tokens(without_snapshot.content) - snapshot.tokens
        self._limit = limit
        self._keeps_past_turns = self._format.keeps_past_turns(past_turns)
        self._turns: list[Message] = []
        self._characters = 0
        self._feedback = ""

    def add_observation(self, observation: Observation) -> None:
        """Start a step. The message opens with the feedback on the previous action."""
        if not self._keeps_past_turns:
            self._turns = []
            self._characters = 0
            self._feedback = ""
        text = f"{self._feedback}\n\n{observation.text}" if self._feedback else observation.text
        self.add(Message("user", text, observation.images))

    def add_action(self, action: str | None, score: float | None, feedback: str, reasoning: str = "") -> None:
        """End a step. Later prompts show its action and self-score, and in a terminal its reasoning too."""
        turn = self._format.past_turn(action, score)
        if self._format.runs_commands and reasoning:  # A long task needs the plan that the agent has made.
            turn = f"{clip(reasoning, _LONGEST_REASONING)}\n{turn}"
        self.add(Message("assistant", turn))
        self._feedback = feedback

    def add(self, message: Message) -> None:
        self._turns.append(message)
        self._characters += len(message.content) + MESSAGE_TOKENS

    def messages(self) -> tuple[Message, ...]:
        # A token is at least one character long, so most prompts are known to fit without counting tokens.
        if self._characters > self._room_for_turns and self._turn_tokens() > self._room_for_turns:
            self._shorten()
        return (self._system, *self._turns)

    def _turn_tokens(self) -> int:
        return sum(count_tokens(message.content) + MESSAGE_TOKENS for message in self._turns)

    def _shorten(self) -> None:
        """Drop many old turns at once, so that the next few prompts share a prefix again.

        The first turn is dropped last, and never if it states the task.
        """
        turns, room = self._turns, self._room_for_turns
        while len(turns) > 3 and self._turn_tokens() > room * 2 // 3:
            del turns[2:4]
        if len(turns) > 1 and self._turn_tokens() > room and not self._format.needs_past_turns:
            del turns[:2]
        elif len(turns) > 2 and not turns[2].content.startswith(_TURNS_LEFT_OUT):
            turns[2] = Message("user", _TURNS_LEFT_OUT + turns[2].content, turns[2].images)
        excess = self._turn_tokens() - room
        if excess > 0:
            raise Fault(
                "provider",
                f"The prompt needs about {self._limit + excess:,} tokens and only {self._limit:,} fit. "
                "Raise model.max_input_tokens, or lower the learner's max_tokens.",
            )


def example_messages(
    trajectory: Trajectory, index: int, past_turns: bool, limit: int, snapshot: Snapshot
) -> tuple[Message, ...]:
    """The prompt that an agent with this snapshot would get for one turn of the trajectory."""
    conversation = Conversation(trajectory.briefing, snapshot, limit, past_turns)
    for turn in trajectory.turns[:index]:
        conversation.add_observation(Observation(turn.observation))
        conversation.add_action(turn.action, turn.score, turn.feedback, turn.reasoning)
    conversation.add_observation(Observation(trajectory.turns[index].observation))
    return conversation.messages()
