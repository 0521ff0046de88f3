"""What was spent. Cached tokens are a part of the input, and are counted once."""

from typing import Any, NamedTuple

import polars as pl

from selfgym.analysis.results import Results, computed_once

KINDS = ("rollout", "update", "evaluation")
# A call's tokens are known only if both its input and its output were counted. SEAGym's records do not count
# calls, and may give all their tokens as one number.
_TOKENS = pl.coalesce(
    pl.col("input_tokens") + pl.col("output_tokens"),
    pl.when(pl.col("calls").is_null()).then(pl.coalesce("input_tokens", "output_tokens")),
)


def cost_totals(results: Results, by: tuple[str, ...] = ("suite", "learner", "kind")) -> pl.DataFrame:
    """Sums the costs of all runs, for each group of the columns in `by`. See `sum_costs` for the columns."""
    known_order = {"learner": results.learners["learner"].to_list(), "kind": list(KINDS)}
    order = []
    for column in by:
        names = known_order.get(column)
        if names:
            order.append(pl.col(column).replace_strict(names, range(len(names)), default=len(names)))
        else:
            order.append(pl.col(column))
    return sum_costs(results.costs, by).sort(order, maintain_order=True)


def sum_costs(costs: pl.DataFrame, by: tuple[str, ...] = ()) -> pl.DataFrame:
    """Sums rows of `Results.costs`, and adds two columns. Without `by`, there is one row or none.

    `tokens` is the input and output together. Like every token count, it is null if any call was uncounted.
    `partly_priced` says that the price leaves out calls whose price is unknown.
    """
    any_uncounted = (pl.col("tokens").is_null() & (pl.col("calls") > 0)).any()
    any_unpriced = (pl.col("price").is_null() & (pl.col("tokens").fill_null(pl.col("calls")) > 0)).any()

    def total(column: str) -> pl.Expr:
        return pl.when(pl.count(column) > 0).then(pl.sum(column))

    def token_total(column: str) -> pl.Expr:
        return pl.when(~any_uncounted).then(total(column))

    return (
        costs.with_columns(tokens=_TOKENS, everything=True)
        .group_by("everything", *by, maintain_order=True)
        .agg(
            total("calls"),
            total("tool_calls"),
            token_total("input_tokens"),
            token_total("cached_tokens"),
            token_total("output_tokens"),
            total("seconds"),
            total("price"),
            token_total("tokens"),
            partly_priced=any_unpriced & (pl.count("price") > 0),
        )
        .drop("everything")
    )


class Spending(NamedTuple):
    """Rows of `sum_costs` over all learners and runs. One is None if nothing of its kind is recorded."""

    total: dict[str, Any] | None
    learning: dict[str, Any] | None
    measuring: dict[str, Any] | None


def spending_of(*conditions: Results) -> Spending:
    costs = pl.concat([results.costs for results in conditions])
    by_use = sum_costs(costs.with_columns(is_measuring=pl.col("kind") == "evaluation"), ("is_measuring",))
    parts = {row["is_measuring"]: row for row in by_use.to_dicts()}
    return Spending(next(iter(sum_costs(costs).to_dicts()), None), parts.get(False), parts.get(True))


def spending_row(results: Results) -> dict[str, Any]:
    """A row of `stats --spending --json`. None means unknown."""
    total, learning, measuring = spending_of(results)
    counts = ("calls", "input_tokens", "cached_tokens", "output_tokens", "tokens")
    row = {name: total and total[name] for name in counts}
    row |= {"usd": total and total["price"], "partly_priced": bool(total and total["partly_priced"])}
    for use, part in (("learning", learning), ("measuring", measuring)):
        if total and not (part and part["calls"] != 0):
            part = {"tokens": 0, "price": 0.0}
        row |= {f"{use}_tokens": part and part["tokens"], f"{use}_usd": part and part["price"]}
    return row | {"condition": results.condition}


def spent_on_learning(results: Results) -> pl.DataFrame:
    """The rows of `Results.costs` for rollouts and updates.

    If one snapshot plays several suites, each of them is charged the whole cost of learning it.
    """
    costs = results.costs.filter(pl.col("kind") != "evaluation")
    is_shared = pl.col("learner").is_in(list(results.shared_chains))
    suites = results.planned.select("suite", "learner").unique(maintain_order=True)
    shared = costs.filter(is_shared).drop("suite").join(suites, on="learner", maintain_order="left_right")
    return pl.concat([costs.filter(~is_shared), shared.select(costs.columns)])


def learning_costs(results: Results) -> pl.DataFrame:
    """For each suite, learner and checkpoint, the mean `tokens` that a run spent there on learning.

    That spending led to the snapshots after the checkpoint, so only the runs that have got past it count.
    It is null if any call was uncounted.
    """
    place = ["suite", "learner", "checkpoint"]
    spent = spent_on_learning(results)
    furthest = results.episodes.group_by("suite", "learner", "run").agg(furthest=pl.max("checkpoint"))
    runs = (
        spent.select(place)
        .unique()
        .join(furthest, on=["suite", "learner"])
        .filter(pl.col("checkpoint") < pl.col("furthest"))
        .with_columns(runs=pl.len().over(place))
    )
    tokens = pl.col("tokens")
    return (
        spent.with_columns(tokens=_TOKENS)
        .filter(tokens.is_not_null() | (pl.col("calls") > 0))
        .join(runs, on=[*place, "run"], maintain_order="left")
        .group_by(place)
        .agg(tokens=pl.when(tokens.null_count() == 0).then((tokens / pl.col("runs")).sum()))
        .sort(place)
    )


class LearningCost(NamedTuple):
    """What one run spent on train episodes and updates. None is unknown."""

    tokens: float | None
    usd: float | None
    update_seconds: float


@computed_once
def cost_of_a_run(results: Results) -> dict[tuple[str, str], LearningCost]:
    """For each suite and learner, the mean over the runs that have finished learning."""
    chain = ["suite", "learner"]
    runs = results.episodes.select(*chain, "run", "checkpoint").unique()
    if results.planned.height:
        ends = results.planned.group_by(chain).agg(pl.max("checkpoint"))
        runs = runs.join(ends, on=[*chain, "checkpoint"])
    runs = runs.select(*chain, "run").unique()
    spent = spent_on_learning(results).join(runs, on=[*chain, "run"], maintain_order="left")
    spent = spent.with_columns(seconds=pl.when(kind="update").then("seconds").otherwise(0.0))
    totals = sum_costs(spent, ("suite", "learner")).join(runs.group_by(chain).len(), on=chain)
    usd = pl.when(~pl.col("partly_priced")).then("price")
    # A learner that makes no call at all has spent nothing, whatever the model reports.
    tokens = pl.when(pl.col("calls") == 0).then(0).otherwise("tokens")
    means = totals.select(*chain, *((each / pl.col("len")) for each in (tokens, usd, pl.col("seconds"))))
    return {
        (suite, learner): LearningCost(tokens, usd, seconds or 0.0)
        for suite, learner, tokens, usd, seconds in means.iter_rows()
    }
