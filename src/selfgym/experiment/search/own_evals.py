"""A skill's own evals as the tasks of a search. They are found and played as a gate would."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from selfgym.core.errors import InputError
from selfgym.experiment.gate import GatePlan, GateSettings
from selfgym.experiment.load import merged
from selfgym.skills.agent_files import GivenSide
from selfgym.skills.repository import Repository, Skill
from selfgym.skills.trees import Tree
from selfgym.tasks.evals.case import EvalFile

_OF_THE_SEARCH = ("learners", "schedule", "decide")
_OF_THE_SEAL = ("sealed", "train", "val", "test", "cluster")


class OwnEvals:
    def __init__(self, path: str, written: Mapping[str, Any], file: Path | None) -> None:
        tasks = written.get("tasks", {})
        tables = {key: value for key, value in written.items() if key not in _OF_THE_SEARCH}
        tables["tasks"] = {key: value for key, value in tasks.items() if key not in _OF_THE_SEAL}
        gate = GatePlan([Path(path)], GateSettings(tables, file, base="none"))
        gate.require_sound()
        self._repository, self._folder = gate.repository, Path(path).resolve()
        subjects = [each for each in gate.tested if self._folder in (skill.folder for skill in each.skills)]
        # Where a file's own prompts quote the skill, no agent loads it, and so none would see a candidate.
        loading = [each for each in subjects if each.loads_skills and not each.b.prompts]
        if not loading:
            raise InputError(
                f"{path} has no evals in which an agent loads it. Add evals/evals.json to it, or give "
                '--config a file with sources = ["…"] under [tasks].'
            )
        files: dict[Path, EvalFile] = {}  # A gate sets the cases on triggers apart, and a search does not.
        for each in (file for subject in loading for file in subject.evals):
            earlier = files[each.path].cases if each.path in files else []
            files[each.path] = replace(each, cases=[*earlier, *each.cases])
        own = [skill for skill in loading[0].skills if skill.folder == self._folder]
        subject = replace(loading[0], skills=own, evals=list(files.values()))
        self.written = merged(gate.experiment_of(subject), written)
        self.other_skills = gate.other_skills(subject)
        self.notes = gate.notes
        # No candidate brings a file in by naming it.
        named = gate.repository.withheld | gate.repository.of_assertions
        self._withheld = set(filter(own[0].is_withheld, named))
        self.side = replace(self.side_in(self._repository.tree), name=path)

    def side_in(self, tree: Tree) -> GivenSide:
        """The skill as it is in another tree. Raises InputError if an agent could not list it."""
        now = self._repository
        skill = Skill(Repository(now.root, tree, now.paths, now.keys), self._folder, self._withheld)
        if skill.problem:
            raise InputError(skill.problem)
        return skill.side
