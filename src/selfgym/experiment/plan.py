"""From an experiment to all that will be played. Whatever can be checked without a model is checked here."""

import copy
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from selfgym.core.answer_keys import AnswerKeys
from selfgym.core.comparison import Comparison
from selfgym.core.errors import InputError, suggestion
from selfgym.core.files import find_path
from selfgym.core.snapshot import Snapshot, code_of
from selfgym.core.snapshot_folder import read_users_folder
from selfgym.experiment.agent import PlannedAgent
from selfgym.experiment.answer_keys import answer_keys, private_paths
from selfgym.experiment.comparisons import Deciding, early_episodes, gain_comparisons
from selfgym.experiment.known_secrets import without_secrets
from selfgym.experiment.learners import PlannedLearner, plan_learner
from selfgym.experiment.load import LoadedExperiment
from selfgym.experiment.schedule import Chain, Curriculum
from selfgym.experiment.schedule.games import GameCurriculum
from selfgym.experiment.settings import GameConfig
from selfgym.experiment.suites import Suite
from selfgym.experiment.suites.games import GameSuite
from selfgym.models.config import ModelConfig

if TYPE_CHECKING:
    from selfgym.agents.mcp_servers import McpServers
    from selfgym.graders import Grader

MAX_EPISODES = 20_000_000


class ScheduledView(NamedTuple):
    """One view that a learner plays at one checkpoint."""

    suite: str
    learner: str
    view: str
    checkpoint: int


class Plan:
    def __init__(self, loaded: LoadedExperiment) -> None:
        self.loaded = loaded
        self.experiment = loaded.experiment
        self.learners = [plan_learner(loaded, config) for config in self.experiment.learners]
        self.lenders: Mapping[
            str, str
        ] = {}  # For a learner that plays in another condition, that one's name.
        self.curriculum = _curriculum_of(loaded)
        self.suites = {suite.name: suite for suite in self.curriculum.suites}
        # A learner such as the placebo may also ask to play games on which nothing is evaluated.
        self.playable = dict(self.suites)
        for learner in self.learners:
            for name in learner.traits.other_games:
                self.playable[name] = self.playable.get(name) or self.find_suite(name, learner.place)
        self.agent = agent_of(loaded)
        if loaded.other_skills is not None:
            self.agent.require_loading_skills("the agent must load skills on demand")
        elif any(suite.traits.checks_loading for suite in self.suites.values()):
            self.agent.require_loading_skills("some cases check whether a skill gets loaded")
        self.servers = _servers_of(loaded)
        for learner in self.learners:
            self.agent.require_learner(learner)
        self.start, _ = without_secrets(self.agent.first_snapshot(self._read_start()), loaded, self.agent)
        self._check_train_on()
        self._check_worlds()
        self._check_sampling()
        self.curriculum.check(self.learners, self.start)
        self._check_size()
        self.deciding = None
        if self.experiment.decide:
            self.deciding = Deciding(self.experiment.decide, loaded, self.learners, self.suites, self.one_run)

    def borrowing(self, lenders: Mapping[str, str]) -> "Plan":
        """The same plan without the work of the learners that other conditions play."""
        if not lenders:
            return self
        plan = copy.copy(self)
        plan.lenders = lenders
        plan.one_run = Counter({key: n for key, n in self.one_run.items() if key.learner not in lenders})
        plan.deciding = self.deciding and self.deciding.without(lenders)
        vars(plan).pop("early_episodes", None)
        return plan

    @property
    def own_learners(self) -> list[PlannedLearner]:
        return [learner for learner in self.learners if learner.label not in self.lenders]

    @cached_property
    def answer_keys(self) -> AnswerKeys:
        return answer_keys(self.loaded)

    @cached_property
    def answers_nearby(self) -> list[Path]:
        """Whatever gives answers away within the experiment's folder. It is searched for only once."""
        return list(self.answer_keys.within(self.loaded.folder.resolve()))

    def suites_named(self, name: str) -> list[Suite]:
        """The suite of this name, or else those that it joins by "+"."""
        return [self.suites[each] for each in ([name] if name in self.suites else name.split("+"))]

    def find_suite(self, name: str, place: str) -> Suite:
        """The experiment's suite of this name, or else the game of this name with its default options."""
        return self.suites.get(name) or GameSuite(GameConfig(name=name), self.loaded, place)

    def _read_start(self) -> Snapshot:
        if self.experiment.start is None:
            return Snapshot()
        folder = find_path(self.loaded.folder, self.experiment.start)
        try:
            snapshot = read_users_folder(folder, self.answer_keys)
        except InputError as error:
            raise InputError(f"{self.loaded.place}: start: {error}") from None
        self.agent.require_valid_skills(snapshot, str(folder))
        if not self.agent.would_use(snapshot):
            raise InputError(
                f"{self.loaded.place}: start: {folder} holds nothing that an agent would use. "
                'Give a folder that "selfgym snapshot export" wrote, or one with system.md or memory/.'
            )
        return snapshot

    def _check_train_on(self) -> None:
        for learner in self.learners:
            for name in learner.config.train_on or ():
                if name not in self.suites:
                    fix = suggestion(name, self.suites)
                    raise InputError(f'{learner.place}: train_on: "{name}" is not in games. {fix}')

    def _check_worlds(self) -> None:
        for learner in self.learners:
            for name in learner.config.train_on or self.suites:
                if learner.traits.needs_worlds and self.suites[name].ideal is None:
                    raise InputError(
                        f"{learner.place}: it learns only on worlds that have an ideal learner, such as "
                        f"triage, and {name} is not one. Give it an experiment of its own."
                    )

    def _check_sampling(self) -> None:
        for learner in self.learners:
            if learner.traits.needs_sampling and self.experiment.model.temperature == 0:
                raise InputError(
                    f"{learner.place}: it needs replies that differ. Raise model.temperature above 0."
                )
            can_vote = not self.agent.makes_own_requests and all(
                suite.traits.has_short_answers for suite in self.suites.values()
            )
            if learner.traits.votes and not can_vote:
                raise InputError(
                    f"{learner.place}: only the built-in agent's short answers and actions can be voted on, "
                    "and not commands or whole replies. Remove this learner."
                )

    def _check_size(self) -> None:
        """Tries a lower bound first, so that a huge plan is refused without going through its stages."""
        fewest = sum(map(self.curriculum.fewest_episodes, self.learners)) * self.experiment.runs
        if fewest > MAX_EPISODES or self.episodes > MAX_EPISODES:
            raise InputError(
                f"{self.loaded.place}: the plan has more than {MAX_EPISODES:,} episodes. "
                "Lower runs, or the schedule."
            )

    @property
    def notes(self) -> list[str]:
        """What the user should know about how the tasks and the agent's files were read."""
        return [*(note for suite in self.suites.values() for note in suite.traits.notes), *self.agent.notes]

    def require_tasks(self) -> None:
        """Raises InputError unless the tasks can be played on this machine and with this model."""
        for suite in self.suites.values():
            suite.needs.require_playable(self.experiment.model)
        self.agent.require_playable(self.needs_machines)
        if self.servers:
            self.servers.require_programs()

    @property
    def is_portable(self) -> bool:
        """Whether another machine can play its episodes."""
        return self.agent.is_portable and self.servers is None

    @property
    def needs_machines(self) -> bool:
        return any(suite.needs.machines for suite in self.suites.values())

    @property
    def role_models(self) -> dict[str, ModelConfig]:
        """The model of each role that environments ask."""
        roles = (role for suite in self.suites.values() for role in suite.needs.roles if role != "agent")
        return dict.fromkeys(roles, self.experiment.model) | self.experiment.role_models

    @property
    def graders(self) -> list["Grader"]:
        return [grader for suite in self.suites.values() for grader in suite.needs.graders]

    def chains(self, runs: int | None = None) -> Iterator[Chain]:
        for run in range(runs or self.experiment.runs):
            for learner in self.own_learners:
                yield from self.curriculum.chains(run, learner)

    @cached_property
    def one_run(self) -> Counter[ScheduledView]:
        """The number of scheduled episodes of each view. Every run has the same numbers."""
        counts = Counter[ScheduledView]()
        for chain in self.chains(runs=1):
            for stage in chain.stages():
                for suite, view, tasks in (*stage.evaluations, *stage.batch):
                    key = ScheduledView(suite.name, chain.learner.label, view, stage.checkpoint)
                    counts[key] += len(tasks)
        return counts

    def comparisons(self, family: int) -> list[Comparison]:
        """`family` is the number of sequential tests in the whole folder."""
        found = gain_comparisons(self.one_run).values()
        return [self.deciding.with_rule(each, family) if self.deciding else each for each in found]

    @property
    def is_steady(self) -> bool:
        return all(model.is_steady for model in (self.experiment.model, *self.role_models.values()))

    @cached_property
    def early_episodes(self) -> dict[tuple[str, str, str], int]:
        """What the first snapshot plays at the start of a run, although it plays all again at the end."""
        return {} if self.is_steady or self.deciding else early_episodes(self.one_run)

    @property
    def episodes(self) -> int:
        """This leaves out gates, learners' own rollouts and the extra evaluation of the best snapshot."""
        return self.one_run.total() * self.experiment.runs

    @property
    def needs_sandbox(self) -> bool:
        return (
            any(suite.needs.sandbox for suite in self.suites.values())
            or any(learner.traits.needs_sandbox for learner in self.learners)
            or bool(code_of(self.start) or self.servers)
        )


