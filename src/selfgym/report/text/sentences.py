"""Puts verdicts, and the caveats that go with them, into sentences."""

from collections import Counter
from collections.abc import Iterator, Sequence

from selfgym.analysis.formats import checkpoint_name, number
from selfgym.analysis.metrics.failures import unusable_replies
from selfgym.analysis.metrics.pass_k import KS
from selfgym.analysis.results import Results
from selfgym.analysis.summary import Summary
from selfgym.core.text import counted
from selfgym.report.text.answers import sequential_sentences, side_sentences
from selfgym.stats.verdicts import HEADLINE_VIEWS

SCRIPTED = "A scripted player produced these results, not a language model."
ONE_RUN = "With one run the interval is over tasks: it speaks for that snapshot, not for the method."
REASONS = {
    "no data": "no task has a score at both ends",
    "too little data": "too little data",
    "no change": "no score changed",
    "noise": "within noise",
    "correction": "lost to the correction for several comparisons, which the interval lacks",
    "missing": "missing episodes could change it",
    "open": "the test is still open",
    "cap": "reached its cap",
    "tasks": "ran out of tasks",
    "failing runs": "too many runs did not move with the mean",
    "not reached": "no changed file reached the model",
    "all wrong": "both sides always scored 0",
}
# Up to this many verdicts are each explained in sentences. More than that are only counted.
MOST_EXPLAINED = 6


def warnings_of(results: Results) -> list[str]:
    """The warnings that a reader must see before any figure."""
    return [*([SCRIPTED] if results.scripted else []), *unusable_replies(results), *results.warnings]


def is_evaluation(summaries: Sequence[Summary]) -> bool:
    """Whether there is only one checkpoint, so that the experiment measures scores and not gains."""
    return all(summary.first_checkpoint == summary.last_checkpoint for summary in summaries)


def headlines(summaries: Sequence[Summary]) -> list[Summary]:
    """The summaries of `test` and `ood`, or all of them if there is neither."""
    return [summary for summary in summaries if summary.view in HEADLINE_VIEWS] or list(summaries)


def learner_name(summary: Summary) -> str:
    """The learner's label, and in brackets whether it is a control or uses the verifier."""
    marks = []
    if summary.control:
        marks.append("control")
    if summary.uses_verifier:
        marks.append("uses the verifier")
    return f"{summary.learner} ({', '.join(marks)})" if marks else summary.learner


def verdict_sentence(summary: Summary) -> str:
    """The verdict and its explanation, in a few sentences."""
    subject = f"{learner_name(summary)} on {summary.suite}, {summary.view}"
    return f"{subject}: {summary.shown_verdict}. {explanation(summary)}"


def explanation(summary: Summary) -> str:
    """Says what the gain was, what it rests on, and why it is inconclusive if it is."""
    if summary.gain is None:
        parts = [_first_score(summary), _why_no_gain(summary), summary.advice or ""]
        if summary.missing:
            parts.append(f"Missing: {counted(summary.missing, 'episode')}.")
    else:
        parts = [_gain(summary), _basis(summary), _why_inconclusive(summary)]
        if summary.reason and summary.detectable_gain is not None:
            parts.append(f"This design can detect a gain of about {number(summary.detectable_gain)}.")
        parts += [summary.advice or "", *sequential_sentences(summary), *side_sentences(summary)]
        if summary.missing and summary.reason != "missing":
            parts.append(f"Missing: {counted(summary.missing, 'episode')}, left out of the scores.")
    return " ".join(part for part in parts if part)


def plain_verdict(summary: Summary) -> str:
    """For where room is short, and the correction is explained nearby."""
    return summary.verdict if summary.reason == "correction" else summary.shown_verdict


def advice_lines(summaries: Sequence[Summary]) -> Iterator[str]:
    """What would settle each of the learners' verdicts that is not settled."""
    for summary in headlines(summaries):
        if summary.advice and summary.reason and not summary.control:
            yield f"{summary.learner} on {_suite_and_view(summary)}: {summary.advice}"


