"""selfgym export"""

import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal, get_args

import click

from selfgym.cli import flags
from selfgym.cli.command import Command
from selfgym.cli.terminal import say
from selfgym.core.errors import InputError, suggestion

if TYPE_CHECKING:
    from selfgym.store.reader import Reader

Format = Literal["jsonl", "csv", "parquet"]
NAMES = (
    "episodes",
    "steps",
    "checks",
    "skills",
    "calls",
    "updates",
    "prompts",
    "retrieved",
    "old_grades",
    "comparisons",
    "atif",
)
_ENDINGS: dict[str, Format] = {".csv": "csv", ".parquet": "parquet"}


@click.command(cls=Command)
@flags.FOLDER
@click.argument("table", help=f"One of: {', '.join(NAMES)}.")
@click.option(
    "--format", type=click.Choice(get_args(Format)), help="By default jsonl, or what --output ends in."
)
@click.option("--output", "-o", metavar="FILE", type=flags.PATH, help="By default standard output.")
@flags.CONDITION
def export(
    folder: Path, table: str, format: Format | None, output: Path | None, condition: str | None
) -> None:
    """Write a table of a run, finished or not."""
    from selfgym.core.files import replacing

    if table not in NAMES:
        raise InputError(f'There is no table "{table}". {suggestion(table, NAMES)}')
    if output and output.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(
            f"selfgym writes no workbooks. Name {output.with_suffix('.csv')}, which Excel opens."
        )
    format = format or _ENDINGS.get(output.suffix.lower() if output else "", "jsonl")
    if table == "atif" and format != "jsonl":
        raise InputError("ATIF is JSON, one trajectory a line. Leave --format out.")
    if output is not None:
        with _open(folder, condition) as readers:
            readers[0].protect(output)
            with replacing(output) as file:
                if format == "csv":
                    file.write(b"\xef\xbb\xbf")  # Without this mark, Excel would not take it for UTF-8.
                _write(readers, table, format, file)
        return
    if format == "parquet" and sys.stdout.isatty():
        raise InputError("Parquet is not text. Add --output FILE.")
    # The table goes to a temporary file first. If the folder stayed open while a slow pipe is being read,
    # a running experiment could not empty its database's log, which would grow without bound.
    with tempfile.TemporaryFile() as spool:
        with _open(folder, condition) as readers:
            _write(readers, table, format, spool)
        spool.seek(0)
        if sys.stdout.isatty():
            say(spool.read().decode().rstrip())
        else:
            shutil.copyfileobj(spool, sys.stdout.buffer)
            sys.stdout.buffer.flush()


@contextmanager
def _open(folder: Path, condition: str | None) -> Iterator[list["Reader"]]:
    """Gives a reader for the named condition, or else for each."""
    from selfgym.store.reader import Reader, read_conditions

    if condition is None:
        with read_conditions(folder) as readers:
            yield readers
    else:
        with Reader(folder, condition) as reader:
            yield [reader]


def _write(readers: Sequence["Reader"], table: str, format: Format, file: IO[bytes]) -> None:
    from selfgym.report import export
    from selfgym.store.tables import TABLES

    if table == "atif":
        from selfgym.report import atif

        for reader in readers:
            export.write_json_lines(atif.trajectories(reader), file)
    elif format == "jsonl":
        export.write_json_lines(export.records(readers, TABLES[table]), file)
    elif format == "csv":
        export.write_csv(readers, TABLES[table], file)
    else:
        export.frame(readers, TABLES[table]).write_parquet(file)
