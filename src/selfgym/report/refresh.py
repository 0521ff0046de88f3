"""Keeps the report in a run folder up to date."""

import logging
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Self

from selfgym.core.errors import RunStopped, SelfgymError
from selfgym.store.database import is_run_folder
from selfgym.store.schema import REPORT

if TYPE_CHECKING:
    from selfgym.analysis.findings import Findings
    from selfgym.report.records.overview import Source


class Reporting:
    """Writes the folder's report when the block ends, also if the run was stopped before it finished.

    If `find_condition` then names a condition, the report shows only that one.
    """

    def __init__(
        self,
        folder: Path,
        is_wanted: bool = True,
        announce: Callable[[Path], None] = lambda _: None,
        find_condition: Callable[[], str | None] = lambda: None,
    ) -> None:
        self._folder = folder
        self._is_wanted = is_wanted
        self._announce = announce
        self._find_condition = find_condition
        self._open_folder = ExitStack()
        self._sources: list[Source] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with self._open_folder:
            if self._is_wanted and (error is None or isinstance(error, RunStopped)):
                self._write()

    def findings(self) -> list["Findings"]:
        """Those of every condition, once the work is done. The report then shows these."""
        from selfgym.analysis.findings import findings_of
        from selfgym.analysis.load.sources import open_all

        opened = self._open_folder.enter_context(open_all([self._folder], steps=self._is_wanted))
        findings = findings_of([results for results, _ in opened])
        self._sources = [(found, reader) for found, (_, reader) in zip(findings, opened, strict=True)]
        return findings

    def _write(self) -> None:
        from selfgym.report.page import title_of, write_findings, write_report

        output = self._folder / REPORT
        try:
            if self._sources:
                write_findings(self._sources, title_of([self._folder]), output)
            elif is_run_folder(self._folder):
                condition = self._find_condition()
                write_report([self._folder], output, [condition] if condition else [])
            else:
                return
            self._announce(output)
        except (SelfgymError, OSError) as error:
            # Raising here would hide how the run ended.
            logging.getLogger("selfgym").warning("The report was not written: %s", error)
