"""The numbered lessons, and the operations on them."""

import re
from collections.abc import Sequence

from msgspec import Struct

from selfgym.core.learning import Lab
from selfgym.core.snapshot import Snapshot

MAX_WORDS = 32
_SENTENCE_END = re.compile(r"(?<!\be\.g)(?<!\bi\.e)(?<!\bvs)[.!]$")
_FOLDER = "memory/lessons/"
_NEXT = "state/next-lesson"


class Operation(Struct):
    op: str
    text: str | None = None
    id: int | str | None = None
    ids: list[int | str] | None = None


class Lessons:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot

    def __str__(self) -> str:
        return "\n".join(self.snapshot.read(_path(number)) for number in self.numbers) or "(none)"

    @property
    def numbers(self) -> list[int]:
        names = (re.fullmatch(rf"{_FOLDER}(\d{{6}})\.md", path) for path in self.snapshot.learned)
        return [int(name[1]) for name in names if name]

    def find(self, operation: Operation) -> list[int]:
        named = {str(name).strip("[] #") for name in (*(operation.ids or ()), operation.id)}
        return [number for number in self.numbers if str(number) in named]

    def add(self, words: str | None, sources: Sequence[str], lab: Lab) -> None:
        number = max(int(self.snapshot.read(_NEXT, "1")), max(self.numbers, default=0) + 1)
        if self._write(number, words, sources, lab):
            self.snapshot = self.snapshot.edit({_NEXT: str(number + 1)})

    def apply(self, operation: Operation, sources: Sequence[str], lab: Lab) -> None:
        kind, numbers = operation.op.strip().lower(), self.find(operation)
        if kind in ("modify", "merge") and numbers:
            earlier = [episode for number in numbers for episode in self.snapshot.sources(_path(number))]
            if self._write(
                numbers[0], operation.text, [*earlier, *(sources if kind == "modify" else ())], lab
            ):
                self.snapshot = self.snapshot.edit(dict.fromkeys(map(_path, numbers[1:])))
        elif kind in ("delete", "remove"):
            self.snapshot = self.snapshot.edit(dict.fromkeys(map(_path, numbers)))

    def within(self, budget: int, lab: Lab) -> Snapshot:
        """The newest lessons go first, since the older ones have outlasted more consolidations."""
        while self.snapshot.tokens > budget and (numbers := self.numbers):
            self.snapshot = self.snapshot.edit({_path(numbers[-1]): None})
            lab.note(f"Lesson {numbers[-1]} did not fit in {budget:,} tokens.")
        return self.snapshot

    def _write(self, number: int, words: str | None, sources: Sequence[str], lab: Lab) -> bool:
        kept = (words or "").split()
        if len(kept) > MAX_WORDS:  # only whole sentences are kept, since half of one can mislead
            ends = [index for index, word in enumerate(kept[:MAX_WORDS], 1) if _SENTENCE_END.search(word)]
            kept = kept[: max(ends, default=0)]
        if not kept:
            lab.note(f"A lesson was empty or had more than {MAX_WORDS} words, and was left out.")
            return False
        self.snapshot = self.snapshot.remember(_path(number), f"[{number}] {' '.join(kept)}", sources)
        return True


def _path(number: int) -> str:
    return f"{_FOLDER}{number:06}.md"
