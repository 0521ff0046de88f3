"""Reads results from any number of run folders, SEAGym folders and score tables."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from selfgym.analysis.load.run_folder import results_of, with_lenders
from selfgym.analysis.load.seagym import read_seagym, records_of
from selfgym.analysis.results import Results
from selfgym.core.text import printable
from selfgym.store.reader import Reader, read_conditions


class OpenCondition(NamedTuple):
    results: Results
    reader: Reader | None  # Only our own run folders have one.


def read_all(paths: Sequence[Path], steps: bool = True) -> list[Results]:
    """The results of every condition at these paths. Only the figures on self-judging need `steps`."""
    conditions = []
    for path, name in zip(paths, _path_names(paths), strict=True):
        with _open_path(path, name, steps) as opened:
            conditions += [results for results, _ in opened]
    return conditions


@contextmanager
def open_all(paths: Sequence[Path], steps: bool = True) -> Iterator[list[OpenCondition]]:
    """Like `read_all`, but the run folders stay open, so that their transcripts and snapshots can be read."""
    with ExitStack() as stack:
        conditions = []
        for path, name in zip(paths, _path_names(paths), strict=True):
            conditions += stack.enter_context(_open_path(path, name, steps))
        yield conditions


def distinct_paths(paths: Sequence[Path]) -> list[Path]:
    """Drops the repeats of a path, which would otherwise count twice in every total and correction."""
    first_spellings: dict[Path, Path] = {}
    for path in paths:
        first_spellings.setdefault(path.resolve(), path)
    return list(first_spellings.values())


def _path_names(paths: Sequence[Path]) -> Sequence[str | None]:
    """Each path's last part, or the whole paths if that does not tell them apart. One path needs no name."""
    if len(paths) == 1:
        return [None]
    names = [path.resolve().name for path in paths]
    if len(set(names)) < len(names):
        names = [str(path) for path in paths]
    return [printable(name) for name in names]


@contextmanager
def _open_path(path: Path, name: str | None, steps: bool) -> Iterator[list[OpenCondition]]:
    def named(results: Results) -> Results:
        parts = [part for part in (name, results.condition) if part is not None]
        return replace(results, path=path, condition=", ".join(parts) or None)

    if seagym_records := records_of(path):
        yield [OpenCondition(named(read_seagym(seagym_records)), None)]
    elif path.is_dir():
        with read_conditions(path) as readers:
            conditions = with_lenders([named(results_of(reader, steps)) for reader in readers], readers)
            yield list(map(OpenCondition, conditions, readers))
    else:
        from selfgym.analysis.load.score_table import read_scores

        yield [OpenCondition(named(results), None) for results in read_scores(path)]
