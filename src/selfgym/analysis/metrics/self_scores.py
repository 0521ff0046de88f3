"""How well the agent judged its own train steps, how widely it explored, and whether either paid off."""

import polars as pl

from selfgym.analysis.frames import IN_MEMORY
from selfgym.analysis.metrics.auc import run_metrics
from selfgym.analysis.metrics.curves import run_curves
from selfgym.analysis.results import IS_SCHEDULED, Results
from selfgym.analysis.series import CHAIN

# A block is the training between two evaluated checkpoints. It is named by the one at which it starts.
BLOCK = [*CHAIN, "block"]

_SELF_SCORE = pl.col("self_score")
_REWARD = pl.col("reward")
# This is null where either is null, so that means are taken over the steps that have both.
_AGREES = (_SELF_SCORE > 0) == (_REWARD > 0)


def train_steps(results: Results) -> pl.LazyFrame:
    """The train steps in the order of learning, each with its chain, checkpoint, block and scaled_error."""
    evaluated = pl.col("view").is_in(["test", "val"])
    starts = pl.concat(
        [
            results.planned.lazy().filter(evaluated).select(*CHAIN, block="checkpoint"),
            results.episodes.lazy().filter(evaluated, IS_SCHEDULED).select(*CHAIN, block="checkpoint"),
        ]
    )
    return _steps_in_blocks(results, starts)


def _steps_in_blocks(results: Results, starts: pl.LazyFrame) -> pl.LazyFrame:
    train = results.episodes.lazy().filter(pl.col("view") == "train", IS_SCHEDULED)
    episodes = (
        train.select("id", *CHAIN, "checkpoint")
        .sort("checkpoint", "id")
        .join_asof(
            starts.unique().sort("block"),
            left_on="checkpoint",
            right_on="block",
            by=CHAIN,
            check_sortedness=False,
        )
        .with_columns(pl.col("block").fill_null(0))
    )
    return (
        episodes.join(results.steps.lazy(), on="id", maintain_order="left_right")
        .with_columns(pl.when(column.is_finite()).then(column) for column in (_SELF_SCORE, _REWARD))
        .with_columns(scaled_error=(_min_max(_SELF_SCORE) - _min_max(_REWARD)).abs())
    )


def _min_max(column: pl.Expr) -> pl.Expr:
    """Scales a column to 0 … 1 within each suite.

    The result is null if all values are equal. Scaling them to 0 would make an agent that always predicts a
    reward look like one that never does.
    """
    seen = pl.when(_AGREES.is_not_null()).then(column)
    low, high = seen.min().over("suite"), seen.max().over("suite")
    return (seen - low) / pl.when(high > low).then(high - low)


def judgment(results: Results, by: tuple[str, ...] = ("suite", "learner")) -> pl.DataFrame:
    """Measures how well self-scores matched rewards. docs/metrics.md defines the figures.

    `by` may hold suite, learner, run and block. `judged` counts the steps that have both scores, and
    `zero_agreement` is the agreement that always saying 0 would get.
    """
    judged = _AGREES.is_not_null()
    claimed = (_SELF_SCORE > 0).filter(judged).mean()
    earned = (_REWARD > 0).filter(judged).mean()
    chance = claimed * earned + (1 - claimed) * (1 - earned)
    return (
        train_steps(results)
        .group_by(by)
        .agg(
            steps=pl.len(),
            judged=judged.sum(),
            unscored=_SELF_SCORE.is_null().mean(),
            agreement=_AGREES.mean(),
            zero_agreement=1 - earned,
            kappa=pl.when(chance < 1).then((_AGREES.mean() - chance) / (1 - chance)),
            overconfidence=((_SELF_SCORE > 0) & (_REWARD <= 0)).filter(judged).mean(),
            underconfidence=((_SELF_SCORE <= 0) & (_REWARD > 0)).filter(judged).mean(),
            nmae=pl.mean("scaled_error"),
            mae=(_SELF_SCORE - _REWARD).abs().mean(),
        )
        .sort(by)
        .collect(engine=IN_MEMORY)
    )


