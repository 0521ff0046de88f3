"""The verdicts on stored snapshots: the tip test, the transfer matrix and later evaluations."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from selfgym.analysis.formats import checkpoint_name
from selfgym.analysis.frames import SUITE_AND_LEARNER, frame_of, interval_columns, interval_values
from selfgym.analysis.results import Results
from selfgym.stats.paired import contrast_of
from selfgym.stats.verdicts import Evidence, decide, weigh

_VERDICT_COLUMNS = {
    "runs": pl.Int64,
    "tasks": pl.Int64,
    "missing": pl.Int64,
    "p": pl.Float64,
    "p_adjusted": pl.Float64,
    "verdict": pl.String,
    "reason": pl.String,
    "family": pl.Int64,
    "condition": pl.String,
}


@dataclass(frozen=True)
class _PairedTest:
    columns: dict[str, Any]  # The part of its row that is known before the verdict.
    evidence: Evidence
    looks: int


def tip_effects(results: Results) -> pl.DataFrame:
    """Gives each tip of each tested snapshot its `effect`: the score with the tip minus the score without it.

    The verdict is helps, harms or inconclusive. The tips of one snapshot are corrected as one family.
    """
    keys = ("suite", "learner", "run", "checkpoint")
    played = results.episodes.filter(kind="tip").sort(*keys, "left_out")
    rows: list[dict[str, Any]] = []
    for key, episodes in played.partition_by(keys, as_dict=True).items():
        snapshot = dict(zip(keys, key, strict=True))
        by_left_out = episodes.partition_by("left_out", as_dict=True)
        with_every_tip = by_left_out.pop(("",), episodes.clear())
        tests = [
            _paired_test(results, "tip", {**snapshot, "tip": tip}, without_tip, with_every_tip)
            for (tip,), without_tip in by_left_out.items()
        ]
        rows.extend(_decided_rows(tests, "effect", ("helps", "harms")))
    names = {**SUITE_AND_LEARNER, "run": pl.Int32, "checkpoint": pl.Float64, "tip": pl.String}
    effects = frame_of(rows, {**names, **interval_columns("effect"), **_VERDICT_COLUMNS})
    return effects.join(results.tips, on=list(names), how="left", maintain_order="left")


def transfer_matrix(*conditions: Results) -> pl.DataFrame:
    """Gives the `gain` over the first snapshot for each learner, model, source and suite that was played.

    `model` is null for the condition's own. The cells of all conditions are corrected as one family.
    """
    tests = [
        test for results in conditions if "transfer" in results.kinds for test in _transfer_tests(results)
    ]
    names = dict.fromkeys(("learner", "model", "source", "suite"), pl.String)
    return frame_of(_decided_rows(tests), {**names, **interval_columns("gain"), **_VERDICT_COLUMNS})


def _transfer_tests(results: Results) -> Iterator[_PairedTest]:
    keys = ("learner", "source", "other_model", "suite")
    played = results.episodes.filter(kind="transfer").sort(keys)
    cells = played.partition_by(keys, as_dict=True)
    for (learner, source, model, suite), episodes in cells.items():
        if source == "":
            continue  # These episodes are the first snapshot's, and the baseline of the others.
        latest = episodes.filter(pl.col("checkpoint") == pl.max("checkpoint").over("run"))
        # All sources share a baseline, so a task that this one was not asked to play is not missing.
        baseline = baseline_of(cells.get((learner, "", model, suite), played.clear()), source)
        baseline = baseline.join(latest, on=["run", "task"], how="semi")
        names = {"learner": learner, "model": model, "source": source, "suite": suite}
        yield _paired_test(results, "transfer", names, baseline, latest)


def later_evaluations(*conditions: Results) -> pl.DataFrame:
    """Gives the `gain` over the first snapshot for each snapshot, suite, view and model of `snapshot eval`.

    `model` is null for the condition's own. All rows are corrected as one family, so that trying one snapshot
    after another does not make a false alarm more likely.
    """
    tests = [test for results in conditions if "eval" in results.kinds for test in _evaluation_tests(results)]
    columns = {
        **dict.fromkeys(("learner", "suite", "view", "model", "snapshot"), pl.String),
        "run": pl.Int32,
        **dict.fromkeys(("checkpoint", "first", "last"), pl.Float64),
        **interval_columns("gain"),
        **_VERDICT_COLUMNS,
    }
    return frame_of(_decided_rows(tests), columns)


def _evaluation_tests(results: Results) -> Iterator[_PairedTest]:
    keys = ("learner", "run", "suite", "view", "model")
    played = results.episodes.filter(kind="eval").rename({"other_model": "model"})
    for key, episodes in (
        played.sort(*keys, "checkpoint", "snapshot").partition_by(keys, as_dict=True).items()
    ):
        baseline = episodes.filter(update=0)
        evaluated = episodes.filter(pl.col("update") > 0)
        if not evaluated.height:
            evaluated = baseline.filter(
                pl.col("beside").is_null()
            )  # The user asked for the first snapshot itself.
        snapshots = evaluated.partition_by("checkpoint", "snapshot", as_dict=True)
        for (checkpoint, snapshot), after in snapshots.items():
            before = baseline_of(baseline, f"{checkpoint:.0f}.{snapshot}").join(after, on="task", how="semi")
            columns = dict(zip(keys, key, strict=True), checkpoint=checkpoint, snapshot=snapshot)
            _, _, means = contrast_of(before, after, paired=True, clusters=results.clusters).term_means
            if means.size:
                columns["first"], columns["last"] = means.mean(axis=1).tolist()
            yield _paired_test(results, "eval", columns, before, after)


def baseline_of(baselines: pl.DataFrame, name: str | pl.Expr) -> pl.DataFrame:
    """In each run, the episodes that were played beside this snapshot, or else those that serve all."""
    is_own = pl.col("beside").eq_missing(name)
    return baselines.filter(is_own | (pl.col("beside").is_null() & ~is_own.any().over("run")))


def evaluated_name(row: Mapping[str, Any]) -> str:
    """Names the snapshot and the tasks of a row of `later_evaluations`."""
    player = f", by {row['model']}" if row["model"] else ""
    snapshot = f"{row['learner']}, run {row['run']}, checkpoint {checkpoint_name(row['checkpoint'])}"
    return f"{snapshot}, on {row['suite']} {row['view']}{player}"


def _paired_test(
    results: Results, kind: str, names: dict[str, Any], before: pl.DataFrame, after: pl.DataFrame
) -> _PairedTest:
    contrast = contrast_of(before, after, paired=True, clusters=results.clusters).completed()
    columns = {**names, "missing": contrast.missing, "condition": results.condition}
    return _PairedTest(columns, weigh(contrast), results.later_looks.get(kind, 1))


def _decided_rows(
    tests: Sequence[_PairedTest], figure: str = "gain", labels: tuple[str, str] = ("improved", "harmed")
) -> Iterator[dict[str, Any]]:
    """Decides the tests as one family. A test that has no pair of scores yet is left out."""
    family = [test for test in tests if test.evidence.estimate.mean is not None]
    decisions = decide([test.evidence for test in family], [test.looks for test in family])
    for test, decision in zip(family, decisions, strict=True):
        estimate = test.evidence.estimate
        yield {
            **test.columns,
            **interval_values(figure, estimate),
            "runs": estimate.runs,
            "tasks": estimate.tasks,
            "p": estimate.p,
            "p_adjusted": decision.p_adjusted,
            "verdict": decision.label(*labels),
            "reason": decision.reason,
            "family": len(family),
        }
