"""Reads a table of scores that was made elsewhere. A cell that would need a guess is refused by its place."""

from pathlib import Path
from typing import NoReturn

import polars as pl

from selfgym.analysis.frames import conform
from selfgym.analysis.load.number_cells import read_numbers
from selfgym.analysis.load.own_export import split_conditions, with_round_columns, with_stopping
from selfgym.analysis.results import EPISODES, IS_SCHEDULED, LEARNERS, TASKS, Results
from selfgym.analysis.series import SERIES, UNSCHEDULED_VIEWS
from selfgym.core.errors import InputError
from selfgym.core.text import spelling_key
from selfgym.tables import Table, read_table

REQUIRED_COLUMNS = ("checkpoint", "score")
LABEL_COLUMNS = ("run", "task", "suite", "learner", "view")
MAX_SERIES = 5_000

_DEFAULT_LABELS = {"suite": "scores", "learner": "agent", "view": "test", "run": "0"}
_VIEW_ALIASES = {"validation": "val", "id_test": "test", "ood_test": "ood"}
_CONTROLS = ["frozen", "placebo"]
# Other names that a label column may have. Ignoring such a column would pool its rows, which gives a wrong
# interval, so the user is asked to rename it.
_LOOKALIKES = {
    "run": ("seed", "run_id", "repeat", "replicate", "trial"),
    "learner": ("model", "method", "agent", "arm", "condition"),
    "suite": ("game", "dataset", "benchmark", "env", "environment"),
    "view": ("split",),
    "task": ("task_id", "task_name", "question_id"),
}


def read_scores(path: Path) -> list[Results]:
    """Returns one condition, unless the table is the export of a sweep."""
    table = read_table(path, REQUIRED_COLUMNS + LABEL_COLUMNS)
    _check_columns(table)
    checkpoint, score = read_numbers(table, "checkpoint", "score")
    if checkpoint.null_count():
        _refuse_empty(table, checkpoint.is_null(), "checkpoint")
    labels = {name: _labels(table, name) for name in LABEL_COLUMNS}
    rows = pl.DataFrame({"checkpoint": checkpoint, "score": score, **labels}).with_columns(
        view=pl.col("view").replace(_VIEW_ALIASES),
        run=_run_numbers(labels["run"]),
        id=pl.int_range(pl.len()),
        status=pl.when(pl.col("score").is_null()).then(pl.lit("missing")).otherwise(pl.lit("ok")),
    )
    rows = with_round_columns(rows, table.frame)
    _check_rows(table, rows)
    learners = rows.select(pl.col("learner").unique(maintain_order=True)).with_columns(
        method="learner", control=pl.col("learner").str.to_lowercase().is_in(_CONTROLS), uses_verifier=False
    )
    # A suite whose scores are all 0 or 1 is taken for tasks that are passed or failed.
    pass_fail = rows.filter(pl.col("score").fill_null(0).is_in([0.0, 1.0]).all().over("suite"))
    tasks = pass_fail.select("suite", "task").drop_nulls().unique().with_columns(threshold=1.0)
    results = Results(
        conform(rows, EPISODES), learners=conform(learners, LEARNERS), tasks=conform(tasks, TASKS)
    )
    return [with_stopping(each, table) for each in split_conditions(results, table.frame)]


def _check_columns(table: Table) -> None:
    for name in REQUIRED_COLUMNS:
        if table.column(name) is None:
            found = ", ".join(table.frame.columns)
            raise InputError(
                f'{table.name} has no column "{name}". It needs checkpoint and score, one score a row, and '
                f"may have run, task, suite, learner and view. Its columns are: {found:.300}."
            )
    if not table.frame.height:
        raise InputError(f"{table.name} has a header but no rows.")
    for name, lookalikes in _LOOKALIKES.items():
        if table.column(name):
            continue
        for column in map(table.column, lookalikes):
            if column and table.frame[column].n_unique() > 1:
                raise InputError(
                    f'{table.name} has a column "{column}" but none named "{name}". Rename it to say what it '
                    f'is ("{name}", or another of: {", ".join(LABEL_COLUMNS)}), or remove it to pool its '
                    "rows."
                )


