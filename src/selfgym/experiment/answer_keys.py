"""Where an experiment's answers lie."""

import os
from pathlib import Path

from selfgym.core.answer_keys import AnswerKeys
from selfgym.core.files import find_path
from selfgym.experiment.load import LoadedExperiment
from selfgym.tasks.config import TasksConfig


def answer_paths(loaded: LoadedExperiment) -> list[Path]:
    """The files and folders from which the tasks, and so their answers, are read."""
    tasks = loaded.experiment.tasks
    names = [*(source.path for source in tasks.sources if source.rows is None), tasks.index] if tasks else []
    return [path for name in names if name and (path := find_path(loaded.folder, name)).exists()]


def answer_keys(loaded: LoadedExperiment) -> AnswerKeys:
    tasks = loaded.experiment.tasks
    if tasks is None:
        return AnswerKeys()
    paths = answer_paths(loaded)
    paths += _grader_files(loaded, tasks)
    # A source's folder may hold a side as well as its tasks, so only the tasks' own folders count.
    folders = [file.parent for path in paths if os.path.isdir(path) for file in path.rglob("task.toml")]
    if tasks.index:
        # Reading tasks needs large libraries, which an experiment on games should not wait for.
        from selfgym.tasks.seagym.index import folders_in

        folders += folders_in(find_path(loaded.folder, tasks.index))
    return AnswerKeys([path for path in paths if os.path.isfile(path)], folders)


def _grader_files(loaded: LoadedExperiment, tasks: TasksConfig) -> list[Path]:
    """A grader may hold the answers itself. Its file stays if the agent or a learner runs it too."""
    experiment = loaded.experiment
    commands = str([experiment.agent.command, *(each.options.get("command") for each in experiment.learners)])
    graders = filter(None, (tasks.grader, *(source.grader for source in tasks.sources)))
    files = [find_path(loaded.folder, name.rpartition(":")[0]) for name in graders if ".py:" in name]
    return [file for file in files if file.name not in commands]
