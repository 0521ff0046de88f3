"""Puts the page together: as the report, which is one file that needs nothing else, or for the live view."""

import base64
import hashlib
import html
import json
from collections.abc import Sequence
from pathlib import Path
from string import Template

import msgspec

from selfgym.analysis.conditions import positions_of
from selfgym.analysis.findings import findings_of
from selfgym.analysis.load.sources import open_all
from selfgym.core.errors import InputError
from selfgym.core.files import replacing
from selfgym.core.text import printable
from selfgym.report.charts import all_charts
from selfgym.report.charts.chart import Chart
from selfgym.report.charts.library import vega_script
from selfgym.report.charts.themes import PAPER_WIDTH, THEMES
from selfgym.report.embedding import Embedding
from selfgym.report.records import Record
from selfgym.report.records.decisions import decision_overview, pages_of
from selfgym.report.records.overview import Source, overview_record, tables_record
from selfgym.report.text.terms import COMPARISON_TERMS, TERMS
from selfgym.store.database import is_run_folder
from selfgym.store.reader import read_conditions

_MOST_NAMES_IN_TITLE = 3
_APP = Path(__file__).with_name("app")


def write_report(paths: Sequence[Path], output: Path, shown: Sequence[str] = ()) -> list[Chart]:
    """Writes the report on the conditions named in `shown`, or else on all, and returns its charts."""
    if any(output.resolve() == path.resolve() for path in paths):
        raise InputError(f"{output} holds the results themselves. Name a new file with --output.")
    if len(paths) == 1 and is_run_folder(paths[0]) and _write_decision(paths[0], output, shown):
        return []
    with open_all(paths) as opened:
        conditions = [results for results, _ in opened]
        for _, reader in opened:
            if reader is not None:
                reader.protect(output)
        findings = findings_of(conditions, shown)
        readers = [opened[position].reader for position in positions_of(conditions, shown)]
        return write_findings(list(zip(findings, readers, strict=True)), title_of(paths), output)


def write_findings(sources: Sequence[Source], title: str, output: Path) -> list[Chart]:
    findings = [found for found, _ in sources]
    # These need much memory for a moment, so they come before the episodes, which keep theirs.
    charts, tables = all_charts(findings), tables_record(findings, whole=False)
    overview, embedding = overview_record(sources), Embedding(sources)
    embedding.add("charts", charts)
    embedding.add("tables", tables)
    _write(output, title, overview, embedding)
    return charts


def _write_decision(folder: Path, output: Path, shown: Sequence[str]) -> bool:
    """Returns whether it is a gate or a search that is to be shown. Their pages have no charts."""
    with read_conditions(folder) as readers:
        readers[0].protect(output)
        if (pages := pages_of(readers, shown)) is None:
            return False
        overview, embedding = decision_overview(pages, readers), Embedding([])
        embedding.add_parts(pages)
    _write(output, title_of([folder]), overview, embedding)
    return True


def _write(output: Path, title: str, overview: Record, embedding: Embedding) -> None:
    data = {"overview": overview, "leftOut": embedding.left_out, "packed": embedding.packed}
    with replacing(output) as file:
        file.write(render(title, data, overview["headline"]))


def title_of(paths: Sequence[Path]) -> str:
    title = ", ".join(path.resolve().name for path in paths[:_MOST_NAMES_IN_TITLE])
    if len(paths) > _MOST_NAMES_IN_TITLE:
        title += f" and {len(paths) - _MOST_NAMES_IN_TITLE} more"
    return printable(title)


def render(title: str, stored: Record | None = None, headline: str = "") -> bytes:
    """Without `stored` records, the page asks its server for them."""
    terms = {"learning": TERMS, "comparison": COMPARISON_TERMS}
    data = {"title": title, "stored": stored, "themes": THEMES, "paperWidth": PAPER_WIDTH, "terms": terms}
    # Without the escape, a "</script>" in a run's text would end the element that holds the data.
    encoded = msgspec.json.encode(data).replace(b"<", b"\\u003c")
    values = {
        "title": html.escape(title),
        "headline": html.escape(printable(headline)),
        # Only scripts that carry it may run. No text of the run can hold it, since it is made from them all.
        "nonce": hashlib.sha256(encoded).hexdigest()[:32],
        "connect": "'self'" if stored is None else "'none'",
        "style": _read("page.css"),
        "vega": vega_script().replace("</script", "<\\/script").replace("<!--", "\\x3c!--"),
        "modules": json.dumps({"imports": _modules()}),
    }
    # The data stays in bytes, since as part of a string it would take several times the memory.
    before, after = (Template(half).substitute(values).encode() for half in _read("page.html").split("$data"))
    return b"".join((before, encoded, after))


def _modules() -> dict[str, str]:
    """Each of the page's modules as an address that holds it, so that they import each other in one file."""
    modules = {}
    for path in sorted(_APP.rglob("*.js")):
        code = base64.b64encode(path.read_bytes()).decode()
        modules[f"app/{path.relative_to(_APP).as_posix()}"] = f"data:text/javascript;base64,{code}"
    return modules


def _read(name: str) -> str:
    return (_APP / name).read_text(encoding="utf-8")
