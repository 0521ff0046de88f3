"""What `selfgym plan` prints, as text or as JSON."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from selfgym.analysis.formats import amount, dollars, short
from selfgym.cli.layout import aligned, wrapped
from selfgym.core.text import counted
from selfgym.estimate.cost import Amount
from selfgym.estimate.deciding import DecidingForecast
from selfgym.estimate.detectable_gain import DetectableGain
from selfgym.estimate.forecast import Forecast
from selfgym.experiment.plan import Plan
from selfgym.models.address import describe_address


def as_json(forecast: Forecast) -> dict[str, Any]:
    parts = []
    detectable = []
    deciding = []
    for each in forecast.conditions:
        condition = each.plan.loaded.condition.name if len(forecast.conditions) > 1 else None
        for (learner, kind), part in each.estimate.parts.items():
            parts.append({"learner": learner, "kind": kind, **vars(part), "condition": condition})
        for gain in each.gains:
            detectable.append({**gain._asdict(), "condition": condition})
        if each.deciding:
            deciding.append({**_deciding_as_json(each.deciding), "condition": condition})
    return {
        **vars(forecast.total),
        "parts": parts,
        "detectable": detectable,
        "decide": deciding,
        "notes": forecast.notes,
        "addresses": _addresses([each.plan for each in forecast.conditions]),
    }


def _deciding_as_json(forecast: DecidingForecast) -> dict[str, Any]:
    return {
        "costs": [asdict(outlook) for outlook in forecast.outlooks],
        "at_caps": asdict(forecast.at_caps),
        "cap_key": forecast.cap_key,
        "advised_cap": forecast.advised_cap,
    }


def as_blocks(forecast: Forecast) -> list[str]:
    is_sweep = len(forecast.conditions) > 1
    blocks = []
    for each in forecast.conditions:
        if is_sweep:
            blocks.append(wrapped(f"Condition: {each.plan.loaded.condition.name}"))
        parts = [(f"{learner}, {kind}", part) for (learner, kind), part in each.estimate.parts.items()]
        blocks += [_overview(each.plan), _cost_table(parts, each.estimate.total)]
        blocks.append(_deciding_table(each.deciding) if each.deciding else _gains(each.gains))
    if is_sweep:
        totals = [(each.plan.loaded.condition.name, each.estimate.total) for each in forecast.conditions]
        blocks += [f"All {len(totals)} conditions", _cost_table(totals, forecast.total)]
        blocks.append(_deciding_total([each.deciding for each in forecast.conditions if each.deciding]))
    blocks.append("\n".join(wrapped(note, "- ", "  ") for note in forecast.notes))
    return blocks


def _overview(plan: Plan) -> str:
    experiment = plan.experiment
    learners = ", ".join(learner.label for learner in plan.learners)
    suites = ", ".join(plan.suites)
    lines = [f"{counted(experiment.runs, 'run')} of {learners} on {suites}, with {experiment.model.name}."]
    for address in _addresses([plan]):
        lines.append(f"Calls to {address['model']} go to {address['address']}.")
    for suite in plan.suites.values():
        if overview := suite.traits.overview:
            lines.append(overview)
    stages = list(next(iter(plan.curriculum.chains(0, plan.learners[0]))).stages())
    batch_size = max(stage.batch_size for stage in stages)
    if batch_size:
        lines.append(f"Each learns from {counted(stages[-1].updates, 'batch', 'batches')} of {batch_size}.")
    else:
        lines.append("Nothing is learned.")
    lines += [
        f'{label} is the same as in "{name}", and is counted there.' for label, name in plan.lenders.items()
    ]
    shared = ", and counts only once those that learners share" if plan.deciding else ""
    scheduled = counted(plan.episodes, "episode")
    lines.append(f"{scheduled} are scheduled. The table adds gates and other extras{shared}.")
    return "\n".join(map(wrapped, lines))


def _addresses(plans: Sequence[Plan]) -> list[dict[str, str]]:
    """Where the key and the prompts of each model will be sent."""
    addresses = []
    for config in (config for plan in plans for config in plan.experiment.models):
        address = describe_address(config)
        if address and {"model": config.name, "address": address} not in addresses:
            addresses.append({"model": config.name, "address": address})
    return addresses


def _cost_table(parts: Sequence[tuple[str, Amount]], total: Amount) -> str:
    rows = [["", "episodes", "calls", "input", "output", "price", "if cached"]]
    for name, part in [*parts, ("in all", total)]:
        counts = (part.episodes, part.calls, part.input_tokens, part.output_tokens)
        rows.append([name, *map(amount, counts), dollars(part.usd), dollars(part.usd_cached)])
    return "\n".join(aligned(rows, "lrrrrrr"))


def _deciding_table(forecast: DecidingForecast) -> str:
    def cells(cost: Amount) -> list[str]:
        return [amount(cost.episodes), amount(cost.input_tokens + cost.output_tokens), dollars(cost.usd)]

    rows = [["true gain", "", "episodes", "tokens", "price", "left open"]]
    for outlook, name in zip(forecast.outlooks, ("0", "worth", "2 × worth"), strict=True):
        rows.append([name, "expected", *cells(outlook.expected), f"{outlook.open_share:.0%}"])
        rows.append(["", "largest", *cells(outlook.largest), ""])
    rows.append(["any", "at the cap", *cells(forecast.at_caps), ""])
    title = "That is only the start. With what [decide] adds, the whole experiment costs this."
    ending = "One experiment in a hundred costs more than the largest."
    if forecast.advised_cap:
        ending += f" The advised decide.{forecast.cap_key} is {forecast.advised_cap:,}."
    return "\n".join([wrapped(title), *aligned(rows, "llrrrr"), wrapped(ending)])


def _deciding_total(forecasts: Sequence[DecidingForecast]) -> str:
    """What all the conditions of a sweep cost together, at each of the true gains in their tables."""
    if not forecasts:
        return ""
    tokens = [
        sum(outlook.expected.input_tokens + outlook.expected.output_tokens for outlook in outlooks)
        for outlooks in zip(*(forecast.outlooks for forecast in forecasts), strict=True)
    ]
    at_caps = sum(forecast.at_caps.input_tokens + forecast.at_caps.output_tokens for forecast in forecasts)
    return wrapped(
        f"That is only the start. With what [decide] adds, expect {amount(min(tokens))} to "
        f"{amount(max(tokens))} tokens in all, and {amount(at_caps)} at the caps."
    )


def _gains(gains: Sequence[DetectableGain]) -> str:
    """Suites with the same figure share a line."""
    if not gains:
        return ""
    names_by_text: dict[str, list[str]] = {}
    for suite, view, tasks, gain, unit in gains:
        size = "none. Add runs or held-out episodes" if gain is None else f"{short(gain)} {unit}"
        name = suite if view == "test" else f"{suite} {view}"
        names_by_text.setdefault(f"({counted(tasks, 'episode')} a run): {size}", []).append(name)
    lines = [wrapped(f"{', '.join(names)} {text}", "  ", "    ") for text, names in names_by_text.items()]
    return "\n".join(["The smallest gain that gets a verdict four times in five", *lines])
