"""The search: the learner revises the leader, and each revision races it. No sealed task is played here."""

from functools import partial

from selfgym.core.errors import InputError, UnusableReply
from selfgym.core.snapshot import Snapshot
from selfgym.core.text import clip, counted
from selfgym.engine.context import Context
from selfgym.engine.search.field import Contender, Field, Incomplete, draws_of
from selfgym.engine.search.lab import SearchUpdater
from selfgym.engine.search.race import RaceResult, has_reached_ceiling, race
from selfgym.experiment.schedule import PlannedRound, Stage
from selfgym.experiment.search.keeping import stems
from selfgym.experiment.search.patch import patch_between
from selfgym.experiment.search.plan import SearchPlan
from selfgym.stats.race import FIRST_PAIRS
from selfgym.store.records import EpisodeResult, Update
from selfgym.store.searches import Candidate, Ending, Outcome, Search, rollouts_in, save_search

_PATIENCE = 6  # Once there is a winner, the search ends when so many in a row have failed to lead.
_MOST_WITHOUT_RACE = 8  # It gives up on a learner when so many updates in a row have had nothing to race.
_FEWEST_TRAIN_DRAWS = 24
_LONGEST_WHY = 500


class Searcher:
    """Each candidate is stored once it is decided, and a resumed search goes on after the last one."""

    def __init__(self, context: Context, plan: SearchPlan, search: Search) -> None:
        self._context = context
        self._store = context.store
        self._plan = plan
        self._search = search
        self._field = Field(context, plan, search)
        self._updater = SearchUpdater(self._field, search.candidates)
        self._leader = Contender(0, plan.subject.draft, plan.original)
        if search.leaders:
            self._leader = self._contender(search.leaders[-1])

    def _contender(self, candidate: Candidate) -> Contender:
        load = self._store.snapshots.load
        return Contender(candidate.number, load(candidate.draft or ""), load(candidate.played or ""))

    async def run(self) -> None:
        show = partial(self._context.progress.note_test, "search")  # Nobody knows how long it will take.
        try:
            show(True, 0.0)
            while not (ending := await self._ending()):
                await self._try_next()
                show(True, len(self._search.candidates) / self._plan.most_candidates)
        except Incomplete:
            return
        show(False, 1.0)
        self._search.ending = ending
        with self._store.database.transaction():
            self._save()
            self._context.finish()

    def _save(self) -> None:
        self._search.spent, self._search.last_episode = self._field.spent, self._field.last_episode
        save_search(self._store, self._search)

    async def _ending(self) -> Ending | None:
        candidates, plan = self._search.candidates, self._plan
        since_leader = candidates[self._leader.number :]
        fitted = next((each.number for each in candidates if each.outcome == "fitted"), 0)
        if 0 < (self._leader.number or fitted) <= len(candidates) - _PATIENCE:
            return "settled"
        winner = self._search.winner
        if winner and len(candidates) >= plan.most_candidates:
            return "candidates"
        may_be_at_ceiling = not since_leader and (winner is None or (winner.score or 0) > 1 - plan.worth)
        if may_be_at_ceiling and await has_reached_ceiling(self._field, self._leader):
            return "ceiling"
        if self._field.episodes_left < plan.batch_size + 2 * FIRST_PAIRS:
            return "budget"
        latest = candidates[-_MOST_WITHOUT_RACE:]
        if len(latest) == _MOST_WITHOUT_RACE and not any(each.pairs for each in latest):
            return "proposer"
        return "candidates" if len(candidates) >= plan.most_candidates else None

    async def _try_next(self) -> None:
        plan, leader, updates = self._plan, self._leader, len(self._search.candidates)
        passes = -(-_FEWEST_TRAIN_DRAWS // len(plan.train))
        draws = draws_of(plan.train, passes * len(plan.train), updates * plan.batch_size)[: plan.batch_size]
        batch = await self._field.play(leader, draws)
        tasks = tuple(draw.task for draw in draws)
        stage = Stage(updates * len(tasks), updates, (), (PlannedRound(plan.suite, "train", tasks),))
        draft = await self._updater.update(stage, leader.draft, [batch])
        record = self._store.find_update(plan.chain.key, updates)
        if draft is None or record is None:
            raise Incomplete
        rollouts = rollouts_in(self._store, plan.chain.key, updates)
        self._field.charge([result.id for _, result in rollouts], record.id)

        candidate = await self._judged(updates + 1, draft, record, batch)
        self._search.candidates.append(candidate)
        record.gate_parent, record.gate_candidate = candidate.parent_score, candidate.score
        if candidate.outcome == "led":
            self._leader = self._contender(candidate)
        elif record.status == "changed":
            record.status, record.snapshot = "rejected", leader.draft.id
        with self._store.database.transaction():
            self._store.save_update(record)
            self._save()

    async def _judged(
        self, number: int, draft: Snapshot, record: Update, batch: list[EpisodeResult]
    ) -> Candidate:
        plan, subject, leader = self._plan, self._plan.subject, self._leader
        candidate = partial(Candidate, number, leader.number)
        if record.status == "failed":
            return candidate("failed", clip(record.note.strip(), _LONGEST_WHY))
        candidate = partial(candidate, draft=draft.id)
        try:
            files = subject.files_of(draft)
            if files == subject.files_of(leader.draft):
                return candidate("unchanged", "It changes nothing.")
            patch = patch_between(subject.files, files, subject.place)
            candidate = partial(candidate, patch=patch)
            subject.require_sound(draft, leader.draft, self._words_in(batch) if subject.is_skill else set())
            played = plan.snapshot_of(files)
            self._context.models.check_room(played, "it")
        except (UnusableReply, InputError) as error:
            return candidate("invalid", clip(str(error), _LONGEST_WHY))
        candidate = partial(candidate, played=played.id)
        known = {each.played: f"candidate {each.number}" for each in self._search.candidates if each.pairs}
        if twin := (known | {plan.original.id: "the original"}).get(played.id):
            return candidate("repeat", f"To the agent it is the same as {twin}.")
        if self._field.episodes_left < 2 * FIRST_PAIRS:
            return candidate("unplayed", "The search's share of the budget was spent before it could race.")
        self._store.snapshots.save(played, leader.played)
        outcome, result = await self._race(Contender(number, draft, played), {each.task for each in batch})
        return candidate(
            outcome,
            _why(outcome, result),
            pairs=result.pairs,
            score=result.score,
            parent_score=result.leader_score,
        )

    async def _race(self, contender: Contender, seen: set[str]) -> tuple[Outcome, RaceResult]:
        """Memorising must not take the lead. But among few tasks, a real gain may show only on seen ones."""
        field, leader, tasks = self._field, self._leader, self._plan.race
        unseen = [task for task in tasks if task not in seen] or tasks
        result = await race(field, contender, leader, unseen)
        if result.has_won or result.broken:
            return "led" if result.has_won else "broke", result
        if len(unseen) < len(tasks) and not leader.number and field.episodes_left >= 2 * FIRST_PAIRS:
            on_all = await race(field, contender, leader, tasks)
            if on_all.has_won or on_all.broken:
                return "fitted" if on_all.has_won else "broke", on_all
        return "lost", result

    def _words_in(self, batch: list[EpisodeResult]) -> set[str]:
        """Those of the tasks, the actions and the grades. To load the skill is not to exercise it."""
        texts = []
        for episode in filter(None, (self._store.episode(result.id) for result in batch)):
            texts += [episode.verifier_output, *(check.name for check in episode.checks)]
            texts += [f"{step.observation}\n{step.action or ''}\n{step.feedback}" for step in episode.steps]
        own = set(map(str.strip, self._leader.draft.text.split("\n")))
        return stems(" ".join(line for text in texts for line in text.split("\n") if line.strip() not in own))


def _why(outcome: Outcome, result: RaceResult) -> str:
    if result.score is None:
        return "No episode of its race could be graded."
    scores = (
        f"It scored {result.score:.2f} against {result.leader_score:.2f} in {counted(result.pairs, 'pair')}"
    )
    if result.broken:
        check = f'the check "{result.broken.check}" of ' if result.broken.check else ""
        return f"{scores}, but broke {check}the task {result.broken.task}."
    if outcome == "fitted":
        return f"{scores}, but gained only on the tasks that it was written from."
    return f"{scores}, and took the lead." if result.has_won else f"{scores}, which is too little to lead."
