"""Puts what was spent into words, and into a table of conditions."""

from collections.abc import Mapping, Sequence
from typing import Any

from selfgym.analysis.findings import Findings
from selfgym.analysis.formats import UNKNOWN, amount, dollars
from selfgym.analysis.metrics.costs import cost_of_a_run, spending_of
from selfgym.analysis.results import Results
from selfgym.analysis.series import SeriesKey
from selfgym.analysis.summary import Summary
from selfgym.report.text.markup import Sheet
from selfgym.stats.verdicts import HEADLINE_VIEWS


def tokens_and_price(total: Mapping[str, Any]) -> str:
    """Describes a row of `sum_costs`, as in "12.3k tokens, $0.40"."""
    if total["calls"] == 0:
        return "no calls"
    if total["tokens"] is None:
        return "tokens unknown"
    tokens = f"{amount(total['tokens'])} tokens"
    if not total["price"]:
        return tokens
    return f"{tokens}, {dollars(total['price'], total['partly_priced'])}"


def total_spending(*conditions: Results) -> str:
    """Describes all that the conditions spent together. It is empty if nothing is recorded."""
    total, learning, measuring = spending_of(*conditions)
    if total is None:
        return ""
    parts = [tokens_and_price(total)]
    if total["calls"]:
        parts.insert(0, f"{amount(total['calls'])} calls")
    if dollars(total["price"], total["partly_priced"]) == "unknown":
        parts.append("at an unknown price")
    if not (learning and measuring and total["tokens"]) or 0 in (learning["calls"], measuring["calls"]):
        return f"Spent in all: {', '.join(parts)}."
    return (
        f"Spent in all: {', '.join(parts)}. Of that, learning took {tokens_and_price(learning)}, over "
        f"all learners and runs. Measuring took {tokens_and_price(measuring)}."
    )


def spending_sheet(conditions: Sequence[Results]) -> Sheet:
    """A row for each condition, and one for the total. It has no rows if nothing is recorded."""
    rows = []
    if any(results.costs.height for results in conditions):
        rows = [[results.condition or "", *_cells([results])] for results in conditions]
        rows.append(["total", *_cells(conditions)])
    return Sheet(
        "Cost of each condition",
        ["condition", "calls", "input", "output", "price"],
        rows,
        name="cost-by-condition",
    )


def _cells(conditions: Sequence[Results]) -> list[str]:
    total = spending_of(*conditions).total
    if total is None:
        return [UNKNOWN] * 4
    counts = [amount(total[name]) for name in ("calls", "input_tokens", "output_tokens")]
    return [*counts, dollars(total["price"], total["partly_priced"])]


def learns_nothing(results: Results, learner: str) -> bool:
    """Such a control plays the train tasks only so that others can be compared with it."""
    return learner in (*results.labels_of("frozen"), *results.labels_of("vote"))


def learning_costs(found: Findings) -> dict[SeriesKey, str]:
    """Describes what one run spent on learning. Training weights also costs time."""
    results = found.results
    trainers = [*results.labels_of("sft"), *results.labels_of("grpo")]
    spent, costs = cost_of_a_run(results), {}
    for summary in found.summaries:
        if (own := spent.get((summary.suite, summary.learner))) and summary.view in HEADLINE_VIEWS:
            text = _tokens_and_dollars(own.tokens, own.usd)
            if summary.learner in trainers:
                text += f", {own.update_seconds:,.0f} s of training"
            if own.tokens and learns_nothing(results, summary.learner):
                text += ", unused"
            costs[summary.key] = text
    return costs


def episode_cost(summary: Summary) -> str:
    """Describes what a held-out episode takes at the end, and what it took at first."""
    if summary.last_tokens is None:
        return UNKNOWN
    first = _tokens_and_dollars(summary.first_tokens, summary.first_usd)
    last = _tokens_and_dollars(summary.last_tokens, summary.last_usd)
    return last if first == last else f"{last}\n(was {first.replace(' tokens', '')})"


def _tokens_and_dollars(tokens: float | None, usd: float | None) -> str:
    if tokens is None:
        return "tokens unknown"
    return f"{amount(tokens)} tokens" + (f", {dollars(usd)}" if usd else "")
