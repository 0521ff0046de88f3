"""Reading a page of tips, however a model laid it out."""

import re

_HEADING = re.compile(
    r"[\W\d_]{0,12}(?:(?:what|things|strategies|mistakes) to )?(retain|avoid|try)(?:\Wnext)?"
    r"[*_ ]{0,4}(?:\([^()]{0,60}\))?[*_ ]{0,4}(?:[:：][*_ ]{0,4}(.*))?",
    re.I,
)
_BULLET = re.compile(r"(?:[-–—*•+]|\d{1,3}[.)])\s+(.*)")


def read_tips(reply: str) -> list[tuple[int, str, str]]:
    """Each distinct tip, as its rank within its section, the section and the text."""
    lines = reply.splitlines()
    # Beside bullets, a plain line is a remark.
    is_plain = not any(_BULLET.fullmatch(line.strip()) for line in lines)
    sections: dict[str, list[list[str]]] = {}
    tips: list[list[str]] = []  # of the section that is open
    has_title = follows_tip = False
    for line in lines:
        bullet, heading = (pattern.fullmatch(line.strip()) for pattern in (_BULLET, _HEADING))
        if heading and not (has_title and bullet and heading[2]):  # "- Avoid: walls" under a title is a tip
            tips, has_title = sections.setdefault(heading[1].lower(), []), not (bullet and heading[2])
            tip = (heading[2] or "").removeprefix("- ")
        elif follows_tip and not bullet and line[:1].isspace() and line.strip():
            tips[-1].append(line.strip())
            continue
        else:
            tip = bullet[1] if bullet else line * (is_plain and not line.startswith("```"))
        if follows_tip := bool(tip.strip()):
            tips.append([tip.strip()])
    return [
        (rank, name, f"- {tip}")
        for name, own in sections.items()
        for rank, tip in enumerate(dict.fromkeys(map(" ".join, own)), 1)
    ]
