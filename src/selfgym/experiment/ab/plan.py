"""From an experiment file and two sides to all that a comparison may play."""

import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, Literal, NamedTuple

from selfgym.agents.harbor_config import check_start
from selfgym.core.errors import InputError
from selfgym.core.plugins import code_digest
from selfgym.core.seeds import digest
from selfgym.core.settings import validate
from selfgym.experiment.ab.sides import Sides
from selfgym.experiment.decide import require_attainable
from selfgym.experiment.fingerprint import identity
from selfgym.experiment.known_secrets import without_secrets
from selfgym.experiment.load import parse_experiment, without_learning
from selfgym.experiment.plan import Plan
from selfgym.experiment.settings import Decide
from selfgym.experiment.suites import Suite
from selfgym.experiment.suites.moment import Moment

# Unless the tasks are fixed, more repeats than this hardly narrow an interval that is over tasks.
MOST_REPEATS = 10


@dataclass(frozen=True)
class AbQuestion:
    """What the user asks of the two sides. Exactly one of `worth` and `margin` is needed."""

    worth: float | None = None
    margin: float | None = None
    fixed_tasks: bool = False
    max_episodes: int | None = None


class SuiteTask(NamedTuple):
    suite: Suite
    task: str


class AbPlan:
    def __init__(
        self,
        written: Mapping[str, Any],
        folder: Path,
        place: str,
        a: str,
        b: str,
        question: AbQuestion,
        file: Path | None,
    ) -> None:
        settings = _decide_settings(written.get("decide", {}), question, place)
        self.kind: Literal["worth", "margin"] = "worth" if question.margin is None else "margin"
        self.size = settings.worth  # On games, it is on the scale from the random to the reference player.
        self.max_episodes = settings.max_episodes
        self.fixed_tasks = question.fixed_tasks

        conditions = parse_experiment(without_learning(written), folder, place)
        if len(conditions) > 1:
            raise InputError(f"{place}: ab takes one model and no [sweep]. Choose a model with --model.")
        self.plan = Plan(replace(conditions[0], file=file))
        self.suites = list(self.plan.suites.values())
        self.view = "test" if self.suites[0].supply.held_out_count("test") != 0 else "ood"
        self.all_tasks = self.suites[0].supply.held_out_count(self.view)  # It is None for games.
        if self.all_tasks is not None and self.all_tasks < 2:
            raise InputError(f"{place}: a comparison needs at least 2 held-out tasks. Add more.")
        require_attainable(self.size, self.suites, f"--{self.kind}")
        if self.fixed_tasks and self.all_tasks is None:
            raise InputError(f"{place}: a game never runs out of seeds. Leave --fixed-tasks out.")

        tasks = self.plan.experiment.tasks
        harbor = tasks.harbor if tasks else None
        has_terminal = any(
            suite.describe(task).has_machine for suite, task in self.tasks(self.all_tasks or 1)
        )
        has_terminal = has_terminal and not (harbor and harbor.agent)
        sides = Sides(self.plan.answer_keys, folder)
        self.a, self.b = self.plan.agent.read_sides((a, b), sides, has_terminal)
        for side in (self.a, self.b):
            check_start(harbor, side.snapshot, side.name)
            side.snapshot, censor = without_secrets(side.snapshot, self.plan.loaded, self.plan.agent)
            side.taken = censor.in_data(side.taken)
        for suite in self.suites:
            if suite.traits.has_hidden_rule:
                suite.pinned = self._common_moment(suite, place)

    def _common_moment(self, suite: Suite, place: str) -> Moment:
        """A run's snapshot is tested on the hidden rule that it learned, so both sides must know the same."""
        for side in (self.a, self.b):
            if side.seed not in (None, self.plan.experiment.seed):
                raise InputError(
                    f"{place}: {side.name} learned the rule of {suite.name} under another seed. Set seed = "
                    f"{side.seed}."
                )
        moments = [side.moment for side in (self.a, self.b) if side.moment is not None]
        if len({moment.run for moment in moments}) > 1:
            raise InputError(
                f"Each run has its own hidden rule in {suite.name}, so snapshots of two runs cannot be "
                "compared. Give two of the same run."
            )
        return max(moments, default=Moment())

    @property
    def supply(self) -> int | None:
        """The episodes of B after which the tasks have run out, or None if they never do."""
        return None if self.all_tasks is None or self.fixed_tasks else MOST_REPEATS * self.all_tasks

    @property
    def cap(self) -> int:
        """The most episodes that B may play."""
        return min(self.max_episodes, self.supply or self.max_episodes)

    def tasks(self, count: int) -> Sequence[SuiteTask]:
        """The first tasks in their planned order. Several games take turns."""
        share = math.ceil(count / len(self.suites))
        by_suite = [
            [SuiteTask(suite, task) for task in suite.supply.held_out_tasks(0, self.view, share)]
            for suite in self.suites
        ]
        return [entry for turn in zip_longest(*by_suite) for entry in turn if entry][:count]

    def comparison_key(self) -> str:
        """The same key means the same comparison, which is resumed or shown again, and never tried anew."""
        sides = (self.a.snapshot.id, self.b.snapshot.id)
        tasks = self.plan.experiment.tasks
        parts = [
            identity(self.plan),
            self._code(),
            self._rules(),
            sides,
            self.kind,
            self.size,
            self.fixed_tasks,
        ]
        # The settings do not show the clusters that were found among the questions themselves.
        found = self.suites[0].supply.clusters if tasks and not tasks.cluster else {}
        return _hash([*parts, found] if found else parts)

    def baseline_key(self, models: Mapping[str, Any]) -> str:
        """Covers all that could change A's episodes, apart from each task's own version.

        `models` is what the servers have said about their limits and defaults.
        """
        settings = identity(self.plan)
        on_play = {
            key: settings[key]
            for key in ("seed", "prompt version", "model", "judge", "agent", "outside agent", "games")
        }
        on_tasks = settings["tasks"]
        # Fresh tasks are found by their ids alone, so all that makes them must be the same.
        if on_tasks and not on_tasks["endless"]:
            on_tasks = {key: on_tasks[key] for key in ("max_steps", "harbor", "graders")}
        reached = {key: (model["max_input_tokens"], model["defaults"]) for key, model in models.items()}
        return _hash([on_play, on_tasks, reached, self._code(), self._rules(), self.a.snapshot.id])

    def _rules(self) -> list[Moment | None]:
        return [suite.pinned for suite in self.suites]

    def _code(self) -> list[str | None]:
        experiment = self.plan.experiment
        names = [suite.traits.plugin for suite in self.suites if suite.traits.plugin]
        names += [model.name for model in (experiment.model, experiment.judge) if model]
        digests = [code_digest(name, self.plan.loaded.folder) for name in names]
        if own_code := self.plan.agent.code_digest(self.a.snapshot):
            digests.append(own_code)
        return digests


def _decide_settings(written: Any, question: AbQuestion, place: str) -> Decide:
    """The flags override the file's [decide]."""
    if question.worth is not None and question.margin is not None:
        raise InputError("Give --worth (is B better?) or --margin (is B not much worse?), not both.")
    own = dict(written) if isinstance(written, Mapping) else {}
    for flag, size in (("--worth", question.worth), ("--margin", question.margin)):
        if size is not None:
            if not 0 < size < 1e100:
                raise InputError(f"{flag} must be above 0, such as 0.05 for five points of success rate.")
            own["worth"] = size
    if "worth" not in own:
        raise InputError(
            "Say what matters: --worth 0.05 asks whether B is better, and --margin 0.02 whether it is at "
            "most that much worse."
        )
    if question.max_episodes is not None:
        own["max_episodes"] = question.max_episodes
    return validate(Decide, own, f"{place}, [decide]")


def _hash(value: object) -> str:
    return digest(json.dumps(value, sort_keys=True, default=str).encode())
