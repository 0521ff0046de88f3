"""Grades a condition's stored replies again. Nothing is replaced until every new grade is known."""

import json
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from msgspec.structs import replace

from selfgym.agents.base import Attempt
from selfgym.core.episode import Episode, Step
from selfgym.core.errors import InputError, Unanswerable
from selfgym.core.grade import Transcript
from selfgym.core.messages import Reply, Request
from selfgym.core.model import AskRole
from selfgym.core.plugins import digest_with_imports, grader_label
from selfgym.core.seeds import derive_seed, digest
from selfgym.core.snapshot import Snapshot
from selfgym.engine.calls.recorder import Recorder
from selfgym.engine.context import Context
from selfgym.engine.executors.job import graded_episode
from selfgym.engine.scheduling import side_by_side
from selfgym.experiment.fingerprint import model_identity
from selfgym.experiment.plan import Plan
from selfgym.experiment.suites.moment import Moment
from selfgym.store import grades
from selfgym.store.comparisons import drop_latest_looks
from selfgym.store.grades import GradedEpisode
from selfgym.store.reader import Reader
from selfgym.store.records import AGENT, JUDGE, model_of


class _Change(NamedTuple):
    stored: GradedEpisode
    old: Episode
    new: Episode
    version: str


def grading_of(plan: Plan) -> dict[str, Any]:
    """What decides the grades, beyond the settings."""
    from selfgym.graders.base import GRADING_VERSION

    names = sorted({grader.name for grader in plan.graders if ":" in grader.name})
    return {
        "version": GRADING_VERSION,
        "code": {grader_label(name): digest_with_imports(name, plan.loaded.folder) for name in names},
    }


def has_new_grader(reader: Reader, plan: Plan) -> bool:
    """Whether stored replies were graded by another release, or by other code of the user's."""
    if not plan.graders or reader.manifest.grading == grading_of(plan):
        return False
    return bool(regradable(reader, plan))


def may_have_new_grader(reader: Reader, plan: Plan) -> bool:
    """A user's function may read a file whose changes no hash shows."""
    return has_new_grader(reader, plan) or bool(reader.manifest.grading.get("code"))


def warn_of_new_grader(reader: Reader, plan: Plan) -> None:
    """Call this when there is nothing left to play."""
    if has_new_grader(reader, plan):
        logging.getLogger("selfgym").warning(
            "The grader has changed since these results. To apply it, run: selfgym regrade %s",
            reader.folder,
        )


async def regrade_if_outdated(context: Context) -> bool:
    """Call this before more is played. Old grades beside new ones would pass a change off as a gain.

    Returns False if some reply could not be graded, in which case nothing more should be paid for.
    """
    if not context.plan.graders:
        return True
    grading = grading_of(context.plan)
    if context.store.manifest.grading == grading and not grading["code"]:
        return True
    regrader, episodes = Regrader(context), regradable(context.store, context.plan)
    if not await regrader.grade_if_needed(episodes, context.store.manifest.grading == grading):
        return False
    if sentence := regrader.commit():
        context.failures.warn_once(context.in_condition(sentence))
    return True


def regradable(reader: Reader, plan: Plan) -> list[GradedEpisode]:
    suites, stored = plan.suites, grades.held_out_episodes(reader)
    try:
        return [
            each
            for each in stored
            if each.suite in suites and suites[each.suite].describe(each.task).can_regrade
        ]
    except KeyError as error:
        raise InputError(
            f"{reader.folder} has replies to the task {error}, which is gone. Put it back."
        ) from None


