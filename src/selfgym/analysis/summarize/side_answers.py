"""Verdicts on the snapshots alone, on tokens, on steps and on train episodes. Each is its own family."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from selfgym.analysis.results import IS_SCHEDULED, Results
from selfgym.analysis.series import Series
from selfgym.stats.intervals import Estimate
from selfgym.stats.paired import contrast_of
from selfgym.stats.verdicts import HEADLINE_VIEWS, Evidence, decide_views, weigh

Figures = dict[str, Any]  # Fields of a `Summary`, by name.


@dataclass(frozen=True)
class Subject:
    """A series that gets these answers."""

    results: Results
    series: Series
    looks: int


def side_answers(subjects: Sequence[Subject]) -> list[Figures]:
    """Returns the figures of each subject. Views other than `test` and `ood` get none."""
    figures: list[Figures] = [{} for _ in subjects]

    def add(
        name: str, mean_name: str | None, weigh_one: Callable[[Subject], Evidence | None], up: str
    ) -> None:
        found = {}
        for index, subject in enumerate(subjects):
            evidence = weigh_one(subject) if subject.series.view in HEADLINE_VIEWS else None
            if evidence is not None and evidence.estimate.mean is not None:
                found[index] = evidence
        in_family = [
            subjects[index].series.learner not in subjects[index].results.controls for index in found
        ]
        decisions = decide_views(list(found.values()), in_family, [subjects[index].looks for index in found])
        down = "harmed" if up == "improved" else "improved"
        for (index, evidence), decision in zip(found.items(), decisions, strict=True):
            estimate = evidence.estimate
            figures[index] |= {f"{name}_low": estimate.low, f"{name}_high": estimate.high}
            figures[index][f"{name}_verdict"] = decision.label(up, down)
            if mean_name:
                figures[index][mean_name] = estimate.mean

    add("snapshots", None, _with_snapshots_fixed, up="improved")
    add("tokens", "tokens_change", lambda subject: _change_in(subject, "tokens"), up="harmed")
    add("steps", "steps_change", lambda subject: _change_in(subject, "steps"), up="harmed")
    add("online", "online_gain", _online_gain, up="improved")
    return figures


def _with_snapshots_fixed(subject: Subject) -> Evidence:
    """Treats the runs as one, so that the interval is over tasks and speaks only for these snapshots."""
    pooled = replace(subject.series.gain, run=np.zeros_like(subject.series.gain.run))
    if not pooled.paired:
        return Evidence(Estimate())
    return weigh(pooled, *subject.series.score_range)


def _change_in(subject: Subject, column: str) -> Evidence | None:
    """The last checkpoint minus the first, over the episodes that have a score."""
    if not subject.series.episodes[column].sum():
        return None
    series = subject.series.measuring(column)
    return weigh(series.gain, *series.score_range)


def _online_gain(subject: Subject) -> Evidence | None:
    """The learner's train episodes minus those of `frozen`, where both played a task in the same run."""
    results, series = subject.results, subject.series
    frozen = results.labels_of("frozen")
    if not frozen or series.learner in frozen or series.view != "test":
        return None
    own, baseline = (
        results.holding(label).episodes.filter(IS_SCHEDULED, view="train", suite=series.suite, learner=label)
        for label in (series.learner, frozen[0])
    )
    both = ["run", "task"]
    contrast = contrast_of(
        baseline.join(own, on=both, how="semi"),
        own.join(baseline, on=both, how="semi"),
        paired=True,
        clusters=series.clusters,
    )
    return weigh(contrast) if contrast.run.size else None
