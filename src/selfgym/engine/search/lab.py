"""The learner's lab in a search. It works on drafts, and may not spend what is kept back to confirm."""

from collections.abc import Sequence

from selfgym.core.errors import UnusableReply
from selfgym.core.learning import TaskName, Trajectory
from selfgym.core.messages import Reply, Request
from selfgym.core.model import Ask
from selfgym.core.snapshot import Snapshot
from selfgym.engine.calls.recorder import Recorder
from selfgym.engine.executors.relaying import RecordedRelay
from selfgym.engine.learning.feedback import ScoreShuffler
from selfgym.engine.learning.lab import UpdateLab
from selfgym.engine.learning.update import Updater
from selfgym.engine.search.field import Field
from selfgym.experiment.schedule import Stage
from selfgym.learners.proposals import Proposal
from selfgym.stats.race import FIRST_PAIRS
from selfgym.store.records import Update
from selfgym.store.searches import Candidate, Spent


class SearchUpdater(Updater):
    def __init__(self, field: Field, candidates: Sequence[Candidate]) -> None:
        super().__init__(field.context, field.plan.chain)
        self._field = field
        self._candidates = candidates

    def _lab(self, stage: Stage, parent: Snapshot, record: Update, stored_only: bool = False) -> UpdateLab:
        shuffler = ScoreShuffler(self._context.store, tuple(self._recent))
        return _SearchLab(self._field, self._candidates, stage, parent, record.id, shuffler)


class _SearchLab(UpdateLab):
    def __init__(
        self,
        field: Field,
        candidates: Sequence[Candidate],
        stage: Stage,
        parent: Snapshot,
        update_id: int,
        shuffler: ScoreShuffler,
    ) -> None:
        super().__init__(
            field.context, field.plan.chain, stage, parent, update_id, shuffler, stored_only=False
        )
        self._plan = plan = field.plan
        self._candidates = candidates
        self._before = self._spent = field.spent
        # What it proposes must still be able to race, so its rollouts end first, and then its calls.
        self._left_at_first = self._left
        # A draft holds all of a skill's text, which may be more than goes into a prompt.
        self.room += max(0, plan.subject.draft.tokens - plan.original.tokens)
        self._played: dict[str, Snapshot] = {}

    def proposals(self) -> list[Proposal]:
        """The reason for an outcome has the race's true scores, which are not for every learner to see."""
        return [
            each._replace(outcome=candidate.why) if self._tells_scores or not candidate.pairs else each
            for each in super().proposals()
            for candidate in [self._candidates[each.update]]
        ]

    def _relay(self) -> RecordedRelay:
        return _BoundedRelay(self, self._recorder, self._model, super()._relay().seed)

    async def _call(self, name: str, request: Request) -> Reply:
        self.require_budget()
        return self.charged(await super()._call(name, request))

    async def _rollout(self, like: Trajectory | TaskName, snapshot: Snapshot) -> Trajectory | None:
        if snapshot.id not in self._played:
            self._played[snapshot.id] = self._plan.snapshot_of(self._plan.subject.files_of(snapshot))
        if self._left < max(self._left_at_first / 2, 2 * FIRST_PAIRS + 1):
            return None
        episodes = self._before.episodes
        self._spent += Spent(1, self._before.tokens // episodes, self._before.usd / episodes)
        return await super()._rollout(like, self._played[snapshot.id])

    @property
    def _left(self) -> float:
        return self._plan.allowance.episodes_left(self._spent)

    def require_budget(self) -> None:
        if self._left < self._left_at_first / 3:
            raise UnusableReply("The search's share of the budget is spent.")

    def charged(self, reply: Reply) -> Reply:
        usage = reply.usage
        usd = self._context.models.roles[self._model].pricing.of_reply(reply)
        self._spent += Spent(0, (usage.input_tokens or 0) + (usage.output_tokens or 0), usd or 0.0)
        return reply


class _BoundedRelay(RecordedRelay):
    def __init__(self, lab: _SearchLab, recorder: Recorder, model: str, seed: int) -> None:
        super().__init__(recorder, model, "learner", seed)
        self._lab = lab

    async def relay(self, key: str, request: Request, complete: Ask) -> Reply:
        self._lab.require_budget()
        return self._lab.charged(await super().relay(key, request, complete))
