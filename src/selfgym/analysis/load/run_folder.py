"""Reads one condition of a run folder into tables."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import msgspec
import numpy as np
import polars as pl

from selfgym.analysis.formats import shown_verdict
from selfgym.analysis.frames import frame_of, frame_of_rows
from selfgym.analysis.metrics.curves import FAILURES
from selfgym.analysis.results import (
    BEST,
    COSTS,
    EPISODES,
    IDEAL_GAINS,
    LEARNERS,
    LEVELS,
    PLANNED,
    STEPS,
    TASKS,
    TIPS,
    UPDATES,
    Results,
)
from selfgym.analysis.sequential import SequentialTest
from selfgym.core.learning import TRUE_SCORES
from selfgym.core.text import as_displayed
from selfgym.store import results as queries
from selfgym.store.comparisons import stored_comparisons, stored_looks
from selfgym.store.ideal_gains import ideal_gain_rows
from selfgym.store.reader import Reader
from selfgym.store.records import AGENT
from selfgym.store.schema import MARK
from selfgym.store.spending import spending

_TIP_CHARACTERS = 300
_EXAMPLE_CHARACTERS = 200
# The kind of cost for each view. A learner's own calls have no view, and all other views are evaluations.
_COST_KINDS = {None: "update", "train": "rollout", "rollout": "rollout", "gate": "rollout"}
# This is `schema.MARK` for NumPy, which unpacks many steps at once.
_PACKED_STEP = np.dtype(
    [("self_score", "<f8"), ("reward", "<f8"), ("valid", "?"), ("state", "<u4"), ("action", "<u4")]
)


def read_run(path: Path, steps: bool = True, condition: str | None = None) -> Results:
    with Reader(path, condition) as reader:
        return results_of(reader, steps)


def with_lenders(conditions: Sequence[Results], readers: Sequence[Reader]) -> list[Results]:
    """Links the conditions of one folder to those whose learners they borrow."""
    by_id = {reader.condition_id: results for reader, results in zip(readers, conditions, strict=True)}
    return [
        replace(results, lenders={label: by_id[each] for label, each in reader.manifest.lenders.items()})
        for reader, results in zip(readers, conditions, strict=True)
    ]


def results_of(reader: Reader, steps: bool = True) -> Results:
    episodes = _episodes(reader)
    model = reader.manifest.models.get(AGENT, {}).get("name", "")
    swept = reader.manifest.swept
    tests = sequential_tests(reader)
    return Results(
        episodes=episodes,
        steps=_steps(reader) if steps else STEPS.to_frame(),
        updates=frame_of_rows(queries.update_rows(reader), UPDATES),
        costs=frame_of_rows(_cost_rows(reader), COSTS),
        planned=frame_of_rows(queries.planned_rows(reader), PLANNED),
        best=frame_of_rows(queries.best_rows(reader), BEST),
        learners=frame_of(msgspec.to_builtins(reader.manifest.learners), LEARNERS),
        tasks=_tasks(reader),
        levels=_levels(reader),
        tips=_tips(reader),
        ideal_gains=frame_of_rows(ideal_gain_rows(reader), IDEAL_GAINS),
        verifier_twins=dict(_verifier_twins(reader)),
        examples=dict(
            [*_episode_examples(reader), *_update_examples(reader), *_reply_example(reader, episodes)]
        ),
        looks=tuple(reader.manifest.runs_at_looks),
        later_looks=reader.manifest.later_looks,
        shared_chains=queries.shared_chains(reader),
        clusters=reader.manifest.clusters,
        sequential=tests,
        comparisons=stored_comparisons(reader),
        order=tuple(reader.manifest.identity.get("learners", ())),
        path=reader.folder,
        condition=reader.condition,
        model=model,
        model_label=swept.model or model,
        settings=swept.settings,
        complete=reader.manifest.complete,
        is_running=_is_running(reader),
        warnings=(
            *reader.manifest.warnings,
            *reader.manifest.agent_warnings,
            *reader.manifest.regradings,
            *_joint_verdicts(reader, tests),
            *_memorised(reader),
        ),
        inferred={tuple(row[:4]): row[4] for row in queries.inferred_answers(reader)},
        reached=reader.manifest.reached,
        notes=tuple(reader.manifest.notes),
    )


def _is_running(reader: Reader) -> bool:
    if reader.manifest.complete:
        return False
    from selfgym.store.folder import writer_of

    return writer_of(reader.database) == "alive"


def _episodes(reader: Reader) -> pl.DataFrame:
    """The rounds are joined here, which is much faster than reading their names for every episode."""
    types = {"round": pl.Int64(), **EPISODES}
    round_schema = pl.Schema({name: types[name] for name in queries.ROUND_COLUMNS})
    episode_schema = pl.Schema({name: types[name] for name in queries.EPISODE_COLUMNS})
    rounds = frame_of_rows(queries.round_rows(reader), round_schema)
    episodes = frame_of_rows(queries.episode_rows(reader), episode_schema).sort("id")
    usage_schema = pl.Schema({name: types[name] for name in ("id", "tokens", "usd")})
    originals = frame_of_rows(queries.usage_of_copies(reader), usage_schema)
    if originals.height:
        episodes = episodes.update(originals, on="id", include_nulls=True)
    # The last digits of a sum depend on the order of its terms, so the order must not depend on which round
    # happened to start first. Within a round, the ids are in the planned order.
    rounds = rounds.sort(pl.exclude("round"))
    return rounds.join(episodes, on="round", maintain_order="left_right").select(EPISODES.names())


def sequential_tests(reader: Reader) -> dict[tuple[str, str, str], SequentialTest]:
    all_looks, tests = stored_looks(reader), {}
    for key, comparison in stored_comparisons(reader).items():
        if comparison.rule and (looks := all_looks.get(key)):
            history, is_open = tuple(each.look for each in looks), looks[-1].next_units > looks[-1].look.units
            tests[key[:3]] = SequentialTest(comparison, history[-1], len(looks), history, is_open)
        elif comparison.rule:
            tests[key[:3]] = SequentialTest(comparison)
    return tests


def _joint_verdicts(reader: Reader, tests: Mapping[tuple[str, str, str], SequentialTest]) -> Iterator[str]:
    for (suite, _, _), test in tests.items():
        look = test.look
        if suite not in reader.manifest.suites and look is not None and look.gain is not None:
            yield (
                f"The verdict is on all the games together: {shown_verdict(test.verdict, look.goal.size)}, "
                f"with a gain of {look.gain:+.3f} ({look.gain_low:+.3f} to {look.gain_high:+.3f}) on their "
                "common scale. The rows below take each game alone."
            )


def _memorised(reader: Reader) -> Iterator[str]:
    for label, found in sorted(reader.manifest.memorised.items()):
        yield (
            f"{label} may have memorised train tasks: {found.answers:,} of {found.tasks:,} answers and "
            f"{found.questions:,} of their questions stand verbatim in its last snapshot of run {found.run}. "
            "A gain on replay then says little."
        )


def _verifier_twins(reader: Reader) -> Iterator[tuple[str, str]]:
    learners = reader.manifest.identity.get("learners", {})
    for label, settings in learners.items():
        for other, other_settings in learners.items():
            with_verifier = settings | {"feedback": "verifier"}
            if settings["feedback"] not in TRUE_SCORES and other_settings == with_verifier:
                yield label, other


def _steps(reader: Reader) -> pl.DataFrame:
    parts = [STEPS.to_frame()]
    for chunk in queries.packed_steps(reader):
        episode_ids, packed = zip(*chunk, strict=True)
        steps = np.frombuffer(b"".join(packed), _PACKED_STEP)
        columns = {name: np.ascontiguousarray(steps[name]) for name in _PACKED_STEP.names or ()}
        ids = np.repeat(episode_ids, [len(data) // MARK.size for data in packed])
        parts.append(pl.DataFrame({"id": ids, **columns}, STEPS, nan_to_null=True))
    return pl.concat(parts, rechunk=True)


def _cost_rows(reader: Reader) -> Iterator[tuple[object, ...]]:
    for spent in spending(reader):
        usage = spent.usage
        yield (
            spent.run,
            spent.suite,
            spent.learner,
            _COST_KINDS.get(spent.view, "evaluation"),
            spent.checkpoint,
            usage.calls,
            spent.tool_calls,
            usage.input_tokens,
            usage.cached_tokens,
            usage.output_tokens,
            spent.seconds,
            usage.usd,
        )


def _tasks(reader: Reader) -> pl.DataFrame:
    suites = reader.manifest.suites  # An experiment that has tasks has just one suite.
    rows = {task[0]: (suites[0], *task) for task in reader.manifest.tasks}
    if rows and reader.manifest.identity["tasks"].get("endless"):
        for task in queries.played_tasks(reader):  # The id of a fresh task starts with its generator's name.
            rows.setdefault(task, (suites[0], task, task.rsplit("-", 2)[0], 1.0))
    return pl.DataFrame(list(rows.values()), TASKS, orient="row")


def _levels(reader: Reader) -> pl.DataFrame:
    rows = []
    for key, scores in reader.manifest.levels.items():
        suite, view = key.rsplit("/", 1)
        rows.append((suite, view, scores.random, scores.reference))
    return pl.DataFrame(rows, LEVELS, orient="row")


def _tips(reader: Reader) -> pl.DataFrame:
    rows = []
    for run, suite, learner, checkpoint, snapshot_id in queries.tip_tested_snapshots(reader):
        snapshot = reader.snapshots.load(snapshot_id)
        for path in snapshot.learned:
            rows.append(
                (run, suite, learner, checkpoint, path, snapshot.read(path).strip()[:_TIP_CHARACTERS])
            )
    return pl.DataFrame(rows, TIPS, orient="row").unique(["run", "suite", "learner", "checkpoint", "tip"])


def _episode_examples(reader: Reader) -> Iterator[tuple[str, str]]:
    for status in ("ungraded", "crashed", "timeout"):
        if found := queries.most_common_note(reader, status):
            task, note = found
            yield status, f"On {task}: {as_displayed(note)[:_EXAMPLE_CHARACTERS]}"


def _update_examples(reader: Reader) -> Iterator[tuple[str, str]]:
    causes: dict[str, Counter[str]] = defaultdict(Counter)
    for learner, note in queries.failed_update_notes(reader):
        last_line = as_displayed(note).rpartition("\n")[2]  # In a traceback, this is the error itself.
        causes[learner][last_line[:_EXAMPLE_CHARACTERS]] += 1
    for learner, counts in causes.items():
        [(cause, _)] = counts.most_common(1)
        yield f"failed/{learner}", f"Most often: {cause}"


def _reply_example(reader: Reader, episodes: pl.DataFrame) -> Iterator[tuple[str, str]]:
    """The end of the first reply that gave no legal action, if there is one."""
    failing = episodes.filter(pl.sum_horizontal(FAILURES) > 0)["id"]
    episode = reader.episode(failing[0]) if failing.len() else None
    if episode is None:
        return
    step = next(step for step in episode.steps if not step.is_legal)
    text = step.reply(reader.replies("episode", failing[0])).text
    yield "reply", f'One that was {step.outcome.replace("_", " ")} ends: "{text[-_EXAMPLE_CHARACTERS:]}"'
