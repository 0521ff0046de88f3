"""Parsing the page of tips that the summary learner asks for, however a model laid it out."""

import re
from typing import NamedTuple

_HEADING = re.compile(
    r"[\W\d_]{0,12}(?:(?:what|things|strategies|mistakes) to )?(?P<section>retain|avoid|try)(?:\Wnext)?"
    r"[*_ ]{0,4}(?:\([^()]{0,60}\))?[*_ ]{0,4}(?:[:：][*_ ]{0,4}(?P<tip>.*))?",
    re.I,
)
BULLET = re.compile(r"(?:[-–—*•+]|\d{1,3}[.)])\s+(?P<tip>.*)")


class Tip(NamedTuple):
    rank: int  # This is its position in its section, from 1.
    section: str  # It is the first word of its heading, in lower case.
    text: str


def read_tips(reply: str) -> list[Tip]:
    """The tips of each section, without repeats."""
    tips = []
    for section, texts in _sections(reply.splitlines()).items():
        for rank, text in enumerate(dict.fromkeys(texts), 1):
            tips.append(Tip(rank, section, f"- {text}"))
    return tips


def _sections(lines: list[str]) -> dict[str, list[str]]:
    has_bullets = any(BULLET.fullmatch(line.strip()) for line in lines)
    sections: dict[str, list[str]] = {}
    current: list[str] = []  # Tips that come before any heading belong to no section, and are dropped.
    is_under_title = False
    follows_tip = False
    for line in lines:
        bullet = BULLET.fullmatch(line.strip())
        heading = _HEADING.fullmatch(line.strip())
        # "- Avoid: walls" is an ordinary tip under a title. On a page with no titles, it names its section.
        is_labelled_bullet = bool(bullet and heading and heading["tip"])
        if heading and not (is_under_title and is_labelled_bullet):
            current = sections.setdefault(heading["section"].lower(), [])
            is_under_title = not is_labelled_bullet
            tip = (heading["tip"] or "").removeprefix("- ")
        elif bullet:
            tip = bullet["tip"]
        elif follows_tip and line[:1].isspace() and line.strip():  # An indented line continues the tip.
            current[-1] += f" {line.strip()}"
            continue
        elif has_bullets or line.startswith("```"):  # On a page with bullets, a plain line is a remark.
            tip = ""
        else:
            tip = line
        follows_tip = bool(tip.strip())
        if follows_tip:
            current.append(tip.strip())
    return sections