def tally(summaries: Sequence[Summary]) -> Iterator[str]:
    """Sums up each learner's verdicts in one line, for when there are too many to explain."""
    if is_evaluation(summaries):
        return
    for learner in dict.fromkeys(summary.learner for summary in summaries):
        own = [summary for summary in summaries if summary.learner == learner]
        parts = []
        for verdict in ("improved", "harmed", "no gain", "no worse"):
            places = [_suite_and_view(summary) for summary in own if summary.verdict == verdict]
            if places:
                parts.append(f"{verdict.replace('no gain', 'too small a gain')} on {', '.join(places)}")
        undecided = Counter(plain_verdict(summary) for summary in own if summary.verdict == "inconclusive")
        parts += [f"{kind} on {count} of {len(own)}" for kind, count in undecided.items()]
        yield f"{learner_name(own[0])}: {'; '.join(parts)}."


def _suite_and_view(summary: Summary) -> str:
    return summary.suite if summary.view == "test" else f"{summary.suite} ({summary.view})"


def caveats(results: Results, summaries: Sequence[Summary], one_run: bool = True) -> list[str]:
    """The notes that hold for the verdicts as a whole.

    Set `one_run` to False if each verdict is explained, since the explanations already say that.
    """
    notes = [
        f'{label} is the same as in "{lender.condition}", so it has played once and is shown there.'
        for label, lender in results.lenders.items()
    ]
    if (
        one_run
        and not results.given
        and any(summary.runs == 1 and summary.gain is not None for summary in summaries)
    ):
        notes.append(ONE_RUN)
    sequential = [summary for summary in summaries if summary.method == "sequential"]
    fixed = [summary for summary in summaries if summary.method != "sequential"]
    if sequential:
        family = max(summary.family for summary in sequential)
        others = f", and for {family} comparisons" if family > 1 else ""
        subject = "The verdict and its interval"
        if not results.given:
            subject = "The learners' verdicts and intervals on test and ood"
        notes.append(
            f"{subject} allow for stopping early{others}. A gain that ended its test early tends to be "
            "overstated, so quote its interval too."
        )
    if results.given:  # The rest is about runs and learners.
        return notes
    family = max((summary.family for summary in fixed), default=1)
    if family > 1 and not is_evaluation(summaries):
        scope = "" if results.condition is None else " in all the conditions together"
        notes.append(f"Verdicts on test and ood allow for {family} comparisons{scope}; the intervals do not.")
    looks = max((summary.looks for summary in fixed), default=1)
    if looks > 1 and not results.sequential:
        notes.append(f"Runs were added later, so this is look {looks} and a verdict needs stronger evidence.")
    notes.extend(_control_caveats(results, summaries))

    notes.extend(_pass_k(summaries))
    rates = [summary.fail_rate_high for summary in summaries if summary.verdict == "improved"]
    if fail_rate := max(filter(None, rates), default=None):
        notes.append(
            f"`improved` speaks for the usual run. These runs cannot rule out that {fail_rate:.0%} of all "
            "runs gain nothing, or collapse. To rule out more, set decide.fail_rate."
        )
    if any(summary.unfinished_runs for summary in summaries):
        notes.append(
            "Some runs have no score at the last checkpoint. Avg, Max and AUC⁺ cover what was played."
        )
    return notes


def _pass_k(summaries: Sequence[Summary]) -> Iterator[str]:
    for summary in summaries:
        shown = [f"pass^{k} {value:.3f}" for k in KS if (value := getattr(summary, f"pass_{k}")) is not None]
        if shown and summary.view == "test":
            yield f"Over the runs, {summary.learner} ends with {', '.join(shown)}."


