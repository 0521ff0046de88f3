"""The pages of a search: its decision, its patch, and each candidate with the cases that it played."""

import re
from collections.abc import Iterator

from selfgym.analysis.cases import Case, cases_of
from selfgym.analysis.decisions import StoredSearch
from selfgym.analysis.improve import ImproveResult, improve_result
from selfgym.core.text import as_displayed
from selfgym.report.addresses import chain_name
from selfgym.report.records import Record
from selfgym.report.records.cases import case_records, loading_record
from selfgym.report.records.sheets import sheet_records
from selfgym.report.text import ab
from selfgym.report.text import improve as text
from selfgym.report.text.terms import SEARCH_TERMS
from selfgym.store.chains import chains
from selfgym.store.folder import writer_of
from selfgym.store.reader import Reader
from selfgym.store.results import update_notes
from selfgym.store.searches import Candidate
from selfgym.store.sides import side_episodes

_SEALED = "sealed"
_ORIGINAL = "0"
_SCOPE = "Below is all that both have played in the search, which may be more than that race."


class SearchPages:
    """A part is a candidate, by its number, or else the original or the sealed tasks."""

    def __init__(self, found: StoredSearch) -> None:
        self._search, self._reader, self._confirmation = found
        self._result: ImproveResult = improve_result(found)
        self._episodes = side_episodes(self._reader)
        self._chain = next(iter(chains(self._reader)), None)

    def parts(self) -> dict[str, Reader]:
        numbers = (str(each.number) for each in self._search.candidates)
        sealed = {_SEALED: self._confirmation} if self._confirmation else {}
        return sealed | dict.fromkeys([_ORIGINAL, *numbers], self._reader)

    def first_page(self) -> Record:
        result, winner = self._result, self._search.winner
        is_running = writer_of(self._reader.database) == "alive"
        return {
            "kind": "improve",
            "headline": text.headline(result),
            "subject": f"{self._search.name} · {result.model}",
            "warnings": result.warnings,
            "paragraphs": list(text.paragraphs(result, is_running)),
            "sheet": next(iter(sheet_records([text.proposals_sheet(result)], None)), None),
            "hasSealed": self._confirmation is not None,
            # A winner that is not confirmed has its change on its own page only.
            "patch": winner.patch if winner and result.passed else None,
            "changes": list(_changes(winner.patch)) if winner and result.passed else [],
            "terms": SEARCH_TERMS,
        }

    def part(self, key: str) -> Record | None:
        if key not in self.parts():
            return None
        if key == _SEALED:
            return self._sealed()
        if key == _ORIGINAL:
            cases = cases_of(self._reader, [each for each in self._episodes if each.side == 0], [0])
            return _part("The original", ["the original"], cases)
        return self._candidate(self._search.candidates[int(key) - 1])

    def _sealed(self) -> Record:
        assert self._confirmation is not None
        result, cases = self._result, cases_of(self._confirmation, side_episodes(self._confirmation))
        winner = self._search.winner
        assert winner is not None
        lines = [] if result.reason == "open" else ab.findings(result)
        sides = ["A: the original", f"B: {text.candidate_name(winner.number)}"]
        return _part("The sealed tasks", sides, cases, result.broken) | {
            "verdict": "still open" if result.reason == "open" else ab.headline(result).lower(),
            "findings": [{"text": line} for line in lines],
            "sheets": sheet_records([ab.files_sheet(result)]),
            "changes": list(_changes(winner.patch)),
        }

    def _candidate(self, candidate: Candidate) -> Record:
        """It stands beside the leader that it was made from, on what both have played."""
        sides = candidate.parent, candidate.number
        old, new = (
            {(each.task, each.repeat) for each in self._episodes if each.side == side} for side in sides
        )
        both = old & new
        played = [each for each in self._episodes if each.side in sides and (each.task, each.repeat) in both]
        names = [f"{letter}: {text.candidate_name(side)}" for letter, side in zip("AB", sides, strict=True)]
        assert self._chain is not None
        note = update_notes(self._reader, self._chain)[candidate.number - 1].note
        return _part(f"Candidate {candidate.number}", names, cases_of(self._reader, played, sides)) | {
            "verdict": text.OUTCOMES[candidate.outcome],
            "findings": [
                {"text": as_displayed(line)} for line in [candidate.why, *([_SCOPE] if played else [])]
            ],
            "changes": list(_changes(candidate.patch)),
            "proposal": {
                "note": "" if candidate.outcome == "failed" else as_displayed(note),
                "calls": f"{chain_name(self._reader.condition, self._chain)}/{candidate.number}",
            },
        }


def _part(title: str, sides: list[str], cases: list[Case], broken: list[Record] | None = None) -> Record:
    marked = {(each["task"], each["check"]) for each in broken or ()}
    return {
        "title": title,
        "verdict": "",
        "findings": [],
        "sides": sides,
        "cases": case_records(cases, "task {}".format, marked),
        "loading": loading_record(cases),
        "sheets": [],
        "changes": [],
    }


def _changes(patch: str) -> Iterator[Record]:
    for piece in re.split(r"(?m)^diff --git .*\n", patch)[1:]:
        head, _, lines = piece.partition("\n@@")
        path = head.rpartition("\n+++ ")[2].strip('"').removeprefix("b/")
        kind = "added" if head.startswith("new file") else "changed"
        yield {"path": path, "kind": kind, "diff": as_displayed(f"@@{lines}".rstrip("\n")), "sources": []}
