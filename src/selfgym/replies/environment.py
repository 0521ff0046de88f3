"""The adapter that makes a conversation of a game, a question or a terminal task.

It asks for replies in the briefing's form, reads the action in each, and answers with what can then be seen.
"""

import asyncio
from abc import abstractmethod

from msgspec.structs import replace

from selfgym.core.actions import END, Actions, Observation
from selfgym.core.actions import Outcome as ActionOutcome
from selfgym.core.environment import Environment, Move, Opening, Outcome, StepOutcome, outcome_without_action
from selfgym.core.errors import Fault
from selfgym.core.grade import Grade, Transcript
from selfgym.core.messages import Message, Reply, Request
from selfgym.core.model import AskRole
from selfgym.core.rng import Rng
from selfgym.core.shapes import ReplyShape
from selfgym.core.snapshot import Snapshot
from selfgym.core.thinking import without_thinking
from selfgym.replies import format_of
from selfgym.replies.ending import missing_ending

_LONGEST_BARE_ANSWER = 300
_ONLY_A_TOOL_CALL = (
    "Your reply was only a native tool call, which was not run. Reply in text, in the required form."
)


class TextEnvironment(Environment):
    """A subclass deals only in observations and actions."""

    _follows_action = False

    async def start(self, snapshot: Snapshot) -> None:
        """Prepares the episode. It gets the snapshot so that it can install the snapshot's tools."""

    @abstractmethod
    def observe(self) -> Observation: ...

    @abstractmethod
    def actions(self) -> Actions: ...

    @abstractmethod
    async def act(self, action: str | None) -> ActionOutcome:
        """Plays an action, or None for a reply that had none. It must end the episode at its step limit."""

    async def play_through(self, player: str | None, rng: Rng) -> None:
        while True:
            outcome = await self.act(self.scripted(player, rng) if player else END)
            if outcome.terminated or outcome.truncated:
                return
            await asyncio.sleep(0)  # Let the replies of a real model be handled meanwhile.

    @abstractmethod
    def scripted(self, player: str, rng: Rng) -> str:
        """The next action of a scripted player, which is "random" or "reference"."""

    def follow_notes(self, notes: str, rng: Rng) -> str:
        """The next action of the scripted player "reader", which goes by this text alone. Worlds have one."""
        raise NotImplementedError("only a world with an ideal learner has a reader")

    def first_observation(self) -> str:
        return self.observe().text

    async def reset(self, snapshot: Snapshot, ask: AskRole) -> Opening:
        await self.start(snapshot)
        return format_of(self.briefing).opening(self.briefing.rules, self._observed())

    async def step(self, message: Message) -> Outcome:
        return await self.take(Reply(message))

    async def take(self, reply: Reply) -> Outcome:
        move = self.read(reply)
        result = await self.act(move.action)
        self._follows_action = bool(move.action)
        if result.feedback:
            remarks = f"{move.feedback} {result.feedback}".strip() if move.feedback else result.feedback
            move = replace(move, feedback=remarks)
        if move.outcome == "legal" and not result.legal:
            move = replace(move, outcome="illegal")
        done = result.terminated or result.truncated
        return Outcome(() if done else (self._observed(),), result.reward, done, move)

    def read(self, reply: Reply, is_printed: bool = False) -> Move:
        """A program need not know our form of reply, so a short last line of its output is an answer too."""
        form = format_of(self.briefing)
        parsed = form.read(reply, self._follows_action)
        if is_printed and parsed.action is None:
            last_line = without_thinking(reply.text).strip().rpartition("\n")[2].strip()
            if 0 < len(last_line) <= _LONGEST_BARE_ANSWER:
                parsed = parsed._replace(action=last_line, is_inferred=True)
        shown = form.shown_turn(parsed.action, parsed.score, parsed.reasoning)
        if parsed.action is None:
            remark = _ONLY_A_TOOL_CALL if reply.finish == "tool_call" else form.no_answer_feedback
            return Move(None, shown, outcome_without_action(reply), parsed.score, remark)
        outcome: StepOutcome = "inferred" if parsed.is_inferred else "legal"
        commands = int(form.runs_commands and parsed.action != END)
        is_explicit = form.labels_actions and not parsed.is_inferred
        return Move(parsed.action, shown, outcome, parsed.score, parsed.ignored, commands, is_explicit)

    def guide(self, request: Request, shaped: bool) -> Request:
        form = format_of(self.briefing)

        def scripted_reply(player: str) -> str:
            rng = Rng(request.seed)
            if player == "reader":
                return form.past_turn(self.follow_notes(request.messages[0].content, rng), None)
            return form.past_turn(self.scripted(player, rng), None)

        if not shaped:
            return replace(request, script=scripted_reply)
        legal = self.actions()

        def ending(text: str, cut_off: bool) -> ReplyShape:
            return missing_ending(form, legal, form.parse(text, cut_off=cut_off), cut_off)

        return replace(request, shape=form.shape(legal), ending=ending)

    def _observed(self) -> Message:
        observation = self.observe()
        return Message("user", observation.text, observation.images)


async def play_scripted(environment: Environment, player: str | None, rng: Rng) -> Grade:
    """Grades a scripted player on a game or a terminal task. None ends the episode at once."""
    assert isinstance(environment, TextEnvironment)
    try:
        await environment.start(Snapshot())
        await environment.play_through(player, rng)
        return await environment.grade(Transcript(), ask_nobody)
    finally:
        await environment.close()


async def ask_nobody(role: str, request: Request) -> Reply:
    """Stands in for `ask` where no model may be called."""
    raise Fault("grader", f'No model is at hand for the role "{role}".')