def agent_of(loaded: LoadedExperiment) -> PlannedAgent:
    if not loaded.experiment.agent.is_outside:
        return PlannedAgent(loaded)
    # Other experiments should not wait for its libraries.
    from selfgym.experiment.outside_agent import PlannedOutsideAgent

    return PlannedOutsideAgent(loaded)


def _servers_of(loaded: LoadedExperiment) -> "McpServers | None":
    tasks = loaded.experiment.tasks
    if not tasks or not tasks.mcp:
        return None
    from selfgym.agents.mcp_servers import McpServers

    return McpServers(tasks.mcp, loaded.folder, loaded.place, partial(private_paths, loaded))


def _curriculum_of(loaded: LoadedExperiment) -> Curriculum:
    if loaded.experiment.tasks is None:
        return GameCurriculum(loaded)
    # Reading tasks needs large libraries, which an experiment on games should not wait for.
    from selfgym.experiment.schedule.tasks import TaskCurriculum

    return TaskCurriculum(loaded.experiment.tasks, loaded)


def plan_conditions(conditions: Sequence[LoadedExperiment]) -> list[Plan]:
    """Models are comparable only if they meet one user and one judge, so none may play those for itself."""
    plans = [Plan(condition) for condition in conditions]
    for role in ("user", "judge"):
        asking = [plan for plan in plans if any(each.needs.roles.get(role) for each in plan.suites.values())]
        own = [plan for plan in asking if role not in plan.experiment.role_models]
        if len({plan.experiment.model.name for plan in own}) > 1:
            raise InputError(
                f"{own[0].loaded.place}: each model of this sweep would be its own {role}, so their scores "
                f"could not be compared. Name one for all, in a table [{role}]."
            )
    return plans
