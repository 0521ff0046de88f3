"""The layout of the agent's prompts.

A prompt holds the environment's rules, the snapshot's text and the episode's turns. Only its end changes from
step to step, so that a provider can cache the rest.
"""

from functools import lru_cache
from itertools import chain, pairwise

from msgspec.structs import replace

from selfgym.core.environment import Opening
from selfgym.core.errors import Fault
from selfgym.core.learning import Trajectory
from selfgym.core.messages import Image, Message, ToolCall
from selfgym.core.snapshot import Snapshot, titled
from selfgym.core.text import clip, count_tokens
from selfgym.core.tools import tool_tokens
from selfgym.replies import format_of

# Whatever changes in how a model is asked gets a number above all of these. A folder that rests on it then
# takes no more episodes. The other keys are forms of reply.
PROMPT_VERSIONS = {"layout": 1, "local model": 2, "answer": 2, "world": 3}
MESSAGE_TOKENS = 4  # A chat template adds about this many tokens to each message.
_SHORTEST_RESULT = 300  # In characters.
_TURNS_LEFT_OUT = "[Some earlier turns are left out.]\n\n"

Turn = tuple[Message, ...]  # One message of the agent's, or all those with which the environment answers it.


@lru_cache(maxsize=64)
def _system_turn(rules: str, tools: str, learned: str) -> Turn:
    """This is cached, so that a model's client sees the same long string again and encodes it only once."""
    text = "\n\n".join(filter(None, [rules, tools, titled(learned)]))
    return (Message("system", text),) if text else ()


class Conversation:
    """The messages of one episode, shortened when they would exceed `limit` tokens."""

    def __init__(
        self, opening: Opening, snapshot: Snapshot, limit: int, past_turns: bool, tools: str = ""
    ) -> None:
        has_rules = opening.messages[0].role == "system"
        rules = opening.messages[0].content if has_rules else ""
        self._system = _system_turn(rules, tools, snapshot.text)
        fixed = sum(count_tokens(message.content) for message in _system_turn(rules, tools, ""))
        self._room_for_turns = limit - fixed - tool_tokens(opening.tools) - snapshot.tokens
        self._limit = limit
        self._needs_history = opening.needs_history or bool(opening.tools)
        self._keeps_past_turns = past_turns or self._needs_history
        self._turns: list[Turn] = []  # The environment and the agent alternate.
        self._characters = 0
        self.add(opening.messages[has_rules:])

    def add_step(self, shown: Message, feedback: str, answers: Turn) -> None:
        """Adds the agent's message, and then the environment's, which open with the feedback on it."""
        if self._keeps_past_turns:
            self.add((shown,), _prefixed(f"{feedback}\n\n", answers) if feedback else answers)
        else:
            self._turns, self._characters = [], 0
            self.add(answers)

    def add(self, *turns: Turn) -> None:
        self._turns += turns
        self._characters += sum(message.characters + MESSAGE_TOKENS for turn in turns for message in turn)

    def messages(self) -> tuple[Message, ...]:
        # A token is at least one character long, so most prompts are known to fit without counting tokens.
        if self._characters > self._room_for_turns and self._turn_tokens() > self._room_for_turns:
            self._shorten()
        return tuple(chain(self._system, *self._turns))

    def _turn_tokens(self) -> int:
        return sum(tokens_of(message) + MESSAGE_TOKENS for message in chain(*self._turns))

    def _shorten(self) -> None:
        """Drop many old turns at once, so that the next few prompts share a prefix again.

        The first turn is dropped last, and never if it states the task. A tool call goes with its result.
        """
        turns, room = self._turns, self._room_for_turns
        while len(turns) > 3 and self._turn_tokens() > room * 2 // 3:
            first = 1 if turns[1][0].tool_calls or turns[3][0].tool_calls else 2
            del turns[first : first + 2]
        if len(turns) > 1 and self._turn_tokens() > room and not self._needs_history:
            del turns[:2]
        elif len(turns) > 2 and not turns[2][0].content.startswith(_TURNS_LEFT_OUT):
            turns[2] = _prefixed(_TURNS_LEFT_OUT, turns[2])
        excess = self._turn_tokens() - room
        while excess > 0 and (shorter := _with_shorter_results(turns[-1])) != turns[-1]:
            turns[-1] = shorter
            excess = self._turn_tokens() - room
        if excess > 0:
            raise Fault(
                "provider",
                f"The prompt needs about {self._limit + excess:,} tokens and only {self._limit:,} fit. "
                "Raise model.max_input_tokens, or lower the learner's max_tokens.",
            )


def tokens_of(message: Message) -> int:
    written = (part for part in message.parts if not isinstance(part, Image))
    return sum(
        count_tokens(part.name + part.arguments if isinstance(part, ToolCall) else part.text)
        for part in written
    )


def _with_shorter_results(turn: Turn) -> Turn:
    """The longest results lose their middle third."""
    first, *rest = turn
    longest = max((len(result.text) for result in first.tool_results), default=0)
    if longest <= _SHORTEST_RESULT:
        return turn
    results = (replace(result, text=clip(result.text, longest * 2 // 3)) for result in first.tool_results)
    return Message("tool", results), *rest


def _prefixed(text: str, turn: Turn) -> Turn:
    first, *rest = turn
    if results := first.tool_results:
        return Message("tool", [replace(results[0], text=text + results[0].text), *results[1:]]), *rest
    return Message(first.role, text + first.content, first.images), *rest


def example_messages(
    trajectory: Trajectory, index: int, past_turns: bool, limit: int, snapshot: Snapshot
) -> tuple[Message, ...]:
    """The prompt that an agent with this snapshot would get for one turn of the trajectory."""
    form, turns = format_of(trajectory.briefing), trajectory.turns[: index + 1]
    opening = form.opening(trajectory.briefing.rules, Message("user", turns[0].observation))
    conversation = Conversation(opening, snapshot, limit, past_turns)
    for turn, following in pairwise(turns):
        shown = form.shown_turn(turn.action, turn.score, turn.reasoning)
        conversation.add_step(shown, turn.feedback, (Message("user", following.observation),))
    return conversation.messages()
