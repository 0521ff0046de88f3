"""A gate and a search have pages of their own, which need none of the statistics of a run."""

from collections.abc import Sequence
from typing import Protocol

from selfgym.analysis.decisions import decision_in
from selfgym.core.gate import GateRecord
from selfgym.report.records import Record
from selfgym.store.reader import Reader


class Pages(Protocol):
    def first_page(self) -> Record: ...

    def parts(self) -> dict[str, Reader]:
        """The key of each further page, with the condition that holds its episodes."""

    def part(self, key: str) -> Record | None: ...


def pages_of(readers: Sequence[Reader], shown: Sequence[str] = ()) -> Pages | None:
    found = decision_in(readers, shown)
    if found is None:
        return None
    from selfgym.report.records.gate import GatePages
    from selfgym.report.records.improve import SearchPages

    return GatePages(found, readers) if isinstance(found, GateRecord) else SearchPages(found)


def decision_overview(pages: Pages, readers: Sequence[Reader]) -> Record:
    from selfgym.report.records.status import status_record

    decision, status = pages.first_page(), status_record(readers)
    stopped = status["reason"] if status["phase"] in ("stopped", "dead") else ""
    return {"headline": decision["headline"], "decision": decision | {"stopped": stopped}}