class Regrader:
    def __init__(self, context: Context, counts_progress: bool = False) -> None:
        self._counts_progress = counts_progress
        self._context = context
        self._store = store = context.store
        self._changes: list[_Change] = []
        self._graded = 0
        old_identity = store.manifest.identity
        self._judge = model_identity(context.plan.experiment.judge)
        self._is_judge_new = self._judge != old_identity["judge"]
        self._has_other_judge = store.manifest.has_judge_changed or self._is_judge_new
        names = {*old_identity["tasks"].get("graders", {}).values()} or {
            "judge" if old_identity["judge"] else "match"
        }
        self._old_grader = ", ".join(sorted(names))

    @property
    def changed_scores(self) -> int:
        return sum(change.old.score != change.new.score for change in self._changes)

    async def grade_if_needed(self, episodes: list[GradedEpisode], has_same_code: bool) -> bool:
        """A user's function may read a file, so one episode of each task and score is graded again."""
        if not has_same_code:
            return await self.grade(episodes)
        sample = set({(each.task, each.score): each for each in episodes}.values())
        if not await self.grade(each for each in episodes if each in sample):
            return False
        return not self.changed_scores or await self.grade(each for each in episodes if each not in sample)

    async def grade(self, episodes: Iterable[GradedEpisode]) -> bool:
        """Returns whether every one of them has got a grade."""
        context = self._context
        role = context.models.roles.get(JUDGE, context.models.player)
        await side_by_side(
            context, (partial(self._grade, each) for each in episodes), role.config.concurrency
        )
        return not (context.has_missing or context.progress.stopped)

    async def _grade(self, stored: GradedEpisode) -> None:
        context, old = self._context, self._store.episode(stored.id)
        if old is None or not old.steps:  # It has no reply, as after a crash of the snapshot's own code.
            return
        suite = context.plan.suites[stored.suite]
        environment = suite.environment(stored.task, "test", Moment())
        step, version = old.steps[0], suite.describe(stored.task).version
        reply = step.reply(self._store.replies("episode", stored.id))
        try:
            recorder = context.recorder("episode", stored.id)
            await context.try_judge(suite.describe(stored.task), recorder, self._is_judge_new)
            move = environment.read(reply, is_printed=not step.call)
            step = replace(step, action=move.action, self_score=move.self_score, outcome=move.outcome)
            step = replace(step, reward=None, feedback=step.feedback if move.action is None else "")
            ask = self._asking(recorder, stored, step, version == stored.version)
            opening = await environment.reset(Snapshot(), ask)
            grade = await environment.grade(Transcript((*opening.messages, reply.message), move.action), ask)
        except Unanswerable as error:
            new = replace(old, score=None, status="ungraded", note=context.failures.censor(str(error)))
        except Exception as error:
            if reason := context.failures.explain(error, stored.task):
                context.add_missing(f"{suite.name}: {reason}", stored.task)
            return
        else:
            # An outside agent that had crashed or met a limit keeps that status, and its note.
            has_failed = old.status in ("crashed", "timeout")
            attempt = Attempt(
                (step,),
                old.tool_calls,
                old.note if has_failed else "",
                status=old.status if has_failed else None,
            )
            new = context.failures.censored(graded_episode(old.briefing, attempt, grade))
            new = replace(new, skills=old.skills, reached=old.reached)
        finally:
            await environment.close()
        self._graded += 1
        if self._counts_progress:
            context.progress.finished += 1
        is_same_grade = new.score == old.score and new.verifier_output == old.verifier_output
        if not is_same_grade or new.steps != old.steps or version != stored.version:
            self._changes.append(_Change(stored, old, new, version))

    def _asking(self, recorder: Recorder, stored: GradedEpisode, step: Step, is_same_task: bool) -> AskRole:
        """A judge's stored reply is used again if the same judge was asked the same."""
        numbers: defaultdict[str, Iterator[int]] = defaultdict(count)

        async def ask(role: str, request: Request) -> Reply:
            # The episode's own calls had the suffix of its last one.
            name = f"{role}.{next(numbers[role])}{''.join(step.call.partition('~')[1:])}"
            if self._has_other_judge or not is_same_task:
                asked = json.dumps(
                    [self._judge, [message.content for message in request.messages]], sort_keys=True
                )
                name = f"{name}.{digest(asked.encode())[:12]}"
            return await recorder.call(
                model_of(role, AGENT), role, name, replace(request, seed=derive_seed(stored.task, name))
            )

        return ask

    def commit(self) -> str:
        """Replaces the grades, all at once. Returns what the results will say, if a score has changed."""
        store, plan = self._store, self._context.plan
        earlier = store.manifest.regradings
        copies = grades.copies_by_original(store)
        sentence = ""
        with store.database.transaction():
            for stored, old, new, version in self._changes:
                for number in (stored.id, *copies.get(stored.id, ())):
                    if old.score != new.score:
                        grades.keep_old_grade(store, number, old, len(earlier) + 1, self._old_grader)
                    grades.replace_grade(store, number, new, version)
            if self.changed_scores:
                sentence = (
                    f"The held-out replies were graded again, and {self.changed_scores:,} of "
                    f"{self._graded:,} scores changed. Learners, gates and the choice of the best snapshot "
                    "saw the old grades, which `selfgym export DIR old_grades` lists."
                )
                store.manifest.regradings = [*earlier, sentence]
                drop_latest_looks(store)
            store.manifest.grading = grading_of(plan)
            if self._has_other_judge:
                store.manifest.has_judge_changed = True
        return sentence
