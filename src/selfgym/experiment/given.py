"""From an experiment file and two sides that the user has given to the comparison of them."""

import copy
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import structs

from selfgym.agents.harbor_config import check_start
from selfgym.core.comparison import (
    FEW_TASKS,
    FIRST_TASKS,
    MEAN_FALL,
    MOST_PAIRS_A_TASK,
    MOST_PAIRS_FOR_MEAN,
    Comparison,
    ComparisonKey,
    Question,
    Rule,
    Side,
)
from selfgym.core.errors import InputError
from selfgym.core.plugins import digest_with_imports
from selfgym.core.seeds import digest
from selfgym.core.settings import validate
from selfgym.core.snapshot import Snapshot
from selfgym.core.text import counted, printable
from selfgym.experiment.comparisons import held_out_in_turn, require_attainable
from selfgym.experiment.fingerprint import identity
from selfgym.experiment.known_secrets import without_secrets
from selfgym.experiment.load import CANDIDATE, parse_experiment, without_learning
from selfgym.experiment.plan import Plan
from selfgym.experiment.settings import Decide
from selfgym.experiment.suites import Suite
from selfgym.experiment.suites.moment import Moment
from selfgym.models.address import describe_address
from selfgym.models.config import ModelConfig
from selfgym.skills.agent_files import PROSE, GivenSide
from selfgym.skills.sides import Sides, is_runs_snapshot

# More repeats than this hardly narrow an interval that is about new tasks.
_MOST_REPEATS = 10


@dataclass(frozen=True)
class Asked:
    """What the user asks of the two sides. Without `worth` or `margin`: did anything break?"""

    worth: float | None = None
    margin: float | None = None
    fixed_tasks: bool | None = None  # By default, the claim is about these tasks wherever they are listed.
    max_episodes: int | None = None


class GivenPlan:
    def __init__(
        self,
        written: Mapping[str, Any],
        folder: Path,
        place: str,
        a: str | GivenSide,
        b: str | GivenSide,
        asked: Asked,
        file: Path | None,
        other_skills: Snapshot | None = None,
    ) -> None:
        """A side is given as the user writes it, or has been read already."""
        has_learned = any(isinstance(side, str) and is_runs_snapshot(side) for side in (a, b))
        settings = without_learning(written, keeps_splits=has_learned and "learners" in written)
        conditions = parse_experiment(settings, folder, place)
        if len(conditions) > 1:
            raise InputError(f"{place}: ab takes one model and no [sweep]. Choose a model with --model.")
        self.plan = Plan(replace(conditions[0], file=file, other_skills=other_skills))
        self.suites = list(self.plan.suites.values())
        supply = self.suites[0].supply
        view = "test" if supply.held_out_count("test") != 0 else "ood"
        count = supply.held_out_count(view)
        rule = rule_of(written.get("decide", {}), asked, count, place)
        require_attainable(rule.size, self.suites, f"--{rule.question}")

        tasks = self.plan.experiment.tasks
        harbor = tasks.harbor if tasks else None
        first_tasks = held_out_in_turn(self.suites, 0, view, count or 1)
        has_terminal = any(suite.describe(task).has_machine for suite, task in first_tasks)
        self._has_terminal = has_terminal and not (harbor and harbor.agent)
        self.sides = Sides(self.plan.answer_keys, folder)
        self.a, self.b = self.read_sides((a, b), self.sides)
        for side in (self.a, self.b):
            _require_unseen(side, first_tasks, place)
        for suite in self.suites:
            if suite.traits.has_hidden_rule:
                suite.pinned = self._common_moment(suite, place)
        key = ComparisonKey("+".join(self.plan.suites), CANDIDATE, view)
        self.comparison = Comparison(key, _side(self.a, 0), _side(self.b, 1), count, rule)

    def read_sides(self, written: Sequence[str | GivenSide], sides: Sides) -> list[GivenSide]:
        tasks, agent = self.plan.experiment.tasks, self.plan.agent
        found = [
            replace(each, snapshot=agent.first_snapshot(each.snapshot))
            for each in written
            if isinstance(each, GivenSide)
        ]
        found = found or agent.read_sides(list(map(str, written)), sides, self._has_terminal)
        for side in found:
            check_start(tasks.harbor if tasks else None, side.snapshot, side.name)
            side.snapshot, censor = without_secrets(side.snapshot, self.plan.loaded, self.plan.agent)
            side.taken = censor.in_data(side.taken)
        return found

    def against(self, b: GivenSide, rule: Rule) -> "GivenPlan":
        """The comparison of the same A on the same tasks, with another B and rule."""
        other = copy.copy(self)
        other.b, other.comparison = b, structs.replace(self.comparison, b=_side(b, 1), rule=rule)
        vars(other).pop("key", None)
        return other

    def _common_moment(self, suite: Suite, place: str) -> Moment:
        """A run's snapshot is tested on the hidden rule that it learned, so both sides must know the same."""
        for side in (self.a, self.b):
            if side.seed not in (None, self.plan.experiment.seed):
                raise InputError(
                    f"{place}: {side.name} learned the rule of {suite.name} under another seed. Set seed = "
                    f"{side.seed}."
                )
        moments = [
            Moment.of(side.origin.chain, side.origin.checkpoint) for side in (self.a, self.b) if side.origin
        ]
        if len({moment.run for moment in moments}) > 1:
            raise InputError(
                f"Each run has its own hidden rule in {suite.name}, so snapshots of two runs cannot be "
                "compared. Give two of the same run."
            )
        return max(moments, default=Moment())

    @cached_property
    def key(self) -> str:
        """The same key means the same comparison, which is resumed or shown again, and never tried anew."""
        rule = self.comparison.rule
        assert rule is not None
        names = [name for suite in self.suites for name in suite.traits.code]
        names += [model.name for model in self._models]
        parts = [
            identity(self.plan),
            [digest_with_imports(name, self.plan.loaded.folder) for name in names],
            self.plan.agent.code_digest(self.a.snapshot),
            [(suite.pinned, suite.supply.clusters) for suite in self.suites],
            [(side.snapshot.id, side.unused) for side in (self.a, self.b)],
            (rule.question, rule.size, rule.these_tasks, rule.guards_checks),
        ]
        return digest(json.dumps(parts, sort_keys=True, default=str).encode())

    @property
    def _models(self) -> list[ModelConfig]:
        return [self.plan.experiment.model, *self.plan.role_models.values()]

    @property
    def addresses(self) -> list[str | None]:
        return [describe_address(model) for model in self._models]


