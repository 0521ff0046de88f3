"""Small helpers for building data frames."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Final

import polars as pl

from selfgym.stats.intervals import Estimate

SUITE_AND_LEARNER = {"suite": pl.String, "learner": pl.String}
# Polars' streaming engine takes longer to start, and adds numbers in an order that varies, which changes the
# last digits.
IN_MEMORY: Final = "in-memory"
_CHUNK_ROWS = 4_000


def conform(frame: pl.DataFrame, schema: pl.Schema) -> pl.DataFrame:
    """Gives a frame exactly the schema's columns. Those that it lacks are null."""
    absent = [pl.lit(None).alias(name) for name in schema if name not in frame.columns]
    return frame.with_columns(absent).select(pl.col(name).cast(kind) for name, kind in schema.items())


def frame_of(rows: Iterable[Mapping[str, Any]], schema: Mapping[str, Any]) -> pl.DataFrame:
    """Builds a frame that has these columns even when there are no rows. A key that a row lacks is null."""
    listed = list(rows)
    return pl.DataFrame({name: [row.get(name) for row in listed] for name in schema}, dict(schema))


def frame_of_rows(rows: Iterator[Sequence[Any]], schema: pl.Schema) -> pl.DataFrame:
    """Builds a frame in chunks, since rows as Python objects take ten times the memory."""
    parts = []
    while chunk := list(islice(rows, _CHUNK_ROWS)):
        columns = [list(values) for values in zip(*chunk, strict=True)]
        parts.append(pl.DataFrame(dict(zip(schema, columns, strict=True)), schema, strict=False))
    return pl.concat(parts, rechunk=True) if parts else schema.to_frame()


def interval_columns(*names: str) -> dict[str, Any]:
    """The schema for figures with intervals: NAME, NAME_low and NAME_high for each."""
    return {name + ending: pl.Float64 for name in names for ending in ("", "_low", "_high")}


def interval_values(name: str, estimate: Estimate) -> dict[str, float | None]:
    return {name: estimate.mean, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
