"""Chooses the two sides of each comparison, and the checkpoints and tasks on which they are compared."""

from collections.abc import Sequence
from dataclasses import dataclass

import polars as pl

from selfgym.analysis.metrics.costs import learning_costs
from selfgym.analysis.results import Results
from selfgym.analysis.series import Series, SeriesKey, all_series
from selfgym.core.errors import InputError, suggestion

CELL = ["run", "task"]


class NoCommonCheckpoint(Exception):
    """The two sides have no checkpoints at which they can be compared fairly. The message says why."""


@dataclass(frozen=True)
class Side:
    series: Series
    condition: str | None
    played_in: str | None  # It is another condition if the learner is borrowed.
    costs: pl.DataFrame  # Its rows of `learning_costs`.

    def tokens(self, checkpoint: float) -> float | None:
        """The tokens that an average run spent on learning the snapshot at this checkpoint."""
        if not self.costs.height or self.costs["tokens"].has_nulls():
            return None
        return float(self.costs.filter(pl.col("checkpoint") < checkpoint)["tokens"].sum())

    @property
    def unfinished(self) -> bool:
        return self.series.episodes.height < self.series.planned["episodes"].sum()

    @property
    def only_evaluated(self) -> bool:
        return len(self.series.checkpoints) == 1

    def episodes_on(self, cells: pl.DataFrame, checkpoint: float) -> pl.DataFrame:
        """The episodes of a checkpoint that belong to these runs and tasks."""
        return self.series.at(checkpoint).join(cells, on=CELL, how="semi")

    def cells(self, checkpoint: float) -> pl.DataFrame:
        """The runs and tasks of a checkpoint. Inner ones may have fewer than the first and last."""
        checkpoints, episodes = self.series.checkpoints, self.series.episodes
        if checkpoint in checkpoints[1:-1]:
            episodes = episodes.filter(pl.col("checkpoint").is_in(checkpoints[1:-1]))
        return episodes.select(CELL).drop_nulls().unique()


def pair_conditions(conditions: Sequence[Results], within_each: bool) -> list[tuple[Results, Results]]:
    """Pairs the first condition with each other one, or each with itself to compare its learners."""
    first, *others = conditions
    if within_each or not others:
        return [(results, results) for results in conditions]
    return [(first, other) for other in others]


def pair_sides(a: Results, b: Results, learners: tuple[str, ...] = ()) -> list[tuple[Side, Side]]:
    """Gives a pair for each suite and view that both have. If a is b, two of its learners are paired."""
    if len(learners) > 2:
        raise InputError("Name at most two learners.")
    sides_a, sides_b = _sides(a), _sides(b)
    if learners:
        _require_learner(learners[0], sides_a, a)
        _require_learner(learners[-1], sides_b, b)
    if a is b:
        partners = _two_learners(learners, _learners_of(sides_a), a.controls)
    else:
        partners = _learners_across(learners, _learners_of(sides_a), _learners_of(sides_b))

    pairs = []
    for (suite, learner, view), side in sides_a.items():
        if learner in partners and (suite, partners[learner], view) in sides_b:
            pairs.append((side, sides_b[suite, partners[learner], view]))
    if not pairs:
        raise InputError(
            f"The two share no suite and view. {a.condition or 'One'} has {_suites_and_views(sides_a):.300}, "
            f"and {b.condition or 'the other'} has {_suites_and_views(sides_b):.300}."
        )
    return pairs


def _sides(results: Results) -> dict[SeriesKey, Side]:
    sides = {}
    for holder in {each.condition: each for each in (results, *results.lenders.values())}.values():
        costs = learning_costs(holder)
        for series in all_series(holder):
            if results.holding(series.learner).condition == holder.condition:
                own_costs = costs.filter(suite=series.suite, learner=series.learner)
                sides[series.key] = Side(series, results.condition, holder.condition, own_costs)
    if results.lenders:
        sides = dict(sorted(sides.items(), key=lambda entry: results.order.index(entry[1].series.learner)))
    return sides


def _learners_of(sides: dict[SeriesKey, Side]) -> list[str]:
    return list(dict.fromkeys(learner for _, learner, _ in sides))


def _suites_and_views(sides: dict[SeriesKey, Side]) -> str:
    return "; ".join(dict.fromkeys(f"{suite}, {view}" for suite, _, view in sides)) or "none"


def _require_learner(name: str, sides: dict[SeriesKey, Side], results: Results) -> None:
    known = _learners_of(sides)
    if name not in known:
        place = results.condition or "these results"
        raise InputError(f'There is no learner "{name}" in {place}. {suggestion(name, known)}')


def _two_learners(asked: tuple[str, ...], known: list[str], controls: list[str]) -> dict[str, str]:
    """Maps side A's learner to side B's. They need no naming if there are just two, controls aside."""
    if asked:
        chosen = list(asked)
    elif len(known) == 2:
        chosen = known
    else:
        chosen = [name for name in known if name not in controls]
    if len(set(chosen)) != 2:
        raise InputError(f"Name a second folder, or two learners with --learner, from: {', '.join(known)}.")
    return {chosen[0]: chosen[1]}


def _learners_across(asked: tuple[str, ...], known_a: list[str], known_b: list[str]) -> dict[str, str]:
    """Maps each learner of side A to its partner on side B, which by default has the same name."""
    if asked:
        return {asked[0]: asked[-1]}
    if len(known_a) == len(known_b) == 1:
        return {known_a[0]: known_b[0]}
    partners = {name: name for name in known_a if name in known_b}
    if not partners:
        raise InputError("The two have no learner in common. Name one of each, giving --learner twice.")
    return partners


def equal_experience(a: Side, b: Side) -> tuple[float, float]:
    """The last checkpoint that both sides have, once for each."""
    common = set(a.series.checkpoints[1:]) & set(b.series.checkpoints[1:])
    if not common:
        raise NoCommonCheckpoint("They have no checkpoint in common after the first.")
    return max(common), max(common)


def equal_tokens(a: Side, b: Side) -> tuple[float, float]:
    """The cheaper side's last checkpoint, and the other side's checkpoint that cost most nearly as much."""
    if a.unfinished or b.unfinished:
        raise NoCommonCheckpoint("What an unfinished run will spend is not known. Finish both first.")
    budget = min(side.tokens(side.series.checkpoints[-1]) or 0 for side in (a, b))
    if not budget:
        raise NoCommonCheckpoint("One of them spent no tokens on learning, or its server did not count them.")
    checkpoint_a, checkpoint_b = _nearest_in_tokens(a, budget), _nearest_in_tokens(b, budget)
    if checkpoint_a == a.series.checkpoints[0] or checkpoint_b == b.series.checkpoints[0]:
        raise NoCommonCheckpoint(
            "The more expensive one has no checkpoint that cost about as much as the cheaper one's last. "
            "Evaluate more often."
        )
    return checkpoint_a, checkpoint_b


def _nearest_in_tokens(side: Side, budget: float) -> float:
    """If several checkpoints are equally near, the latest is taken."""
    latest_first = reversed(side.series.checkpoints)
    return min(latest_first, key=lambda checkpoint: abs((side.tokens(checkpoint) or 0) - budget))