def _labels(table: Table, name: str) -> pl.Series:
    """A label column as text, or its default on every row if the table lacks it."""
    column = table.column(name)
    if column is None or table.frame[column].is_null().all():
        return pl.repeat(_DEFAULT_LABELS.get(name), table.frame.height, dtype=pl.String, eager=True)
    cells = table.frame[column]
    if cells.dtype.is_nested() or cells.dtype == pl.Binary:
        raise InputError(f'{table.name}: the column "{column}" must hold names or numbers.')
    # An accented letter can be stored as one character or as two, and both spell the same name.
    text = cells.cast(pl.String).str.strip_chars().str.normalize("NFC")
    empty = text.fill_null("") == ""
    if empty.any():
        _refuse_empty(table, empty, column)
    if name == "view":  # Views are read in any letter case.
        text = text.str.to_lowercase()
    if name != "task":  # Task ids may really differ by letter case alone.
        _check_spellings(table, text, column)
    return text


def _check_spellings(table: Table, text: pl.Series, column: str) -> None:
    """Refuses names that differ only as slips of typing do, since they would split one series in two."""
    first_spellings: dict[str, str] = {}
    for spelling in text.unique(maintain_order=True):
        first = first_spellings.setdefault(spelling_key(spelling), spelling)
        if spelling != first:
            raise InputError(
                f'{table.place((text == spelling).arg_true()[0])}: the {column} "{spelling:.80}" is also '
                f'spelt "{first:.80}". Spell it one way, or give the two clearly different names.'
            )


def _refuse_empty(table: Table, empty: pl.Series, column: str) -> NoReturn:
    place = table.place(empty.arg_true()[0])
    raise InputError(f'{place}: "{column}" is empty. Fill it in on every row, or remove the row.')


def _run_numbers(labels: pl.Series) -> pl.Series:
    """Runs keep their own numbers. Other names are numbered from 0, in order of appearance."""
    numbers = labels.str.replace(r"[.,]0+$", "").cast(pl.Int32, strict=False)
    if not numbers.null_count():
        return numbers
    names = labels.unique(maintain_order=True)
    return labels.replace_strict(names, range(names.len()), return_dtype=pl.Int32)


def _check_rows(table: Table, rows: pl.DataFrame) -> None:
    held_out = rows.filter(IS_SCHEDULED, ~pl.col("view").is_in(UNSCHEDULED_VIEWS))
    if not held_out.height:
        raise InputError(f'{table.name}: the column "view" has no held-out view, such as test, val or ood.')
    if held_out.select(SERIES).n_unique() > MAX_SERIES:
        raise InputError(
            f"{table.name} has more than {MAX_SERIES:,} combinations of suite, learner and view. "
            'Check that single tasks are named under "task".'
        )
    may_repeat_tasks = table.column("attempt") or table.column("episode")
    if not rows["task"].null_count() and not may_repeat_tasks:
        _check_one_score_per_task(table, held_out)


def _check_one_score_per_task(table: Table, held_out: pl.DataFrame) -> None:
    key = pl.struct(*SERIES, "run", "checkpoint", "task").hash()
    repeats = held_out.select("id", "task", key=key).filter(pl.col("key").is_duplicated())
    if repeats.height:
        same = repeats.filter(pl.col("key") == repeats["key"][0])
        earlier = table.position(same["id"][0])
        raise InputError(
            f'{table.place(same["id"][1])}: task "{same["task"][0]:.80}" already has a score at this '
            f"checkpoint, on {earlier}. Remove one, or tell them apart with a column: run, learner, suite, "
            "view, or attempt to have them averaged."
        )
