"""From a repository of skills to the comparisons that decide whether its changes pass."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec import structs

from selfgym.core.errors import InputError
from selfgym.core.gate import GateEntry, GateRecord
from selfgym.core.snapshot import SKILL_FILES, Snapshot
from selfgym.experiment.given import Asked, GivenPlan
from selfgym.experiment.known_secrets import without_secrets
from selfgym.experiment.load import LoadedExperiment, merged, parse_experiment, without_learning
from selfgym.experiment.plan import agent_of
from selfgym.skills.prompt_subjects import prompt_subject
from selfgym.skills.repository import Base, Repository
from selfgym.skills.subjects import Subject, Survey, joined
from selfgym.tasks.config import GivenRows
from selfgym.tasks.evals.case import Case
from selfgym.tasks.evals.reading import ids_of, is_for_promptfoo

WORTH = 0.1
# A test of breakage can err on a check, at 5%, or on the mean, at half of that.
_ALARMS_A_TEST = 1.5
_COMMIT = re.compile(r"[0-9a-f]{7,64}")


@dataclass(frozen=True)
class GateSettings:
    written: Mapping[str, Any] = field(default_factory=dict)  # The tables of an experiment file.
    file: Path | None = None
    base: str | None = None  # By default, it is the main branch.
    worth: float | None = None
    max_episodes: int | None = None
    allows_untested: bool = False


class GatePlan:
    """Reading it needs no model. `comparisons` does."""

    def __init__(self, paths: Sequence[Path], settings: GateSettings) -> None:
        self.settings = settings
        self._folder = settings.file.resolve().parent if settings.file else Path.cwd()
        self.place = str(settings.file or "the command line")
        if settings.worth is not None and not 0 < settings.worth < 1:
            raise InputError("--worth must be between 0 and 1, such as 0.1 for a tenth of the checks.")
        self._require_own_tables()
        places = [_folder_of(path) for path in paths or [Path.cwd()]]
        self.repository = now = Repository.around(places[0])
        now.withheld |= {settings.file.resolve()} if settings.file else set()
        if outside := next((place for place in places if not place.is_relative_to(now.root)), None):
            raise InputError(f"{outside} is not in {now.root}. Gate one repository at a time.")
        places = places if paths else [now.root]
        self._survey = survey = Survey(now, None if settings.base == "none" else Base(now, settings.base))
        subjects = _subjects_in(survey, places, [path.resolve() for path in paths if path.is_file()])
        self.problems = list(dict.fromkeys(problem for each in subjects for problem in each.problems))
        self.notes = [note for each in subjects for file in each.evals for note in file.notes]
        self.notes += [
            f'{now.shown(path)} is not played, as its skill is not clear. Name that in "skill_name".'
            for path in survey.unclaimed_files
            if any(map(path.is_relative_to, places))
        ]
        self.subjects = _named_apart([part for each in subjects if each.change for part in _parts_of(each)])
        self._unchanged = [each for each in subjects if not each.change]

    def _require_own_tables(self) -> None:
        written = self.settings.written
        tasks = written.get("tasks", {})
        unused = {
            "games",
            "learners",
            "preset",
            "schedule",
            "start",
            "sweep",
            "runs",
            "decide",
        } & written.keys()
        if isinstance(tasks, Mapping):
            unused |= {
                f"tasks.{key}" for key in tasks.keys() - {"max_steps", "concurrency", "grader_timeout", "mcp"}
            }
        if unused:
            raise InputError(
                f'{self.place}: a gate finds its own tasks, so "{min(unused)}" has no effect. Remove it.'
            )

    @property
    def tested(self) -> list[Subject]:
        return [subject for subject in self.subjects if subject.evals]

    @property
    def record(self) -> GateRecord:
        base = self._survey.base
        name = None if base is None else "the base" if _COMMIT.match(base.name) else base.name
        entries = (
            GateEntry(
                each.name,
                each.change or "changed",
                each.has_edited_evals,
                {id: case.title for id, case in cases_of(each)},
            )
            for each in self.subjects
        )
        unchanged = tuple(dict.fromkeys(each.name for each in self._unchanged))
        edited = tuple(each.name for each in self._unchanged if each.has_edited_evals)
        return GateRecord(name, tuple(entries), unchanged, edited, self.settings.allows_untested)

    def require_sound(self) -> None:
        if self.problems:
            raise InputError("\n".join(self.problems))

    @cached_property
    def loaded(self) -> LoadedExperiment:
        """The settings, checked. Raises InputError if no model is named."""
        if "model" not in self.settings.written:
            raise InputError("Name the model that plays, as in --model anthropic/NAME, or use --dry-run.")
        written = without_learning(merged(self.settings.written, {"tasks": {"sources": ["evals.json"]}}))
        [loaded, *others] = parse_experiment(written, self._folder, self.place)
        if others:
            raise InputError(f"{self.place}: a gate takes one model. Choose one with --model.")
        return loaded

    @cached_property
    def _all_skills(self) -> Snapshot:
        snapshot = joined("", list(self._survey.shelf.values())).snapshot
        return without_secrets(snapshot, self.loaded, agent_of(self.loaded))[0]

    def other_skills(self, subject: Subject) -> Snapshot | None:
        """It is None if the subject's prompts are all that the model gets."""
        if not subject.loads_skills:
            return None
        own = tuple(
            f"{folder}{skill.name}/"
            for skill in subject.skills
            for folder in ("skills/", f"tools/{SKILL_FILES}")
        )
        return self._all_skills.edit({path: None for path in self._all_skills if path.startswith(own)})

    @property
    def descriptions(self) -> list[str]:
        return [skill.description for skill in self.repository.skills]

    def experiment_of(self, subject: Subject) -> dict[str, Any]:
        """The settings of an experiment that plays the subject's cases."""
        sources = [{"path": str(file.path), "rows": GivenRows(file)} for file in subject.evals]
        tasks: dict[str, Any] = {"name": subject.name[-200:], "sources": sources}
        if not self.loaded.experiment.agent.is_outside:
            tasks["concurrency"] = self.loaded.experiment.model.concurrency  # Few episodes start a sandbox.
        written = merged({"tasks": tasks}, self.settings.written)
        if not any(case.roles for _, case in cases_of(subject)):  # The judge is there for other skills.
            written.pop("judge", None)
        return written

    def comparisons(self) -> list[GivenPlan]:
        """There is one for each of `tested`. They share one 5% of false alarms, and one of false gains."""
        self.require_sound()
        counts = Counter(subject.change == "new" for subject in self.tested)
        plans = []
        for subject in self.tested:
            worth = (self.settings.worth or WORTH) if subject.change == "new" else None
            asked = Asked(worth, max_episodes=self.settings.max_episodes)
            written, file = self.experiment_of(subject), self.settings.file
            plan = GivenPlan(
                written,
                self._folder,
                self.place,
                subject.a,
                subject.b,
                asked,
                file,
                self.other_skills(subject),
            )
            assert plan.comparison.rule is not None
            shared = {"family": counts[True]} if worth else {"alarms": _ALARMS_A_TEST * counts[False]}
            plan.comparison = structs.replace(
                plan.comparison, rule=structs.replace(plan.comparison.rule, **shared)
            )
            plans.append(plan)
        return plans


