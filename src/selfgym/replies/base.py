"""What every reply format provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from selfgym.core.actions import Actions
from selfgym.core.environment import NO_ANSWER, Opening
from selfgym.core.messages import Message, Reply
from selfgym.core.shapes import OneOf, Pattern, ReplyShape
from selfgym.core.text import clip
from selfgym.replies.multiline import as_written
from selfgym.replies.parsing import ParsedReply

_LONGEST_REASONING = 4_000


class ReplyFormat(ABC):
    """How replies of one kind are asked for, parsed and shown again as past turns.

    The defaults suit a reply that ends with the line `Answer: …, Score: ….`. A change to any text that a
    model is sent must raise its entry in `PROMPT_VERSIONS`.
    """

    # The part of the system prompt that tells the model how to reply.
    instructions: str
    # What the agent is told after a reply in which no action was found.
    no_answer_feedback = "Your reply had no answer in the required form."
    # If true, each self-score predicts the reward of its own step, and an episode has no pass mark. If false,
    # each self-score is the probability that the whole task is solved.
    scores_each_step = False
    # If true, the first observation states the task, so a prompt must keep the episode's earlier turns.
    needs_past_turns = True
    # If true, an action is a shell command, and the next observation is its output.
    runs_commands = False
    # If false, any reply counts as an action, so one that calls a tool must be taken for that call.
    labels_actions = True
    # If true, a learner may read what the agent wrote before its action.
    shares_reasoning = True

    @abstractmethod
    def parse(self, reply: str, *, cut_off: bool = False, follows_action: bool = False) -> ParsedReply:
        """Find the action and the self-score in a whole reply, ignoring its thinking.

        `cut_off` says that the token limit ended the reply. `follows_action` says that the episode's previous
        step had an action.
        """

    def read(self, reply: Reply, follows_action: bool = False) -> ParsedReply:
        """No answer is inferred from a reply that was cut off or refused, or read from a tool call."""
        if reply.finish == "tool_call":
            return ParsedReply()
        parsed = self.parse(reply.text, cut_off=reply.finish == "length", follows_action=follows_action)
        return ParsedReply() if parsed.is_inferred and reply.finish != "stop" else parsed

    def past_turn(self, action: str | None, score: float | None) -> str:
        """The plainest reply with this action and self-score. Later prompts show it for the real one."""
        if action is None:
            return NO_ANSWER
        if score is None:
            return f"Answer:{as_written(action)}"
        return f"Answer:{as_written(action)}, Score: {score:g}."

    def shown_turn(self, action: str | None, score: float | None, reasoning: str) -> Message:
        """In a terminal it holds the reasoning too, since a long task needs the agent's plan."""
        turn = self.past_turn(action, score)
        if self.runs_commands and reasoning:
            turn = f"{clip(reasoning, _LONGEST_REASONING)}\n{turn}"
        return Message("assistant", turn)

    def opening(self, rules: str, observed: Message) -> Opening:
        system = Message("system", "\n\n".join(filter(None, [rules.strip(), self.instructions])))
        return Opening((system, observed), (), self.needs_past_turns, self.runs_commands)

    def shape(self, actions: Actions) -> ReplyShape:
        """The shape that restricts a local model to a well-formed reply with a legal action."""
        choice: OneOf | Pattern
        if isinstance(actions.legal, OneOf):
            choice = OneOf(tuple(f" {text}, Score:" for text in actions.legal.texts))
        else:
            choice = Pattern(f" (?:{actions.legal.regex}), Score:")
        return OneOf(("Answer:",)), choice, score_choices(actions)

    def keeps_past_turns(self, past_turns: bool) -> bool:
        """Whether prompts hold the episode's earlier turns, given the setting `agent.past_turns`."""
        return past_turns or self.needs_past_turns

    def episode_self_score(self, scores: Sequence[float]) -> float:
        """Combine one or more self-scores. Predicted rewards add up; of probabilities, the last counts."""
        return round(sum(scores), 12) if self.scores_each_step else scores[-1]


def score_choices(actions: Actions) -> OneOf:
    """The last part of a reply's shape, which follows `Score:`."""
    return OneOf(tuple(f" {score}." for score in actions.scores))
