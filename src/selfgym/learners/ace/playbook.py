"""ACE's playbook. Only code changes it, one bullet at a time."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from selfgym.core.snapshot import Snapshot

SECTIONS = ("strategies", "pitfalls", "facts", "recipes")
_PATH = re.compile(r"memory/playbook/([a-z]+)/(b\d{1,9})\.md")
_LINE = re.compile(r"- \[b\d+\] (.*) \(helpful (\d{1,9}), harmful (\d{1,9})\)\s*", re.S)
_NEXT = "state/next-bullet"
_ALIKE = 0.75
_DECISIVE = re.compile(r"not?|never|always|\w+n't|without|avoid|before|after|.*[\d/_.-].*")


@dataclass
class Bullet:
    id: str
    section: str
    text: str
    sources: list[str]
    helpful: int = 0
    harmful: int = 0

    @property
    def path(self) -> str:
        return f"memory/playbook/{self.section}/{self.id}.md"

    @property
    def line(self) -> str:
        return f"- [{self.id}] {self.text} (helpful {self.helpful}, harmful {self.harmful})"


class Playbook:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.bullets: dict[str, Bullet] = {}
        for path in snapshot.learned:
            if (place := _PATH.fullmatch(path)) and (line := _LINE.fullmatch(snapshot.read(path))):
                record = int(line[2]), int(line[3])
                self.bullets[place[2]] = Bullet(place[2], place[1], line[1], snapshot.sources(path), *record)
        self._old_paths = [bullet.path for bullet in self.bullets.values()]
        self._next = max([int(snapshot.read(_NEXT, "1")), *(int(name[1:]) + 1 for name in self.bullets)])

    def __str__(self) -> str:
        lines = [f"{bullet.section}: {bullet.line[2:]}" for bullet in self.bullets.values()]
        return "\n".join(lines) or "(empty)"

    def find(self, names: Iterable[str | int]) -> list[Bullet]:
        """Models write b0007 as B7 or [b0007] too."""
        numbers = (re.fullmatch(r"\W*b?(\d{1,9})\W*", str(name), re.I) for name in names)
        wanted = dict.fromkeys(f"b{int(number[1]):04}" for number in numbers if number)
        return [self.bullets[name] for name in wanted if name in self.bullets]

    def add(self, section: str, text: str, sources: Sequence[str]) -> bool:
        """False if a bullet says the same already."""
        for bullet in self.bullets.values():
            if _says_the_same(bullet.text, text):
                bullet.sources += sources
                return False
        section = section.strip().lower()
        name, self._next = f"b{self._next:04}", self._next + 1
        self.bullets[name] = Bullet(name, section if section in SECTIONS else SECTIONS[0], text, [*sources])
        return True

    def merge(self, bullets: Sequence[Bullet], text: str, sources: Sequence[str]) -> None:
        """The first keeps its id, and takes the records of all. With one bullet, this rewrites it."""
        first, *others = bullets
        first.text = text
        first.sources += sources
        for other in others:
            first.helpful += other.helpful
            first.harmful += other.harmful
            first.sources += other.sources
            del self.bullets[other.id]

    def fit(self, budget: int) -> int:
        """Drops the bullets with the worst record, the older first, and says how many."""
        worst_first = sorted(self.bullets.values(), key=lambda item: (item.helpful - item.harmful, item.id))
        snapshot, dropped = self.saved(), 0
        for bullet in worst_first:
            if snapshot.tokens <= budget:
                break
            snapshot, dropped = snapshot.edit({bullet.path: None}), dropped + 1
            del self.bullets[bullet.id]
        return dropped

    def saved(self) -> Snapshot:
        files: dict[str, str | None] = dict.fromkeys(self._old_paths)
        for bullet in self.bullets.values():
            files[bullet.path] = bullet.line
            files[f"sources/{bullet.path}"] = "\n".join(dict.fromkeys(bullet.sources))
        return self._snapshot.edit(files | ({_NEXT: str(self._next)} if self._next > 1 else {}))


def _says_the_same(one: str, other: str) -> bool:
    """Nearly the same pairs of words, and no difference in a negation, a number or a file's name."""
    words = [[word.strip(".,;:!?\"'`()") for word in text.casefold().split()] for text in (one, other)]
    if any(map(_DECISIVE.fullmatch, set(words[0]) ^ set(words[1]))):
        return False
    first, second = ({*pairwise(["", *text, ""])} for text in words)
    return len(first & second) >= _ALIKE * len(first | second)
