"""Answers that run over several lines, such as a grid or a block of code."""

import re
from textwrap import dedent

from selfgym.replies.fences import FENCE

# A line that reads like a sentence, or is in brackets with words, is a remark on the answer above it.
_REMARK = re.compile(r"[*_(\[]{0,3}[A-Z][a-z']*+[,:]?(?: \S++){2}.*|.*[a-z]{3}[.!?:][*_)]{0,3}|\([a-z]{2}.*")
_MARKUP = "*_` \t"
_LABELLED = re.compile(r"[\W_]{0,4}[A-Za-z]{3}[\w ]{0,20}[*_]{0,2}: \S")  # As in "Reason: it rusts".
_DECORATION = re.compile(r"#{1,6} .*|<[/|]?\w+\|?>|[^\x00-\x7f\w]|-{3,}|={3,}|\*{3,}")
# A list's mark, or a few words, may lead into `Score:` on that label's own line.
_BEFORE_SCORE = re.compile(r"\n[ \t]*+(?:[-*>#+•]++|\d{1,2}[.)]|[A-Za-z]++(?: [A-Za-z]++){0,2}) [*_]{0,3}\Z")
_WORD = re.compile(r"(?<!\S)[A-Za-z]{2,}(?![^\s,.])")


def multiline_answer(text: str) -> str | None:
    """The answer in the text between `Answer:` and `Score:`, as it was written, if it has several lines."""
    if "\n" not in text.strip():
        return None
    first, *lines = _BEFORE_SCORE.sub("", text).split("\n")
    starts_at_label = bool(first.strip(_MARKUP) or FENCE.fullmatch(first.strip()))
    if starts_at_label:
        lines.insert(0, first.strip().removeprefix("** "))
    while lines and not lines[0].strip():
        del lines[0]
    if lines and FENCE.fullmatch(lines[0].strip()):
        answer = _fenced(lines)
    else:
        answer = _paragraph(lines)
        runs_into_score = bool(lines) and lines[-1].rstrip().endswith(",")
        if len(answer) > 1 and not _goes_on(answer[0], answer[1], not starts_at_label or runs_into_score):
            return None
    return dedent("\n".join(answer)).strip("\n") if len(answer) > 1 else None


def as_written(answer: str) -> str:
    """The answer as it must follow `Answer:` to be read back."""
    if "\n" not in answer:
        return f" {answer}"
    fence = "````" if "```" in answer else "```"
    return f"\n{fence}\n{answer}\n{fence}"


def _fenced(lines: list[str]) -> list[str]:
    ticks = lines[0].strip()[0] * 3
    longer = lines[0].strip().startswith(ticks + ticks[0])
    closing = ticks + ticks[0] if longer else ticks
    ends = (index for index, line in enumerate(lines) if index and line.strip(" ,.") == closing)
    return lines[1 : next(ends, len(lines))]


def _goes_on(first: str, second: str, is_set_apart: bool) -> bool:
    """Whether the second line is more of the answer. Most often it is an explanation, so doubt says no."""
    if second[0].isspace() and first.endswith((":", "{", "[", "(")):
        return True
    if _LABELLED.match(second) and not _LABELLED.match(first):
        return False
    if _DECORATION.fullmatch(second.strip()) and not set(second) <= set(first):
        return False
    if len(_WORD.findall(second)) >= 3 > len(_WORD.findall(first)):
        return False
    is_as_wide = len(first) == len(second) and first.count(" ") == second.count(" ")
    return is_set_apart or is_as_wide or outline(first) == outline(second)


def outline(line: str) -> str:
    """The line with every word as `a` and every number as `0`, so that items of one list compare equal."""
    masked = re.sub(r"[a-zA-Z]+", "a", re.sub(r"\d+", "0", line))
    return masked.replace(" ", "").rstrip(",;.")


def _paragraph(lines: list[str]) -> list[str]:
    """The lines up to a blank one or a remark. If they run on into `, Score:`, none is a remark."""
    lines = [line.rstrip() for line in lines]
    runs_into_score = bool(lines) and lines[-1].endswith(",") and all(lines)
    kept: list[str] = []
    for line in lines:
        is_end = not line.strip(_MARKUP + ",") or FENCE.fullmatch(line.strip())
        is_remark = _REMARK.fullmatch(line.strip()) or _LABELLED.match(line)
        if is_end or (kept and is_remark and not runs_into_score and not _LABELLED.match(kept[0])):
            break
        kept.append(line)
    return [*kept[:-1], kept[-1].removesuffix(",")] if kept else []