def _control_caveats(results: Results, summaries: Sequence[Summary]) -> Iterator[str]:
    """Points out the first verdict of `frozen`, and of `placebo`, that a control should not have got."""
    frozen, placebos = results.labels_of("frozen"), results.labels_of("placebo")
    for summary in summaries:
        if summary.learner in frozen and summary.verdict in ("improved", "harmed"):
            yield (
                f"{summary.learner} learns nothing, so its verdict on {summary.suite} is a false "
                "alarm, as about one in twenty are, or else the model changed during the run."
            )
            break
    for summary in summaries:
        if summary.learner in placebos and summary.view == "test" and summary.verdict == "improved":
            yield (
                f"{summary.learner} improved on {summary.suite} with text about something else, so a "
                "learner's gain there need not come from its experience. `selfgym compare` tests the two."
            )
            break


def _first_score(summary: Summary) -> str:
    if summary.first is None:
        return ""
    score = number(summary.first)
    if summary.first_low is not None:
        score += f" (95% interval {number(summary.first_low)} to {number(summary.first_high)})"
    sample = counted(summary.tasks, "task")
    if summary.runs > 1:
        sample += f" and {summary.runs} runs"
    return f"It scored {score}, over {sample}."


def _why_no_gain(summary: Summary) -> str:
    first, last = checkpoint_name(summary.first_checkpoint), checkpoint_name(summary.last_checkpoint)
    if first == last:
        return f"There is only one checkpoint, {first}, and a gain needs two."
    return f"No gain yet: no task has a score at both checkpoint {first} and checkpoint {last}."


def _gain(summary: Summary) -> str:
    first, last = checkpoint_name(summary.first_checkpoint), checkpoint_name(summary.last_checkpoint)
    scores = f"{number(summary.first)} to {number(summary.last)}"
    moved = f"From checkpoint {first} to {last} the score went from {scores}"
    gain = f"a gain of {number(summary.gain, signed=True)}"
    if summary.gain_low is None:
        return f"{moved}, {gain}."
    low, high = number(summary.gain_low, signed=True), number(summary.gain_high, signed=True)
    return f"{moved}, {gain} (95% interval {low} to {high})."


def _basis(summary: Summary) -> str:
    """Says which runs and tasks the interval was computed over."""
    if summary.reason in ("too little data", "no change"):
        return ""
    tasks = counted(summary.tasks, "task")
    p_value = "" if summary.p is None else f" (p = {summary.p:.3g})"
    if summary.method == "sequential" and summary.unit == "episodes":
        scope = f"on these very {tasks}" if summary.fixed_tasks else f"over {tasks}"
        return f"That is {scope}: it speaks for these two snapshots, not for a method."
    if summary.method == "identical runs":
        return (
            f"All {summary.runs} runs gained exactly the same, "
            f"so this rests on an exact paired test over tasks{p_value}."
        )
    if summary.runs > 1:
        shared = f" and the {tasks} that they share" if summary.method == "runs and tasks" else ""
        worst = number(summary.worst_gain, signed=True)
        gained = (
            "" if summary.runs_gained is None else f" {summary.runs_gained} of {summary.runs} runs gained."
        )
        return (
            f"That is over {summary.runs} runs{shared}; the worst, run {summary.worst_run}, gained "
            f"{worst}.{gained}"
        )
    if summary.method == "exact":
        sample = f"{tasks}, by an exact paired test{p_value}"
    elif summary.method == "unpaired":
        sample = "unpaired scores"
    else:
        sample = tasks
    return f"That is one run, over {sample}: it speaks for this snapshot, not for the method."


def _why_inconclusive(summary: Summary) -> str:
    if summary.reason == "too little data":
        return "That is too little data for an interval."
    if summary.reason == "no change":
        return "No task's score changed, so there is no interval."
    if summary.reason == "correction":
        causes = []
        if summary.family > 1:
            causes.append(f"{summary.family} comparisons")
        if summary.looks > 1:
            causes.append(f"{summary.looks} looks at the data")
        return f"Alone it would count, but not after allowing for {' and '.join(causes)}."
    if summary.reason == "missing":
        missing = counted(summary.missing_at_ends, "missing episode")
        return f"Giving the {missing} the best or worst observed score would change the verdict."
    return ""
