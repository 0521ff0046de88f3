"""From a prompt or skill and an experiment to a search. All that needs no model is checked here."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

from msgspec import structs

from selfgym.core.errors import InputError, UnusableReply
from selfgym.core.messages import Usage
from selfgym.core.plugins import digest_with_imports
from selfgym.core.seeds import derive_seed, digest
from selfgym.core.settings import validate
from selfgym.core.snapshot import Snapshot
from selfgym.core.text import counted
from selfgym.experiment.answer_keys import answer_paths
from selfgym.experiment.fingerprint import identity
from selfgym.experiment.given import Asked, GivenPlan
from selfgym.experiment.known_secrets import without_secrets
from selfgym.experiment.load import SPLIT_KEYS, merged, parse_experiment, without_learning
from selfgym.experiment.plan import Plan
from selfgym.experiment.search.allowance import Allowance, confirmable_gain, fewest_pairs
from selfgym.experiment.search.own_evals import OwnEvals
from selfgym.experiment.search.patch import EditedTree, Files
from selfgym.experiment.search.sealed_inputs import SealedInputs
from selfgym.experiment.search.subject import Subject, holds, main_file, subject_path
from selfgym.experiment.settings import Schedule
from selfgym.experiment.suites import Suite
from selfgym.experiment.suites.tasks import TaskSetSuite
from selfgym.models.address import describe_address
from selfgym.models.prices import Pricing
from selfgym.skills.agent_files import GivenSide
from selfgym.stats.race import FIRST_PAIRS
from selfgym.store.searches import Spent
from selfgym.tasks.clusters import end_of_cluster
from selfgym.tasks.evals.case import Case

FEWEST_CASES = 6
_WORTH = 0.1
_LEAST_WORTH = 0.005  # A race may take 2 / worth² pairs.
_SEALED = 0.5
_BATCH = 8
_FEWEST_KEPT_APART = 24  # With fewer tasks in the search, each takes its turn in both.
_FEWEST_IN_SEARCH = 4 * FIRST_PAIRS
_FLAGS = {"episodes": "--max-episodes", "tokens": "budget.tokens", "usd": "--usd"}


@dataclass(frozen=True)
class Wanted:
    learner: str | Mapping[str, Any] | None = None
    worth: float | None = None
    usd: float | None = None
    max_episodes: int | None = None
    candidates: int = 50
    fixed_tasks: bool | None = None


class SearchPlan:
    def __init__(
        self,
        path: str,
        written: Mapping[str, Any],
        folder: Path,
        place: str,
        wanted: Wanted,
        file: Path | None,
    ) -> None:
        self._path = subject_path(path)
        self.most_candidates = wanted.candidates
        if wanted.candidates < 1 or (wanted.max_episodes is not None and wanted.max_episodes < 1):
            raise InputError("--candidates and --max-episodes must be at least 1.")
        if "games" in written:
            raise InputError(f"{place}: improve takes tasks. To learn on games, use `selfgym run`.")
        if "model" not in written:
            raise InputError("Name the model that plays, as in --model anthropic/NAME.")
        if wanted.usd is not None:
            written = merged(written, {"budget": {"usd": wanted.usd}})
        is_own = Path(self._path).is_dir() and _names_no_tasks(written)
        self._evals = evals = OwnEvals(self._path, written, file) if is_own else None
        written = _with_seal(evals.written if evals else written, place)
        side, others = (evals.side, evals.other_skills) if evals else (self._path, None)
        decide = written.get("decide")
        has_worth = wanted.worth is not None or (isinstance(decide, Mapping) and "worth" in decide)
        asked = Asked(wanted.worth if has_worth else _WORTH, fixed_tasks=wanted.fixed_tasks)
        # This is the original against itself, until there is a winner.
        self._given = given = GivenPlan(written, folder, place, side, side, asked, file, others)
        assert given.comparison.rule is not None
        self._rule = structs.replace(given.comparison.rule, guards_checks=given.comparison.tasks is not None)
        self.worth = self._rule.size
        if self.worth < _LEAST_WORTH:
            raise InputError(f"No search can find so small a gain. Raise --worth to at least {_LEAST_WORTH}.")
        listed, loaded = given.sides.list(self._path), given.plan.loaded
        assert listed is not None
        [suite] = given.suites
        views = suite.supply.held_out_views(0, None, fresh=False)
        self.sealed = list(views[given.comparison.key.view])
        self._inputs = inputs = SealedInputs(
            _cases_among(self.sealed, suite),
            _cases_among([*views.get("replay", ()), *views.get("val", ())], suite),
            answer_paths(loaded),
            listed.listing.read(main_file(listed.listing)) or b"",
        )
        self.subject = Subject(
            listed,
            given.a,
            lambda draft: without_secrets(draft, loaded, given.plan.agent)[0],
            inputs.is_input,
        )
        # An agent could print them for the learner, so the search is played without them.
        self._hidden = dict.fromkeys(inputs.paths_in(given.a.snapshot))
        self.original = given.a.snapshot.edit(self._hidden)
        others = others and others.edit(dict.fromkeys(inputs.paths_in(others)))
        self._tree_of = cache(EditedTree)
        self._side_of(self.subject.files)  # From now on, it does not matter what becomes of the files.

        learning = without_learning(written) | {"learners": [_learner_of(written, wanted.learner, place)]}
        [loaded] = parse_experiment(learning, folder, place)
        self.plan = Plan(
            replace(loaded, file=file, other_skills=others, sealed_files=inputs.on_disk(self.subject.inputs))
        )
        self.notes = [*(evals.notes if evals else ()), *self.plan.notes]
        self._require_text()
        [self.suite] = self.plan.suites.values()
        chain = next(self.plan.chains())
        self.train, self.race = self._divided(sorted(chain.train_tasks))
        self.chain = replace(chain, train_tasks=frozenset(self.train))
        # Where the two are the same tasks, a batch leaves half of them for the race.
        most = math.ceil(len(self.train) / 2) if self.train == self.race else len(self.train)
        self.batch_size = min(most, _batch_size(written, place))
        budget = self.plan.experiment.budget
        is_guarded = isinstance(self.suite, TaskSetSuite) and any(
            self.suite.tasks.task(task).names_checks for task in self.sealed
        )
        guarded = len(self.sealed) if is_guarded else 0
        self.allowance = Allowance(self.worth, wanted.max_episodes, budget.tokens, budget.usd, guarded)
        self._require_budget()

    def _require_text(self) -> None:
        [learner] = self.plan.learners
        traits = learner.traits
        if traits.trains or traits.votes or traits.keeps_home or traits.retrieval or learner.retrieval:
            raise InputError(
                f"{learner.place}: a patch cannot hold what it learns. Choose one such as skillopt."
            )
        if learner.config.gate:
            raise InputError(f'{learner.place}: the race is its gate. Remove "gate".')

    def _divided(self, tasks: Sequence[str]) -> tuple[Sequence[str], Sequence[str]]:
        """The tasks that the learner sees, and those of the race. On seen ones, memorising would win."""
        supply, seed = self.suite.supply, self.plan.experiment.seed
        val = supply.held_out_views(0, None, fresh=False).get("val", ())
        count = len(tasks) + len(val)
        if not tasks or count + len(self.sealed) < FEWEST_CASES:
            raise InputError(
                f"{self.plan.loaded.place}: there are {counted(count, 'task')} to search on and "
                f"{len(self.sealed):,} to confirm on. improve needs at least {FEWEST_CASES} cases in all, "
                "and some of each kind. Add more."
            )
        tasks = sorted(tasks, key=lambda task: derive_seed(seed, "search", supply.clusters.get(task, task)))
        if val:
            return tasks, val
        seen = end_of_cluster(tasks, count // 3, supply.clusters)
        is_apart = count >= _FEWEST_KEPT_APART and count - seen >= FIRST_PAIRS
        return (tasks[:seen], tasks[seen:]) if is_apart else (tasks, tasks)

    @cached_property
    def _usual_episode(self) -> Spent:
        """It is on the low side, since the model's own replies may be far longer."""
        fixed = self.suite.prompt_size.rules + self.original.tokens
        episodes = self.suite.typical_episodes("test", None)
        read = round(fmean(sum(fixed + step.observation for step in steps) for steps in episodes))
        written = round(fmean(sum(step.action for step in steps) for steps in episodes))
        usd = Pricing(self.plan.experiment.model).estimate(Usage(input_tokens=read, output_tokens=written))
        return Spent(1, read + written, usd or 0.0)

    def _require_budget(self) -> None:
        unit, episodes = self.allowance.tightest(self._usual_episode)
        pairs = fewest_pairs(self._rule, self._given.comparison.tasks) if unit else 0
        least = 2 * max(2 * pairs, 2 * self.allowance.guarded, _FEWEST_IN_SEARCH)
        if episodes < least:
            amount = getattr(self._usual_episode, unit) * least
            shown = f"{1.1 * amount:.2g}" if unit == "usd" else amount
            raise InputError(
                f"The budget is too small to confirm anything. It allows about {int(episodes):,} of the "
                f"{least:,} episodes that even a change from all wrong to all right needs. Raise "
                f"{_FLAGS[unit]} to at least {shown}, and to several times that for a modest gain."
            )

    @property
    def forecast(self) -> str:
        """What the sealed tasks can confirm."""
        episodes = self.allowance.tightest(self._usual_episode)[1]
        pairs = min(self._rule.cap, self.allowance.kept_back(episodes) / 2)
        if not self._rule.these_tasks:  # Repeats hardly help that claim.
            pairs = min(pairs, self._given.comparison.tasks or pairs)
        gain = max(self.worth, confirmable_gain(pairs))
        scope = "on these very tasks" if self._rule.these_tasks else "on tasks like them"
        return (
            f"Sealed: {counted(len(self.sealed), 'task')}, which the search on the other "
            f"{len({*self.train, *self.race}):,} never sees. With the {2 * int(pairs):,} episodes that "
            f"are kept back, they can confirm a gain of about {gain:.2g} {scope}."
        )

    @cached_property
    def key(self) -> str:
        """The same key means the same search, whatever its budget."""
        [learner] = self.plan.learners
        code = digest_with_imports(learner.config.name, self.plan.loaded.folder)
        parts = [self._given.key, identity(self.plan), code, learner.traits.version, self.subject.draft.id]
        return digest(json.dumps([*parts, self.batch_size], sort_keys=True, default=str).encode())

    @property
    def addresses(self) -> list[str | None]:
        proposer = self.plan.learners[0].config.model
        return [*self._given.addresses, describe_address(proposer) if proposer else None]

    def snapshot_of(self, files: Files) -> Snapshot:
        """What plays in the search, once these files are written. Raises UnusableReply if it could not."""
        return self._side_of(files).snapshot.edit(self._hidden)

    def _side_of(self, files: Files) -> GivenSide:
        """All that the agent gets once these files are written."""
        sides = replace(self._given.sides, tree=lambda side: self._tree_of(side).with_files(files))
        place = self.subject.place
        try:
            written = self._evals.side_in(sides.tree(place)) if self._evals else self._path
            [side] = self._given.read_sides([written], sides)
        except InputError as error:
            raise UnusableReply(str(error)) from None
        for path in sorted(files.keys() - self.subject.files.keys()):
            if not holds(side.taken, name := path.relative_to(place).as_posix()):
                raise UnusableReply(f"It writes {name}, which no agent is shown.")
        for name in side.taken.keys() - self._given.a.taken.keys():
            content = side.taken[name]
            if (content.encode() if isinstance(content, str) else content) in self._inputs:
                raise UnusableReply("It names or imports a file that is the input of a case.")
        return side

    def confirmation(self, winner: Snapshot, number: int, spent: Spent) -> GivenPlan:
        """The winning draft against the original, with the episodes that the search has left."""
        side, rule = self._side_of(self.subject.files_of(winner)), self._rule
        side.name = f"candidate {number}"
        if self.allowance.episodes:
            left = (self.allowance.episodes - spent.episodes) // 2
            if left < rule.first_units:
                raise InputError(f"The search has played {spent.episodes:,} episodes. Raise --max-episodes.")
            rule = structs.replace(rule, cap=min(rule.cap, left))
        return self._given.against(side, rule)


