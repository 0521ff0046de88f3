"""What was spent. Cached tokens are a part of the input, and are counted once."""

import polars as pl

from selfgym.analysis.results import Results

KINDS = ("rollout", "update", "evaluation")
_AMOUNTS = ("calls", "tool_calls", "input_tokens", "cached_tokens", "output_tokens", "seconds", "price")
_TOKENS = pl.coalesce(pl.col("input_tokens") + pl.col("output_tokens"), "input_tokens", "output_tokens")


def cost_totals(results: Results, by: tuple[str, ...] = ("suite", "learner", "kind")) -> pl.DataFrame:
    """The sums over all runs, and tokens (input and output). Tokens are null if any call was uncounted.

    `partly_priced` says that the price leaves out tokens whose price is unknown.
    """
    uncounted = (pl.col("tokens").is_null() & (pl.col("calls") > 0)).any()
    sums = [
        pl.when(pl.count(name) > 0, ~uncounted | (not name.endswith("tokens"))).then(pl.sum(name))
        for name in (*_AMOUNTS, "tokens")
    ]
    unpriced = (pl.col("price").is_null() & (pl.col("tokens").fill_null(pl.col("calls")) > 0)).any()
    ranks = {
        "learner": results.learners["learner"].to_list(),
        "kind": list(KINDS),
    }
    order = [
        pl.col(name).replace_strict(ranks[name], range(len(ranks[name])), default=len(ranks[name]))
        if ranks.get(name)
        else pl.col(name)
        for name in by
    ]
    return (
        results.costs.with_columns(tokens=_TOKENS)
        .group_by(by, maintain_order=True)
        .agg(*sums, partly_priced=unpriced & (pl.count("price") > 0))
        .sort(order, maintain_order=True)
    )


def learning_costs(results: Results) -> pl.DataFrame:
    """suite, learner, checkpoint, tokens and price: the mean per run of rollouts and updates made there.

    They lead to the snapshots after that checkpoint. A chain over several suites is shared evenly.
    """
    suites = set(results.episodes["suite"].unique())
    parts = {name: [name] if name in suites else name.split("+") for name in results.costs["suite"].unique()}
    sharing = pl.DataFrame(
        [(name, part, len(split)) for name, split in parts.items() for part in split],
        {"suite": pl.String, "part": pl.String, "share": pl.Int64},
        orient="row",
    )
    runs = results.episodes.group_by("suite", "learner").agg(runs=pl.n_unique("run"))
    return (
        results.costs.filter(pl.col("kind") != "evaluation")
        .join(sharing, on="suite")
        .with_columns(suite="part", tokens=_TOKENS)
        .join(runs, on=["suite", "learner"])
        .with_columns(pl.col("tokens", "price") / pl.col("share") / pl.col("runs"))
        .group_by("suite", "learner", "checkpoint")
        .agg(pl.when(pl.count(name) > 0).then(pl.sum(name)) for name in ("tokens", "price"))
        .sort("suite", "learner", "checkpoint")
    )
