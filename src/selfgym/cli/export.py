"""selfgym export"""

import io
import sys
from pathlib import Path
from typing import IO, TYPE_CHECKING, Annotated, Literal

import typer

from selfgym.cli import flags
from selfgym.cli.terminal import say
from selfgym.core.errors import InputError, suggestion

if TYPE_CHECKING:
    from selfgym.store.reader import Reader

Format = Literal["jsonl", "csv", "parquet"]
NAMES = ("episodes", "steps", "calls", "updates", "atif")
_ENDINGS: dict[str, Format] = {".csv": "csv", ".parquet": "parquet"}


def export(
    folder: flags.Folder,
    table: Annotated[str, typer.Argument(metavar="TABLE", help=f"One of: {', '.join(NAMES)}.")],
    format: Annotated[Format | None, typer.Option(help="By default jsonl, or what --output ends in.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="By default standard output.")
    ] = None,
) -> None:
    """Write a table of a run, finished or not."""
    from selfgym.core.files import replacing
    from selfgym.store.reader import Reader

    if table not in NAMES:
        raise InputError(f'There is no table "{table}". {suggestion(table, NAMES)}')
    if output and output.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(
            f"selfgym writes no workbooks. Name {output.with_suffix('.csv')}, which Excel opens."
        )
    format = format or _ENDINGS.get(output.suffix.lower() if output else "", "jsonl")
    if table == "atif" and format != "jsonl":
        raise InputError("ATIF is JSON, one trajectory a line. Leave --format out.")
    with Reader(folder) as reader:
        if output is not None:
            reader.protect(output)
            with replacing(output) as file:
                file.write(b"\xef\xbb\xbf" * (format == "csv"))  # or Excel would not take it for UTF-8
                _write(reader, table, format, file)
        elif not sys.stdout.isatty():
            _write(reader, table, format, sys.stdout.buffer)
            sys.stdout.buffer.flush()
        elif format == "parquet":
            raise InputError("Parquet is not text. Add --output FILE.")
        else:
            _write(reader, table, format, text := io.BytesIO())
            say(text.getvalue().decode().rstrip())


def _write(reader: "Reader", table: str, format: Format, file: IO[bytes]) -> None:
    from selfgym.report import atif, export
    from selfgym.store.tables import TABLES

    if table == "atif":
        export.write_json_lines(atif.trajectories(reader), file)
    elif format == "jsonl":
        export.write_json_lines(export.records(reader, TABLES[table]), file)
    elif format == "csv":
        export.write_csv(reader, TABLES[table], file)
    else:
        export.frame(reader, TABLES[table]).write_parquet(file)
