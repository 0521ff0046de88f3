"""The reply format of questions: a final answer, and the probability that it is right."""

import re

from selfgym.core.thinking import without_thinking
from selfgym.replies.base import ReplyFormat
from selfgym.replies.multiline import multiline_answer
from selfgym.replies.parsing import ParsedReply, content_lines, find_answer, split_final_score
from selfgym.replies.unlabelled import unlabelled_answer

_BOLD = re.compile(r"(?<!\S)\*\*([^\s*][^*\n]{0,200}(?<!\s))\*\*(?= )")
_DASH_BEFORE_SCORE = re.compile(r"\s[-–—] $")
# This matches LaTeX that leads into the score, as in `42, \quad \text{Score: }`.
_LATEX_BEFORE_SCORE = re.compile(r"(?:\\text[a-z]{0,2}\{|\\q?quad|(?<=[ ,])\\)$")
_MAX_LATEX_BEFORE_SCORE = 3
# A first line with one of these endings continues on the next line.
_MATH_OPENINGS = ("$$", "\\[")
_OPEN_ENDINGS = (",", ":", *_MATH_OPENINGS)


class AnswerFormat(ReplyFormat):
    # Unless the call to reason comes last, a small model answers at once and reasons afterwards.
    instructions = (
        "Make the last line of your reply:\n"
        "Answer: <ANSWER>, Score: <NUMBER>.\n"
        "ANSWER is your final answer alone. NUMBER is the probability, from 0 to 1, that it is right.\n"
        "Do not start with that line. Start by working the question out, step by step."
    )

    def parse(self, reply: str, *, cut_off: bool = False, follows_action: bool = False) -> ParsedReply:
        text = without_thinking(reply.replace("\r\n", "\n"))
        parsed = find_answer(text, _clean_answer, cut_off)
        if parsed.action is not None or cut_off:
            return parsed
        text, score = split_final_score(text)
        if (found := unlabelled_answer(text)) and (answer := _clean_answer(found.text)):
            return ParsedReply(answer, score, text[: found.start].strip(), is_inferred=True)
        return parsed


def _clean_answer(text: str) -> str:
    """The answer in the text between `Answer:` and `Score:`. Mathematics stays, for the grader to read."""
    whole = multiline_answer(text)
    if whole and not whole.partition("\n")[0].endswith(_MATH_OPENINGS):
        return whole
    text = _BOLD.sub(r"\1", _DASH_BEFORE_SCORE.sub("", text))
    paragraph = "\n".join(content_lines(text)).lstrip("*_` \n").partition("\n\n")[0]
    first_line = paragraph.partition("\n")[0]
    answer = paragraph if first_line.rstrip().endswith(_OPEN_ENDINGS) else first_line
    for _ in range(_MAX_LATEX_BEFORE_SCORE):
        answer = _LATEX_BEFORE_SCORE.sub("", answer.rstrip("*_`,，;.。|( \n"))
    return answer