def cases_of(subject: Subject) -> list[tuple[str, Case]]:
    """Each with the id that it is played under."""
    cases = [case for file in subject.evals for case in file.cases]
    return list(zip(ids_of(subject.evals), cases, strict=True))


def _folder_of(path: Path) -> Path:
    if not os.path.exists(path):
        raise InputError(
            f'There is no folder "{path}". Give a skill\'s folder, a folder of skills, or nothing.'
        )
    return path.resolve() if path.is_dir() else path.resolve().parent


def _subjects_in(survey: Survey, places: Sequence[Path], files: Sequence[Path]) -> list[Subject]:
    now = survey.now
    configs = [path for path in now.eval_files if is_for_promptfoo(path)]
    if files and set(files) <= set(configs):
        return [prompt_subject(survey, path) for path in files]
    chosen = [skill for skill in now.skills if any(map(skill.folder.is_relative_to, places))]
    prompts = [
        subject
        for path, subject in ((path, prompt_subject(survey, path)) for path in configs)
        if any(map(path.is_relative_to, places)) or set(subject.skills) & set(chosen)
    ]
    deleted = [
        Subject(each.name, "deleted")
        for each in survey.deleted
        if any(map(each.folder.is_relative_to, places))
    ]
    subjects = [
        *survey.subjects(chosen, [skill for each in prompts for skill in each.skills]),
        *prompts,
        *deleted,
    ]
    if not subjects:
        raise InputError(
            f"There is no SKILL.md and no promptfooconfig.yaml in {places[0]}, other than what git ignores. "
            "Run the command in a repository of skills."
        )
    return subjects


def _parts_of(subject: Subject) -> Iterator[Subject]:
    """Any skill is loaded more often than none. So that alone must not pass for a gain on its other cases."""
    parts = [
        [
            replace(file, cases=cases)
            for file in subject.evals
            if (cases := [c for c in file.cases if c.is_trigger == wanted])
        ]
        for wanted in (False, True)
    ]
    if subject.change == "new" and all(parts):
        yield replace(subject, evals=parts[0])
        name = f"{subject.name} (triggers)"
        yield replace(
            subject, name=name, evals=parts[1], a=replace(subject.a), b=replace(subject.b, name=name)
        )
    else:
        yield subject


def _named_apart(subjects: Sequence[Subject]) -> list[Subject]:
    counts = Counter[str]()
    for subject in subjects:
        counts[subject.name] += 1
        subject.name += f" ({counts[subject.name]})" if counts[subject.name] > 1 else ""
    return list(subjects)
