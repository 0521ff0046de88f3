"""The reply format of tasks whose whole reply is graded, such as code or a piece of writing."""

from selfgym.core.actions import Actions
from selfgym.core.shapes import ReplyShape
from selfgym.core.thinking import without_thinking
from selfgym.replies.base import ReplyFormat
from selfgym.replies.parsing import ParsedReply, split_final_score


class WholeFormat(ReplyFormat):
    instructions = (
        "After your reply, add one more line, which is removed before it is graded:\n"
        "Score: <NUMBER>\n"
        "NUMBER is the probability, from 0 to 1, that your reply does all that was asked."
    )
    labels_actions = False

    def parse(self, reply: str, *, cut_off: bool = False, follows_action: bool = False) -> ParsedReply:
        whole = without_thinking(reply.replace("\r\n", "\n"))
        text, score = split_final_score(whole)
        if score is None or not 0 <= score <= 1 or _is_own_mark(whole[len(text) :]):
            text, score = whole, None
        if cut_off or not text.strip():
            return ParsedReply()
        return ParsedReply(text.strip("\n").rstrip(), score)

    def past_turn(self, action: str | None, score: float | None) -> str:
        if action is None:
            return super().past_turn(action, score)
        return action if score is None else f"{action}\nScore: {score:g}"

    def shape(self, actions: Actions) -> ReplyShape:
        return ()


class ConversationFormat(WholeFormat):
    """How learners and estimates read the episodes of an environment that asks for no form of reply."""

    instructions = ""


def _is_own_mark(line: str) -> bool:
    """A review may end with "Score: 85%". The self-score is asked for as a number from 0 to 1."""
    return "%" in line.partition("(")[0] and "confidence" not in line.lower()
