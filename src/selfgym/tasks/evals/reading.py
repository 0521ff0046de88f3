"""Finds eval files and the skills that they test, and reads them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from selfgym.core.decoding import read_text
from selfgym.core.documents import MAX_YAML_BYTES
from selfgym.core.errors import InputError
from selfgym.core.files import repository_of
from selfgym.core.front_matter import front_matter_of
from selfgym.graders.checks.kinds import SkillLoaded
from selfgym.tasks.config import TasksConfig
from selfgym.tasks.evals.case import Case, EvalFile, Owner
from selfgym.tasks.evals.documents import parse_document
from selfgym.tasks.evals.fixtures import project_around
from selfgym.tasks.evals.listed_cases import read_listed_cases
from selfgym.tasks.evals.promptfoo.config import PromptfooFile, read_promptfoo

NOT_SEARCHED = {".git", ".venv", "node_modules", "__pycache__"}


def is_for_promptfoo(path: Path) -> bool:
    return path.name.startswith("promptfooconfig")


def read_document(path: Path, name: str) -> Any:
    return parse_document(read_text(path, MAX_YAML_BYTES), name, is_json=path.suffix == ".json")


def read_evals(path: Path, name: str, owners: Sequence[Owner], document: Any) -> EvalFile:
    """`name` is what messages call the file. A case that cannot be played is among `refused`."""
    if is_for_promptfoo(path):
        return read_promptfoo(path, name)
    return read_listed_cases(path, name, document, owners[0] if len(owners) == 1 else None)


def owners_of(path: Path, document: Any, skills: Sequence[Owner]) -> list[Owner]:
    """It is one skill, unless the file lies beside several and names none of them."""
    above = [skill for skill in skills if path.is_relative_to(skill.folder)]
    innermost = max(above, key=lambda skill: len(skill.folder.parts), default=None)
    declared = document.get("skill_name", document.get("skill")) if isinstance(document, dict) else None
    if innermost and (declared in innermost.names or innermost.folder in (path.parent, path.parent.parent)):
        return [innermost]
    for name in (declared, path.parent.name):
        if named := [skill for skill in skills if name in skill.names]:
            # Among namesakes it is the one whose path has the most in common with the file's.
            return [max(named, key=lambda skill: len(set(skill.folder.parts) & set(path.parts)))]
    if innermost:
        return [innermost]
    return next(
        (
            below
            for folder in path.parents[:2]
            if (below := [s for s in skills if s.folder.is_relative_to(folder)])
        ),
        [],
    )


def read_source(path: Path) -> EvalFile:
    """Reads a file that an experiment names."""
    place = path.resolve()
    if is_for_promptfoo(path):
        return read_promptfoo(place, str(path))
    document = read_document(path, str(path))
    root = repository_of(place.parent) or project_around(place.parent)
    nearby = [owner for folder in place.parents[:2] if (owner := _owner_in(folder))]
    return read_evals(
        place, str(path), owners_of(place, document, nearby or list(_skills_below(root))), document
    )


def _skills_below(root: Path) -> Iterator[Owner]:
    for parent, folders, names in os.walk(root):
        folders[:] = (
            sorted(set(folders) - NOT_SEARCHED) if len(Path(parent).parts) < len(root.parts) + 5 else []
        )
        with suppress(InputError):  # A skill that cannot be read may have nothing to do with this file.
            if "SKILL.md" in names and (owner := _owner_in(Path(parent))):
                yield owner


def _owner_in(folder: Path) -> Owner | None:
    if not (folder / "SKILL.md").is_file():
        return None
    head = front_matter_of(read_text(folder / "SKILL.md"))
    return Owner(head.name if head else folder.name, folder)


def asks_about_loading(files: Sequence[EvalFile]) -> bool:
    return any(case.checklist.has(SkillLoaded) for file in files for case in file.cases)


def ids_of(files: Sequence[EvalFile]) -> list[str]:
    """The ids of their cases. If two files share one, all get their file's path in front."""
    ids = [case.id for file in files for case in file.cases]
    if len(set(ids)) == len(ids):
        return ids
    paths = [os.path.abspath(file.path) for file in files]
    shared = os.path.commonpath(map(os.path.dirname, paths))
    labels = (os.path.relpath(path, shared).removesuffix("/evals/evals.json")[-70:] for path in paths)
    return [f"{label}: {case.id}" for label, file in zip(labels, files, strict=True) for case in file.cases]


def cases_to_play(
    files: Sequence[tuple[str, EvalFile]], config: TasksConfig, offers_shell: bool
) -> list[Case]:
    """Each file comes with the name of its source."""
    cases, ids = [], iter(ids_of([file for _, file in files]))
    for source, file in files:
        file.require_whole()
        is_plain_call = isinstance(file, PromptfooFile) and not file.skills
        has_shell = any(case.needs_folder for case in file.cases) or (offers_shell and not is_plain_call)
        for case in file.cases:
            seconds = config.grader_timeout or case.playing.check_seconds
            playing = replace(
                case.playing, has_shell=has_shell, max_steps=config.max_steps, check_seconds=seconds
            )
            attributes = {**case.attributes, "source": (source,)}
            cases.append(replace(case, id=next(ids), attributes=attributes, playing=playing))
    return cases
