"""The tasks of a `[tasks]` table as a suite. They are listed, and dealt into splits."""

from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from selfgym.agents.harbor_config import check_agent
from selfgym.core.environment import Environment
from selfgym.experiment.load import LoadedExperiment
from selfgym.experiment.suites.base import (
    Needs,
    PromptSize,
    StepTokens,
    Suite,
    TaskFacts,
    Traits,
    opening_tokens,
)
from selfgym.experiment.suites.moment import Moment
from selfgym.experiment.suites.supply import ListedSupply
from selfgym.models.config import ModelConfig
from selfgym.tasks.config import TasksConfig
from selfgym.tasks.suite import TaskSuite, load_tasks

if TYPE_CHECKING:
    from selfgym.tasks.terminal.images import NeededImage

# An estimate without a pilot assumes these lengths.
_USUAL_STEPS = 8
_COMMAND_TOKENS = 100  # This includes the reasoning that later prompts repeat.
# SEAGym's paper used about 770M tokens for some 720 episodes. These lengths give as much for one episode.
_BENCHMARK_STEPS = 50
_BENCHMARK_OUTPUT_TOKENS = 730
_OUTPUT_TOKENS = 200
_ANSWER_TOKENS = 10
_WHOLE_REPLY_TOKENS = 300
_MOST_TYPICAL_EPISODES = 200


class TaskSetSuite(Suite):
    supply: ListedSupply

    def __init__(self, config: TasksConfig, loaded: LoadedExperiment) -> None:
        experiment = loaded.experiment
        self._max_steps = config.max_steps
        loads_skills = experiment.agent.load_skills == "on demand" or loaded.other_skills is not None
        self.tasks = tasks = load_tasks(
            config,
            loaded.folder,
            experiment.seed,
            loaded.place,
            loaded.default_sizes,
            has_judge=experiment.judge is not None,
            offers_shell=experiment.agent.isolation == "sandbox"
            and (experiment.agent.is_outside or loads_skills),
        )
        self.name = tasks.name
        self.supply = ListedSupply(tasks, experiment.seed)
        self.needs = _TaskNeeds(tasks, config, loaded.place)
        forms = {briefing.form for briefing in tasks.briefings}
        sizes = [f"{len(ids):,} {split}" for split, ids in tasks.splits.items() if ids]
        fresh = " Each run draws test tasks of its own." if tasks.fresh else ""
        harbor = config.harbor
        self._has_servers = bool(config.mcp)
        self._has_native_shell = experiment.agent.tool_calls == "native"
        scripts = [f"{word}:" for server in config.mcp for word in server.command if word.endswith(".py")]
        self.traits = Traits(
            code=[*tasks.code, *scripts],
            notes=tasks.notes,
            overview=f"Tasks: {', '.join(sizes)}.{fresh}",
            players=() if "conversation" in forms else ("random", "reference"),
            has_short_answers=forms <= {"answer"} and not config.mcp,
            has_hidden_rule=tasks.differs_by_run,
            checks_loading=tasks.checks_loading,
            is_benchmark=tasks.has_terminal and bool(config.index or harbor or tasks.images(False)),
            record_folders=[loaded.folder / harbor.trials] if harbor and harbor.trials else [],
        )

    def environment(self, task: str, view: str, moment: Moment) -> Environment:
        return self.tasks.environment(task, (self.pinned or moment).run)

    def describe(self, task: str) -> TaskFacts:
        found, info = self.tasks.task(task), self.tasks.info(task)
        return TaskFacts(
            info.version,
            found.threshold,
            found.shown_reference,
            info.domain,
            found.has_machine,
            found.is_one_reply and not self._has_servers,
            found.resources,
            found.is_conversation or self._has_servers or (found.has_machine and self._has_native_shell),
            found.judge_form,
        )

    @cached_property
    def prompt_size(self) -> PromptSize:
        return PromptSize(
            rules=max(map(opening_tokens, self.tasks.briefings)) + self.tasks.unseen_tokens,
            observation=max(self.tasks.info(task).tokens for task in self.supply.listed),
        )

    def typical_episodes(self, view: str, steps: int | None) -> list[list[StepTokens]]:
        episodes, listed = [], self.supply.listed
        usual_steps, output = _USUAL_STEPS, _OUTPUT_TOKENS
        if self.traits.is_benchmark:
            usual_steps, output = min(_BENCHMARK_STEPS, self._max_steps), _BENCHMARK_OUTPUT_TOKENS
        for task in map(self.tasks.task, listed[:: len(listed) // _MOST_TYPICAL_EPISODES + 1]):
            later_steps = 0 if task.is_one_reply else (steps or task.usual_steps or usual_steps) - 1
            answer_tokens = _WHOLE_REPLY_TOKENS if task.briefing.form == "whole" else _ANSWER_TOKENS
            first = StepTokens(task.tokens(), _COMMAND_TOKENS if later_steps else answer_tokens)
            episodes.append([first] + [StepTokens(output, _COMMAND_TOKENS)] * later_steps)
        return episodes


class _TaskNeeds(Needs):
    def __init__(self, tasks: TaskSuite, config: TasksConfig, place: str) -> None:
        self._tasks = tasks
        self._harbor = config.harbor
        self._place = place
        self.roles = tasks.roles
        self.graders = tasks.graders
        self.sandbox = tasks.needs_sandbox
        self.machines = tasks.has_terminal or tasks.has_folders

    def require_playable(self, model: ModelConfig) -> None:
        self._tasks.require_contents()
        check_agent(self._harbor, model, self._place)

    def images(self, with_spare: bool) -> Sequence["NeededImage"]:
        return self._tasks.images(with_spare)

    async def require_working_tests(self) -> None:
        await self._tasks.require_working_tests()
