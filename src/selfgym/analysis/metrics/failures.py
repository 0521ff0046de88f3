"""Sentences on what went wrong in a run, each with its most common cause."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

import polars as pl

from selfgym.analysis.formats import percent, some
from selfgym.analysis.frames import IN_MEMORY
from selfgym.analysis.metrics.curves import FAILURES, checkpoint_counts
from selfgym.analysis.results import Results, computed_once
from selfgym.analysis.series import scheduled_evaluations
from selfgym.analysis.summary import Summary
from selfgym.core.text import counted

_MOST_FILES = 8


def problems(results: Results, summaries: Sequence[Summary]) -> Iterator[str]:
    if not results.is_running:  # While a run goes on, its missing episodes are mostly under way.
        yield from _missing_episodes(results, summaries)
    yield from _episode_problems(results)
    yield from _update_problems(results)


def remarks(results: Results) -> Iterator[str]:
    """What is worth knowing, and need not be bad."""
    yield from _inferred_answers(results)
    for learner, counts in _update_counts(results):
        if rejected := counts["rejected"]:
            yield f"{rejected:,} of {counts.total():,} updates of {learner} were rolled back by its gate."
    yield from _reach(results)


def unusable_replies(results: Results) -> Iterator[str]:
    """A warning if most held-out replies gave no legal action, in all or for some learner on some suite."""
    counts = scheduled_evaluations(results).group_by("suite", "learner")
    rows = counts.agg(failed=pl.sum_horizontal(FAILURES).sum(), steps=pl.sum("steps")).collect(
        engine=IN_MEMORY
    )
    worst = rows.filter(pl.col("failed") > pl.col("steps") / 2).sort("suite", "learner")
    if not worst.height:
        yield from _unusable_at_one_end(results)
        return
    failed, steps = rows.select(pl.sum("failed", "steps")).row(0)
    shares = f"{failed / steps:.0%}"
    if failed <= steps / 2:
        shares = some(
            [f"{bad / own:.0%} for {learner} on {suite}" for suite, learner, bad, own in worst.rows()]
        )
    problem = f"Most held-out replies gave no legal action ({shares})"
    yield _with_example(f"{problem}, so the scores say more about form than skill.", results, "reply")


def _unusable_at_one_end(results: Results) -> Iterator[str]:
    """A gain or a loss then comes from the form of the replies, which a share over all of them hides."""
    counts = checkpoint_counts(results).filter(pl.col("view") == "test", pl.col("steps") > 0)
    share = (pl.sum_horizontal(FAILURES) / pl.col("steps")).sort_by("checkpoint")
    ends = counts.group_by("suite", "learner").agg(first=share.first(), last=share.last())
    moved = ends.filter((pl.col("last") - pl.col("first")).abs() > 0.5).sort("suite", "learner")
    if moved.height:
        shares = some(
            [f"{a:.0%} to {b:.0%} for {learner} on {suite}" for suite, learner, a, b in moved.rows()]
        )
        problem = f"The share of held-out replies with no legal action went from {shares}"
        yield _with_example(f"{problem}, so that change says more about form than skill.", results, "reply")


def _missing_episodes(results: Results, summaries: Sequence[Summary]) -> Iterator[str]:
    ungraded_held_out = (
        scheduled_evaluations(results)
        .filter(status="ungraded")
        .select(pl.len())
        .collect(engine=IN_MEMORY)
        .item()
    )
    missing = sum(summary.missing for summary in summaries) - ungraded_held_out
    if missing > 0:
        yield f"Missing: {counted(missing, 'held-out episode')}, failed or not yet played. None counts as 0."

    missing_train = results.episodes.filter(status="missing", view="train").height
    if missing_train:
        yield f"{counted(missing_train, 'train episode')} got no score."


def _episode_problems(results: Results) -> Iterator[str]:
    counts = dict(results.episodes["status"].value_counts().rows())
    if ungraded := counts.get("ungraded"):
        problem = f"{counted(ungraded, 'episode')} could not be graded, which is final. None counts as 0."
        yield _with_example(problem, results, "ungraded")

    if crashed := counts.get("crashed"):
        problem = f"The agent's own code crashed in {counted(crashed, 'episode')}, which counts against it."
        yield _with_example(problem, results, "crashed")

    if stopped := counts.get("timeout"):
        problem = (
            f"The agent met a limit in {counted(stopped, 'episode')}, and was scored on what it had done."
        )
        yield _with_example(problem, results, "timeout")


def _inferred_answers(results: Results) -> Iterator[str]:
    """These are graded like any other, so only this shows whether a learner has merely learned the form."""
    if not results.inferred:
        return
    counts = checkpoint_counts(results).filter(pl.col("view").is_in(("test", "ood")), pl.col("steps") > 0)
    for (suite, learner, view), points in counts.group_by("suite", "learner", "view", maintain_order=True):
        ends = dict.fromkeys(points.select("checkpoint", "steps").row(index) for index in (0, -1))
        numbers = [results.inferred.get((suite, learner, view, checkpoint), 0) for checkpoint, _ in ends]
        if any(numbers):
            shares = " and ".join(
                f"{number:,} of {steps:,} "
                + (f"with {'B' if checkpoint else 'A'}" if results.given else f"at checkpoint {checkpoint:g}")
                for number, (checkpoint, steps) in zip(numbers, ends, strict=True)
            )
            series = f"{learner} on {suite}, {view}"
            yield f"{series}: answers were inferred from replies with no `Answer:` line, {shares}."


@computed_once
def _update_counts(results: Results) -> list[tuple[str, Counter[str]]]:
    """Each learner, with the number of its updates that have each status."""
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for learner, status in zip(results.updates["learner"], results.updates["status"], strict=True):
        counts[learner][status] += 1
    return sorted(counts.items())


def _update_problems(results: Results) -> Iterator[str]:
    for learner, counts in _update_counts(results):
        total = counts.total()
        if failed := counts["failed"]:
            problem = f"{failed:,} of {total:,} updates of {learner} failed, and changed nothing."
            yield _with_example(problem, results, f"failed/{learner}")
        if counts["unchanged"] == total and learner not in results.controls:
            yield f"No update of {learner} changed its snapshot, so any gain is noise."
            if learner in results.labels_of("own"):
                yield "What an agent writes outside its home, or outside the paths in `state`, is not kept."


def _reach(results: Results) -> Iterator[str]:
    """A file that an outside agent never shows its model can have made no difference through it."""
    for chain, shares in sorted(results.reached.items()):
        listed = [
            f"{path} in {percent(share)}" for path, share in sorted(shares.items(), key=lambda item: -item[1])
        ]
        more = f", and {len(listed) - _MOST_FILES} more" if len(listed) > _MOST_FILES else ""
        files = ", ".join(listed[:_MOST_FILES])
        yield f"What {chain} learned reached the model in this share of held-out episodes: {files}{more}."


def _with_example(problem: str, results: Results, kind: str) -> str:
    return f"{problem} {results.examples.get(kind, '')}".strip()
