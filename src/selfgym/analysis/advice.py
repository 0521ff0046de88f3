"""What would settle a verdict. The terminal, the JSON, the Markdown and the page all show these sentences."""

from collections.abc import Sequence

from selfgym.analysis.formats import number, some
from selfgym.analysis.sequential import SequentialTest
from selfgym.analysis.summary import Summary
from selfgym.core.comparison import TaskCheck
from selfgym.stats.power import MOST_RUNS


def power_advice(summary: Summary) -> str | None:
    """For a test of fixed size, how many runs the wanted gain would take."""
    if summary.wanted_gain is None:
        return None
    if summary.runs_needed is None:
        needed = f"more tasks, or over {MOST_RUNS:,} runs"
    elif summary.runs > 1:
        needed = f"about {summary.runs_needed} runs"
    else:
        needed = f"at least {summary.runs_needed} runs"  # One run does not show how much runs vary.
    return f"Detecting {number(summary.wanted_gain)} would take {needed}."


def sequential_advice(test: SequentialTest, is_running: bool) -> str | None:
    """It is None if the test has a verdict."""
    look, reason = test.look, test.reason
    if reason == "open":
        way = f"The test is still open, and {look.progress if look else 0:.0%} of the way."
        return way if is_running else f"{way} Run the same command to go on."
    if reason == "failing runs":
        return "The mean has moved, but too many of the runs have not moved with it."
    if reason == "not reached":
        return "No changed file reached the model in any episode, so the change was not tested."
    if reason == "all wrong":
        return (
            "Both sides always scored 0, so nothing could have fallen. Read an episode in the report: the "
            "model may be too weak, or the checks wrong."
        )
    unsettled = look.unsettled if look else ()
    if reason == "no data" and unsettled:
        return f"These could not be graded on either side, or stayed unclear: {named_checks(unsettled)}."
    if reason == "noise":
        what = named_checks(unsettled) or "the mean"
        # Only a search guards checks beside a gain, and it has no such flag.
        way = "" if test.rule.guards_checks else ", or let the mean alone decide, with --margin"
        return f"After many repeats it is still unclear whether this fell: {what}. Read those episodes{way}."
    if reason == "tasks" or test.tasks_needed:
        return _on_more_tasks(test)
    if reason == "cap":
        key = "decide.max_runs" if test.rule.unit == "runs" else "decide.max_episodes"
        return cap_advice("--max-episodes" if test.comparison.is_given else key, test.units_needed)
    return None


def cap_advice(limit: str, needed: int | None) -> str:
    guess = f", perhaps to {needed:,}," if needed else ""
    return f"It has reached its cap. To settle it, raise {limit}{guess} and run the same command."


def _on_more_tasks(test: SequentialTest) -> str:
    guess = f" (perhaps {test.tasks_needed:,} in all)" if test.tasks_needed else ""
    if test.comparison.is_given:
        return (
            "These tasks are too few for a claim about new ones. To settle it, add more that are unrelated "
            f"to them{guess}, or raise --{test.rule.question}."
        )
    cause = "The held-out tasks have run out"
    if test.reason == "cap":
        cause = f"It has reached its cap, and all {test.rule.supply:,} held-out tasks would probably not do"
    advice = f"{cause}. To settle it, add more that are unrelated to these{guess}, in a new folder."
    key = test.comparison.key
    if test.rule.unit == "runs" or key.view != "test":
        return advice
    sides = f"DIR:{key.learner}@first DIR:{key.learner}@last"
    command = f"selfgym ab FILE {sides} --worth {test.rule.size:g} --out NEW"
    return f"{advice} For a verdict on these very tasks, repeat them: {command}."


def named_checks(checks: Sequence[TaskCheck]) -> str:
    return some([each.task + (f' ("{each.check}")' if each.check else "") for each in checks])