def _cases_among(tasks: Sequence[str], suite: Suite) -> list[Case]:
    found = map(suite.tasks.task, tasks) if isinstance(suite, TaskSetSuite) else ()
    return [task for task in found if isinstance(task, Case)]


def _names_no_tasks(written: Mapping[str, Any]) -> bool:
    tasks = written.get("tasks", {})
    return isinstance(tasks, Mapping) and not (tasks.keys() & {"sources", "index"} or "preset" in written)


def _with_seal(written: Mapping[str, Any], place: str) -> Mapping[str, Any]:
    """Splits that the user has given hold, and `test` is then what is sealed."""
    tasks = written.get("tasks")
    if _names_no_tasks(written):
        raise InputError(f'{place}: a prompt needs tasks. Give --config a file with "sources" under [tasks].')
    if not isinstance(tasks, Mapping) or SPLIT_KEYS & tasks.keys() or "preset" in written:
        return written
    return {**written, "tasks": {"sealed": _SEALED, "ood": {}, **tasks}}


def _learner_of(written: Mapping[str, Any], wanted: str | Mapping[str, Any] | None, place: str) -> Any:
    """A name picks its table out of the experiment's learners, if that has one."""
    listed = written.get("learners", [])
    listed = listed if isinstance(listed, list) else [listed]
    if wanted is None:
        if len(listed) > 1:
            raise InputError(f"{place}: improve takes one learner. Choose it with --learner.")
        return next(iter(listed), "skillopt")
    tables = [each for each in listed if isinstance(each, Mapping)]
    return next((each for each in tables if wanted in (each.get("label"), each.get("name"))), wanted)


def _batch_size(written: Mapping[str, Any], place: str) -> int:
    return validate(Schedule, written.get("schedule", {}), f"{place}, [schedule]").batch_size or _BATCH
