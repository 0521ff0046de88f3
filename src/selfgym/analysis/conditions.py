"""Works with several conditions at once: choosing some, telling them apart, and pooling them."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import polars as pl

from selfgym.analysis.formats import UNKNOWN
from selfgym.analysis.frames import IN_MEMORY
from selfgym.analysis.results import Results
from selfgym.analysis.series import scheduled_evaluations
from selfgym.core.errors import InputError

_LONGEST_SETTING = 60


def positions_of(conditions: Sequence[Results], names: Sequence[str]) -> list[int]:
    """Where the named conditions are in the list, in the order of the names. No names stand for all."""
    if not names:
        return list(range(len(conditions)))
    if len(conditions) == 1:
        raise InputError(f"{conditions[0].path} holds only one condition. Leave --condition out.")
    known = [results.condition or "" for results in conditions]
    for name in names:
        if name not in known:
            raise InputError(f'There is no condition "{name}". Choose from: {"; ".join(known):.2000}.')
    return [known.index(name) for name in dict.fromkeys(names)]


def naming_columns(conditions: Sequence[Results]) -> tuple[list[str], list[list[str]]]:
    """Returns the headings of the columns that tell the conditions apart in a table, and each one's cells.

    The columns are the model and the swept settings, as far as those differ. If that leaves two conditions
    looking alike, as separate folders may, their names come first. A lone condition needs no column.
    """
    candidates = {"model": [results.model_label or UNKNOWN for results in conditions]}
    for key in dict.fromkeys(key for results in conditions for key in results.settings):
        candidates[key] = [_setting_text(results.settings.get(key, UNKNOWN)) for results in conditions]
    columns = {heading: cells for heading, cells in candidates.items() if len(set(cells)) > 1}
    distinct_rows = set(zip(*columns.values(), strict=True))
    if len(distinct_rows) < len(conditions) and conditions[0].condition is not None:
        columns = {"condition": [results.condition or "" for results in conditions], **columns}
    rows = [[cells[position] for cells in columns.values()] for position in range(len(conditions))]
    return list(columns), rows


def _setting_text(value: Any) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text[:_LONGEST_SETTING]


def pooled(conditions: Sequence[Results]) -> Results:
    """Joins the episodes and steps of the conditions, for figures that S³Gym takes over all its models.

    Each condition's learners are renamed, so that its chains stay apart from those of the others.
    """
    if len(conditions) == 1:
        return conditions[0]
    episodes, steps, planned = [], [], []
    for position, results in enumerate(conditions):
        unique_id = (pl.col("id") * len(conditions) + position).alias("id")
        unique_learner = (pl.lit(f"{position}/") + pl.col("learner")).alias("learner")
        episodes.append(results.episodes.with_columns(unique_id, unique_learner))
        steps.append(results.steps.with_columns(unique_id))
        planned.append(results.planned.with_columns(unique_learner))
    return Results(pl.concat(episodes), steps=pl.concat(steps), planned=pl.concat(planned))


def unlike_suites(conditions: Sequence[Results]) -> Iterator[str]:
    """Names the suites on which two conditions have no task in common, or different versions of a task."""
    if len(conditions) == 1:
        return
    tasks_by_suite: dict[str, list[pl.DataFrame]] = {}
    for results in conditions:
        tasks = scheduled_evaluations(results).select("suite", "task", "version").drop_nulls().unique()
        for (suite,), own in tasks.collect(engine=IN_MEMORY).partition_by("suite", as_dict=True).items():
            tasks_by_suite.setdefault(suite, []).append(own)
    for suite, (first, *others) in sorted(tasks_by_suite.items()):
        for other in others:
            common = first.join(other, on="task")
            if not common.height or (common["version"] != common["version_right"]).any():
                yield suite
                break
