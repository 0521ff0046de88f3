"""The reply format of games: an action, and the reward that the agent expects for it."""

import re

from selfgym.core.actions import END
from selfgym.core.thinking import without_thinking
from selfgym.replies.base import ReplyFormat
from selfgym.replies.multiline import multiline_answer, outline
from selfgym.replies.parsing import (
    ParsedReply,
    ascii_lookalikes,
    content_lines,
    find_answer,
    without_decoration,
)

_COORDINATES = re.compile(r"\( ?(-?\d+) ?, ?(-?\d+) ?\)")
_SENTENCE_BREAK = re.compile(r"(?<=[^\s.])\. +(?=[A-Z][a-z ])")
_LAST_LINE = (
    "You may think first. Make the last line of every reply:\n"
    "Answer: <ACTION>, Score: <NUMBER>.\n"
    "NUMBER is the immediate reward that you expect for this one action under the rules above."
)


class ActionFormat(ReplyFormat):
    instructions = (
        f"{_LAST_LINE} The real reward stays hidden. The action {END} ends the episode with the score so far."
    )
    scores_each_step = True
    needs_past_turns = False
    shares_reasoning = False

    def parse(self, reply: str, *, cut_off: bool = False, follows_action: bool = False) -> ParsedReply:
        return find_answer(without_thinking(reply.replace("\r\n", "\n")), clean_action, cut_off)


class WorldFormat(ActionFormat):
    """A world's own rules say what its feedback shows, and in practice that may well be the reward."""

    instructions = _LAST_LINE


def clean_action(text: str) -> str:
    """The action in the text between `Answer:` and `Score:`, without markup or later prose.

    A list becomes one line. Any other action of several lines, such as code, stays as it was written.
    """
    written, text = text, ascii_lookalikes(text)
    word = text.strip(" ,.\n")
    if word.isalnum():
        return word
    kept: list[str] = []
    for line in filter(None, map(_clean_line, content_lines(text))):
        if kept and not _continues_list(kept[-1], line):
            if whole := multiline_answer(written):
                return whole
            break
        kept.append(line)
    joined = " ".join(line if line.endswith((",", ";")) else f"{line};" for line in kept)
    first_sentence = _SENTENCE_BREAK.split(joined)[0]
    action = _COORDINATES.sub(r"(\1,\2)", first_sentence)
    return action.rstrip(" ,;.|(<>*_-").lstrip(": ")


def _clean_line(line: str) -> str:
    single_spaced = " ".join(without_decoration(line).split())
    return single_spaced.removeprefix("- ").strip("#<>*_ ")


def _continues_list(previous: str, line: str) -> bool:
    """Whether a line is the next item of a list, such as Chess's predictions, and not the start of prose."""
    is_listed = previous.endswith((",", ";")) or outline(previous) == outline(line)
    return is_listed and any(map(str.isdigit, line))
