"""Parsing the page of notes that the summary learner asks for. Nothing under a heading is dropped."""

import re

from selfgym.learners.tips import BULLET, Tip

_HEADING = re.compile(
    r"[#*_ ]{0,12}(?:\d[.)] )?(?P<section>known|retain|uncertain|avoid|try(?=\Wnext))(?:\Wnext)?"
    r"[*_ ]{0,4}(?:\([^()]{0,60}\))?[*_ ]{0,4}(?:[:：][*_ ]{0,4}(?P<note>.*))?",
    re.I,
)
_NOTHING = re.compile(r"\W*(?:none|nothing|n/a|empty)(?: yet| so far)?\W*|[\s`=*_-]*|```\w*", re.I)


def read_notes(reply: str) -> list[Tip]:
    """The notes of each section, without repeats. A note is a bullet, a paragraph or a whole table."""
    sections: dict[str, list[str]] = {}
    current: list[str] = []  # What comes before any heading is a remark, and is dropped.
    has_plain_headings = False
    for line in map(str.rstrip, reply.splitlines()):
        # Under plain headings, "* Avoid: Moss" is a note, and the facts after it are not to be avoided.
        is_item = bool(BULLET.fullmatch(line)) or line[:1].isspace()
        if (heading := _HEADING.fullmatch(line)) and not (is_item and has_plain_headings):
            has_plain_headings = not is_item
            # A page that was begun as tips may keep their headings.
            current = sections.setdefault(heading["section"].lower().replace("retain", "known"), [])
            current += ["", heading["note"] or ""]
        else:
            current.append(line)
    return [
        Tip(rank, section, text)
        for section, lines in sections.items()
        for rank, text in enumerate(dict.fromkeys(_notes(lines)), 1)
    ]


def _notes(lines: list[str]) -> list[str]:
    notes: list[list[str]] = []
    is_open = False
    for line in lines:
        has_text = not _NOTHING.fullmatch(line)
        if has_text and notes and _goes_on(notes[-1], line, is_open):
            notes[-1].append(line)
        elif has_text:
            notes.append([line])
        is_open = has_text
    return ["\n".join(note) for note in notes]


def _goes_on(note: list[str], line: str, is_open: bool) -> bool:
    """A title stays with all that it introduces, since a bullet under "flour:" means nothing alone."""
    if _is_title(line):
        return line[0].isspace()
    if _is_title(note[-1]) or line[0].isspace():
        return True
    is_titled = _is_title(note[0]) and not BULLET.fullmatch(note[0])
    return is_open and (is_titled or not BULLET.fullmatch(line))


def _is_title(line: str) -> bool:
    return line.startswith("#") or line.rstrip("*_").endswith(":")