def judged_blocks(results: Results) -> pl.DataFrame:
    """Gives each run and block its agreement and nmae, and the `change` on `test` that followed.

    The change is divided by the range of the suite's scores, so that games can be pooled.
    """
    score = pl.col("score")
    span = (score.max() - score.min()).over("suite")
    changes = (
        run_curves(results)
        .filter(pl.col("view") == "test")
        .select(
            *CHAIN,
            block="checkpoint",
            change=(score.shift(-1).over(CHAIN) - score) / pl.when(span > 0).then(span).otherwise(1),
        )
    )
    return (
        _steps_in_blocks(results, changes.lazy().select(BLOCK))
        .group_by(BLOCK)
        .agg(agreement=_AGREES.mean(), nmae=pl.mean("scaled_error"))
        .join(changes.lazy(), on=BLOCK)
        .drop_nulls(["agreement", "change"])
        .sort(BLOCK)
        .collect(engine=IN_MEMORY)
    )


def coupling(results: Results) -> pl.DataFrame:
    """Measures whether good judgment comes before a gain, for all suites together and then for each.

    The row for all suites has a null name. Over blocks, rho_agreement and rho_error correlate the agreement
    and −NMAE with the next change, and the two gaps compare the top and bottom thirds. Over runs, pearson and
    spearman correlate the agreement with NABA.
    """
    agreement, change = pl.col("agreement"), pl.col("change")
    accuracy = -pl.col("nmae").drop_nulls()
    change_with_accuracy = change.filter(pl.col("nmae").is_not_null())
    areas = run_metrics(results).filter(pl.col("view") == "test")
    runs = judgment(results, tuple(CHAIN)).join(areas, on=CHAIN).drop_nulls(["agreement", "naba"])
    over_runs = _by_suite_and_overall(runs).agg(
        runs=pl.len(),
        pearson=_correlation(agreement, pl.col("naba")),
        spearman=_correlation(agreement.rank(), pl.col("naba").round(9).rank()),
    )
    over_blocks = _by_suite_and_overall(judged_blocks(results)).agg(
        blocks=pl.len(),
        rho_agreement=_correlation(agreement, change),
        rho_error=_correlation(accuracy, change_with_accuracy),
        gap_agreement=_gap(agreement, change),
        gap_error=_gap(accuracy, change_with_accuracy),
    )
    return over_blocks.join(over_runs, on="suite", how="left", nulls_equal=True).sort("suite")


def _by_suite_and_overall(frame: pl.DataFrame) -> pl.dataframe.group_by.GroupBy:
    return pl.concat([frame.with_columns(suite=pl.lit(None, pl.String)), frame]).group_by("suite")


def _correlation(one: pl.Expr, other: pl.Expr) -> pl.Expr:
    varied = (one.len() > 2) & (one.std() > 1e-12) & (other.std() > 1e-12)
    return pl.when(varied).then(pl.corr(one, other))


def _gap(quality: pl.Expr, change: pl.Expr) -> pl.Expr:
    """The mean change after the third of blocks that were judged best, minus that after the worst third.

    A block that ties with the last member of a third joins it, so that the order of rows does not matter.
    """
    third = (quality.len() // 3).clip(1)
    low = quality.sort().get(third - 1, null_on_oob=True)
    high = quality.sort(descending=True).get(third - 1, null_on_oob=True)
    gap = change.filter(quality >= high).mean() - change.filter(quality <= low).mean()
    return pl.when((quality.len() > 2) & (high > low)).then(gap)


def exploration(results: Results) -> pl.DataFrame:
    """Counts the distinct states and actions of each run and block, and its mistakes.

    `new_states` were first reached in this block, and `invalid` is a share of the steps. A mistake is an
    action that was invalid or had a negative reward. It is repeated if the run made it before in that state.
    """
    mistake = (~pl.col("valid") | (_REWARD < 0)).fill_null(False)
    return (
        train_steps(results)
        .with_columns(mistake=mistake)
        .with_columns(
            new=pl.struct(*CHAIN, "state").hash().is_first_distinct(),
            again=~pl.struct(*CHAIN, "state", "action", "mistake").hash().is_first_distinct(),
        )
        .group_by(BLOCK)
        .agg(
            steps=pl.len(),
            states=pl.n_unique("state"),
            new_states=pl.sum("new"),
            actions=pl.col("action").filter("valid").n_unique(),
            invalid=(~pl.col("valid")).mean(),
            mistakes=pl.sum("mistake"),
            repeated_mistakes=(pl.col("mistake") & pl.col("again")).sum(),
        )
        .sort(BLOCK)
        .collect(engine=IN_MEMORY)
    )
