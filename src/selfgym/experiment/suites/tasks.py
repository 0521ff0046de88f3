"""A set of terminal tasks and questions as a suite. Its tasks are listed, and dealt into splits."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from functools import cached_property
from itertools import zip_longest
from typing import TYPE_CHECKING

from selfgym.agents.harbor_config import check_agent
from selfgym.core.environment import Environment
from selfgym.core.rng import Rng
from selfgym.core.seeds import derive_seed
from selfgym.experiment.load import LoadedExperiment
from selfgym.experiment.suites.base import ListedTask, PromptSize, StepTokens, Suite, opening_tokens
from selfgym.experiment.suites.moment import Moment
from selfgym.graders.base import QUESTION_BRIEFING, full_reference
from selfgym.models.config import ModelConfig
from selfgym.replies import FORMATS
from selfgym.tasks.config import TasksConfig
from selfgym.tasks.questions.question import Question
from selfgym.tasks.suite import load_tasks
from selfgym.tasks.terminal.base import BaseTerminalEnvironment

if TYPE_CHECKING:
    from selfgym.tasks.terminal.images import NeededImage

# An estimate without a pilot assumes these lengths.
_TERMINAL_STEPS = 8
_COMMAND_TOKENS = 100  # This includes the reasoning that later prompts repeat.
# SEAGym's paper used about 770M tokens for some 720 episodes. These lengths give as much for one episode.
_BENCHMARK_STEPS = 50
_BENCHMARK_OUTPUT_TOKENS = 730
_OUTPUT_TOKENS = 200
_ANSWER_TOKENS = 10
_WHOLE_REPLY_TOKENS = 300
_MOST_TYPICAL_EPISODES = 200


class TaskSetSuite(Suite):
    is_pass_fail = True

    def __init__(self, config: TasksConfig, loaded: LoadedExperiment) -> None:
        self._seed = loaded.experiment.seed
        self._harbor = config.harbor
        self._max_steps = config.max_steps
        self._place = loaded.place
        self.tasks = load_tasks(config, loaded.folder, self._seed, loaded.place, loaded.default_sizes)
        self.name = self.tasks.name
        self.is_benchmark = self.tasks.has_terminal and bool(
            config.index or config.harbor or self.images(False)
        )
        has_whole_replies = any(grader and grader.briefing.form == "whole" for grader in self.tasks.graders)
        self.has_short_answers = not (self.tasks.has_terminal or has_whole_replies)
        self.notes = self.tasks.notes
        self.has_hidden_rule = self.tasks.differs_by_run
        self.clusters = self.tasks.clusters
        self.runs_share_tasks = self.tasks.fresh is None
        self.grades_in_sandbox = self.tasks.grades_in_sandbox
        self.graders = self.tasks.grader_names
        self._orders: dict[str, list[str]] = {}
        self.needs_sandbox = self.tasks.needs_sandbox

    @cached_property
    def used(self) -> Sequence[str]:
        """The tasks that are in some split. The rest are spare, and serve gates alone."""
        return [task for split, tasks in self.tasks.splits.items() if split != "spare" for task in tasks]

    def environment(self, task: str, view: str, moment: Moment) -> Environment:
        return self.tasks.environment(task, (self.pinned or moment).run)

    def version(self, task: str) -> str:
        return self.tasks.info(task).digest[:16]

    def threshold(self, task: str) -> float:
        return self.tasks.info(task).threshold

    def reference(self, task: str) -> str:
        found = self.tasks.task(task)
        return full_reference(found) if isinstance(found, Question) else ""

    def is_terminal(self, task: str) -> bool:
        return FORMATS[self.tasks.info(task).form].runs_commands

    def gate_tasks(self, run: int, update: int, count: int) -> tuple[str, ...]:
        return tuple(Rng(self._seed, "gate", run, update).sample(self.tasks.splits["spare"], count))

    def held_out_views(self, run: int, count: int | None, *, fresh: bool) -> Mapping[str, Sequence[str]]:
        splits = self.tasks.splits
        views = {
            "test": self.scheduled_tasks(run, "test"),
            "val": splits["val"],
            "ood": splits["ood"],
            "replay": splits["train"],
        }
        return {view: tasks[:count] for view, tasks in views.items() if tasks}

    def scheduled_tasks(self, run: int, view: str) -> Sequence[str]:
        """All the tasks of a split, or as many fresh ones of this run."""
        tasks = self.tasks.splits[view]
        return self.tasks.fresh.first(run, len(tasks)) if self.tasks.fresh and view == "test" else tasks

    def held_out_tasks(self, run: int, view: str, count: int) -> Sequence[str]:
        if self.tasks.fresh and view == "test":
            return self.tasks.fresh.first(run, count)
        if view not in self._orders:
            self._orders[view] = self._planned_order(view)
        return self._orders[view][:count]

    def _planned_order(self, view: str) -> list[str]:
        """Shuffles the view, since a split file may list it by topic. The clusters take turns.

        Each place comes from a hash, so adding a task leaves the others in their order.
        """

        def place(name: str) -> int:
            return derive_seed(self._seed, "order", view, name)

        members = defaultdict(list)
        for task in sorted(self.tasks.splits[view], key=place):
            members[self.clusters.get(task, task)].append(task)
        clusters = sorted(members, key=place)
        turns = zip_longest(*(members[name] for name in clusters))
        return [task for turn in turns for task in turn if task is not None]

    def held_out_count(self, view: str) -> int | None:
        return None if self.tasks.fresh and view == "test" else len(self.tasks.splits[view])

    def is_train_task(self, task: str | None, allowed: Container[str]) -> bool:
        return task is not None and task in allowed

    def require_playable(self, model: ModelConfig) -> None:
        self.tasks.require_contents()
        check_agent(self._harbor, model, self._place)

    def require_graders(self) -> None:
        self.tasks.require_graders()

    def images(self, with_spare: bool) -> Sequence["NeededImage"]:
        return self.tasks.images(with_spare)

    async def require_working_tests(self) -> None:
        await self.tasks.require_working_tests()

    @cached_property
    def prompt_size(self) -> PromptSize:
        briefings = {grader.briefing if grader else QUESTION_BRIEFING for grader in self.tasks.graders}
        if self.tasks.has_terminal:
            briefings.add(BaseTerminalEnvironment.briefing)
        return PromptSize(
            rules=max(map(opening_tokens, briefings)),
            observation=max(self.tasks.info(task).tokens for task in self.used),
        )

    def typical_episodes(self, view: str, steps: int | None) -> list[list[StepTokens]]:
        episodes = []
        usual_steps, output = _TERMINAL_STEPS, _OUTPUT_TOKENS
        if self.is_benchmark:
            usual_steps, output = min(_BENCHMARK_STEPS, self._max_steps), _BENCHMARK_OUTPUT_TOKENS
        stride = len(self.used) // _MOST_TYPICAL_EPISODES + 1
        for task in self.used[::stride]:
            later_steps = (steps or usual_steps) - 1 if self.is_terminal(task) else 0
            info = self.tasks.info(task)
            answer_tokens = _WHOLE_REPLY_TOKENS if info.form == "whole" else _ANSWER_TOKENS
            first = StepTokens(info.tokens, _COMMAND_TOKENS if later_steps else answer_tokens)
            episodes.append([first] + [StepTokens(output, _COMMAND_TOKENS)] * later_steps)
        return episodes

    @cached_property
    def judged_share(self) -> float:
        questions = (task for task in map(self.tasks.task, self.used) if isinstance(task, Question))
        return sum(task.grader is None or task.grader.needs_judge for task in questions) / len(self.used)

    def listed_tasks(self) -> Sequence[ListedTask]:
        return [ListedTask(task, self.tasks.info(task).domain, self.threshold(task)) for task in self.used]

    def overview(self) -> str:
        sizes = [f"{len(tasks):,} {split}" for split, tasks in self.tasks.splits.items() if tasks]
        fresh = " Each run draws test tasks of its own." if self.tasks.fresh else ""
        return f"Tasks: {', '.join(sizes)}.{fresh}"