def _require_unseen(side: GivenSide, tasks: Sequence[tuple[Suite, str]], place: str) -> None:
    """On the tasks that a snapshot has learned from, copying their answers would pass for a gain."""
    if not side.learned_from:
        return
    seen = [task for suite, task in tasks if (task, suite.describe(task).version) in side.learned_from]
    if seen:
        raise InputError(
            f'{place}: {side.name} has learned from {len(seen):,} of these tasks, such as "{seen[0]}". Give '
            "the experiment file of its run, with the same seed and sizes, or a file of other tasks."
        )


def _side(side: GivenSide, checkpoint: int) -> Side:
    files = {path: _as_stored(path, content) for path, content in side.taken.items()}
    files |= {path: {"unused": hashed} for path, hashed in side.unused.items()}
    files |= {path: {"prompt": hashed} for path, hashed in side.prompts.items()}
    return Side(printable(side.name), checkpoint, side.snapshot.id, files)


def _as_stored(path: str, content: str | bytes) -> dict[str, str]:
    """A reference keeps its text, so that it is noticed however the agent opens it."""
    if isinstance(content, str):
        return {"text": content}
    prose = {"prose": content.decode(errors="replace")} if path.lower().endswith(PROSE) else {}
    return {"hash": digest(content), **prose}


def rule_of(written: Any, asked: Asked, tasks: int | None, place: str) -> Rule:
    """The flags override the file's [decide]. `tasks` is None if there is no end to them."""
    if asked.worth is not None and asked.margin is not None:
        raise InputError("Give --worth (is B better?) or --margin (is B not much worse?), not both.")
    own = dict(written) if isinstance(written, Mapping) else {}
    for flag, size in (("--worth", asked.worth), ("--margin", asked.margin)):
        if size is not None:
            if not 0 < size < 1e100:
                raise InputError(f"{flag} must be above 0, such as 0.05 for five points of success rate.")
            own["worth"] = size
    if asked.max_episodes is not None:
        own["max_episodes"] = asked.max_episodes
    question: Question = "margin" if asked.margin is not None else "worth" if "worth" in own else "breakage"
    settings = validate(Decide, {"worth": MEAN_FALL} | own, f"{place}, [decide]")
    these_tasks = tasks is not None if asked.fixed_tasks is None else asked.fixed_tasks
    if these_tasks and tasks is None:
        raise InputError(f"{place}: there is no end to these tasks or seeds. Leave --fixed-tasks out.")
    fewest = 1 if these_tasks else 2
    if tasks is not None and tasks < fewest:
        raise InputError(
            f"{place}: this comparison needs at least {counted(fewest, 'held-out task')}. Add more."
        )

    rule = Rule(
        question, settings.worth, "episodes", FIRST_TASKS, settings.max_episodes, these_tasks=these_tasks
    )
    if question == "breakage":
        if tasks is None or not these_tasks:
            raise InputError(
                "Only a fixed set of tasks can be checked one by one. Say what matters on new ones: --worth "
                "0.05 asks whether B is better, and --margin 0.02 whether it is at most that much worse."
            )
        cap = (
            settings.max_episodes
            if "max_episodes" in own
            else MOST_PAIRS_A_TASK * tasks + MOST_PAIRS_FOR_MEAN
        )
        if cap < tasks:
            raise InputError(
                f"--max-episodes is {cap:,}, and each of the {tasks:,} tasks must be played. Raise it."
            )
        return structs.replace(rule, first_units=tasks, cap=cap)
    if tasks is None:
        return rule
    first_units = tasks if these_tasks and tasks <= FEW_TASKS else min(FIRST_TASKS, tasks)
    return structs.replace(
        rule, first_units=first_units, supply=None if these_tasks else _MOST_REPEATS * tasks
    )
