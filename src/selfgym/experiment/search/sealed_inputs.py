"""The files that would show a search what its sealed cases are given, wherever they lie.

They are known by their content, so that a copy, a link or a file of another skill is found too.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from selfgym.core.plugins import SCRIPT_ENDINGS
from selfgym.core.snapshot import Snapshot
from selfgym.skills.agent_files import SKILL_POINTER
from selfgym.tasks.evals.case import Case
from selfgym.tasks.evals.promptfoo.config import files_with_answers
from selfgym.tasks.evals.reading import is_for_promptfoo

_SHORTEST_QUOTE = 20  # A shorter file may be part of a prompt by chance.
_MARK_OF_SECRET = re.compile(rb"\[hidden[\w ]*\]")
_EQUIPMENT = ("scripts/", "references/")


class _Contents:
    """All that some cases are given or checked against, as files or in their text."""

    def __init__(self, cases: Sequence[Case], more_files: Iterable[bytes]) -> None:
        given = {file.data for case in cases for file in case.fixtures.files.values()}
        self._files = set(map(_plain, given.union(more_files)))
        self._text = _plain("\0".join(text for case in cases for text in _texts_of(case)).encode())

    def __contains__(self, data: bytes) -> bool:
        if data in self._files:
            return True
        # A file from which a secret was taken is known by the rest of it.
        pieces = _MARK_OF_SECRET.split(data)
        wholes = [self._text, *self._files] if len(pieces) > 1 else [self._text]
        return len(data) >= _SHORTEST_QUOTE and any(all(each in whole for each in pieces) for whole in wholes)


class SealedInputs:
    """What a case of the search has too is no secret, and nor is the `subject`, the text to be improved."""

    def __init__(
        self, sealed: Sequence[Case], searched: Sequence[Case], eval_files: Iterable[Path], subject: bytes
    ) -> None:
        # The files that a promptfoo configuration names hold its tests, or their parts.
        found = map(files_with_answers, filter(is_for_promptfoo, eval_files))
        named = {path for with_tests, of_assertions in found for path in with_tests | of_assertions}
        named = {path for path in named if path.is_file() and not path.name.endswith(SCRIPT_ENDINGS)}
        self._sealed = _Contents(sealed, map(Path.read_bytes, named))
        self._open = _Contents(searched, [subject, b""])
        self._origins = named.union(*(case.fixtures.origins for case in sealed))
        given = {
            path.partition("/")[2]
            for case in (*sealed, *searched)
            for path in case.fixtures.of_skill.values()
        }
        self._only_given = {
            path for path in given if not (path.startswith(_EQUIPMENT) or path.encode() in subject)
        }

    def __contains__(self, data: bytes) -> bool:
        data = _plain(data)
        return data in self._sealed and data not in self._open

    def is_input(self, path: str, data: bytes) -> bool:
        """Whether a file of the skill is kept from a learner, which must not rewrite an open case either."""
        return path in self._only_given or data in self

    def paths_in(self, snapshot: Snapshot) -> list[str]:
        return [path for path in snapshot if snapshot[path].partition(SKILL_POINTER.encode())[0] in self]

    def on_disk(self, more: Iterable[Path]) -> list[Path]:
        """The files from which they were read, and those of `more` that are copies."""
        return sorted(path for path in self._origins.union(more) if path.read_bytes() in self)


def _texts_of(case: Case) -> list[str]:
    said = [*(message.content for message in case.conversation.opening), *case.conversation.later]
    return [*said, case.checklist.reference, *(each.name for each in case.checklist.expectations)]


def _plain(data: bytes) -> bytes:
    return data.removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n").strip()
