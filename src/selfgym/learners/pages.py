"""The two pages that the summary learner can keep: the paper's tips, and notes that hold facts."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from selfgym.core.shapes import Pattern, ReplyShape
from selfgym.learners.notes import read_notes
from selfgym.learners.tips import Tip, read_tips

_TIPS_PROMPT = """\
An agent keeps a page of tips, which it reads before each new episode. Rewrite the page in the light of \
its latest episodes. It will meet other instances, perhaps under stricter rules, so a tip must hold \
beyond the instance that taught it.

# The rules that it played under

{rules}

# The page so far

{previous}

# The latest episodes

{meaning}

{episodes}

# Your task

Write the whole new page. Keep the earlier tips that still hold, correct those that the episodes \
contradict, and add what is new. Make each tip one concrete sentence that says when to do what. Use at \
most {words} words in all, the most useful tips first, in this form and with nothing else:

Retain:
- something that worked and should be kept
Avoid:
- a mistake that should not be repeated
Try next:
- something untested that is worth finding out"""
_NOTES_PROMPT = """\
An agent keeps a page of notes, which it reads before each new episode. It remembers nothing else. Rewrite \
the page in the light of its latest episodes. It will meet new tasks in the same setting, where the same \
hidden facts and conventions hold. So keep the specifics that carry over: names, values, rules and what \
goes with what. Leave out what the rules below already say, and what is true of one task alone.

# The rules that it played under

{rules}

# The page so far

{previous}

# The latest episodes

{meaning}

{episodes}

# Your task

Write the whole new page. The episodes behind the page so far are gone, so carry its facts over, add the \
new counts to its counts, and correct what the episodes contradict. Where luck plays a part, give the \
count, as in "worked 4 times of 5". Write bullets, or a table where that is shorter. Use at most {words} \
words in all, the most useful notes first, under these headings and with nothing else:

Known:
- a fact or a way of working that the episodes have shown, and what to do because of it
Uncertain:
- a guess, with the evidence for and against it so far
Try next:
- what would settle a guess"""
_NOTE = r"(?:- [^\n]{8,200}|\|[^\n]{3,200})\n"
_TOKENS_A_NOTE = 30


class Page(NamedTuple):
    prompt: str
    headings: str
    folders: Mapping[str, str]  # Each section has one.
    read: Callable[[str], list[Tip]]
    shape: Callable[[int], ReplyShape]  # It is given the most tokens that the page may have.
    by_worth: Callable[[list[Tip]], list[Tip]]  # A page that is too long loses the last of these.


def _shape_of_tips(budget: int) -> ReplyShape:
    return (Pattern("".join(rf"{name}:\n- [^\n]{{8,120}}\n" for name in ("Retain", "Avoid", "Try next"))),)


def _shape_of_notes(budget: int) -> ReplyShape:
    lines = max(1, budget // _TOKENS_A_NOTE)
    known, uncertain = (rf"(?:{_NOTE}){{1,{most}}}\n?" for most in (lines, max(1, lines // 3)))
    return (Pattern(rf"Known:\n{known}Uncertain:\n{uncertain}Try next:\n{_NOTE}"),)


_NOTES_FOLDERS = {
    "known": "memory/1-known/",
    "avoid": "memory/2-avoid/",
    "uncertain": "memory/2-uncertain/",
    "try": "memory/3-try-next/",
}
PAGES = {
    "tips": Page(
        _TIPS_PROMPT,
        "Retain, Avoid or Try next",
        {"retain": "memory/1-retain/", "avoid": "memory/2-avoid/", "try": "memory/3-try-next/"},
        read_tips,
        _shape_of_tips,
        lambda tips: sorted(tips, key=lambda tip: tip.rank),  # The sections take turns.
    ),
    "notes": Page(
        _NOTES_PROMPT,
        "Known, Uncertain or Try next",
        _NOTES_FOLDERS,
        read_notes,
        _shape_of_notes,
        lambda notes: sorted(notes, key=lambda note: _NOTES_FOLDERS[note.section]),  # Facts come first.
    ),
}
