"""Where an experiment's answers lie."""

import os
from pathlib import Path

from selfgym.agents.outside.config import AgentConfig
from selfgym.core.answer_keys import AnswerKeys
from selfgym.core.files import find_path
from selfgym.experiment.load import LoadedExperiment
from selfgym.tasks.config import TasksConfig
from selfgym.tasks.conversations.named_files import named_files
from selfgym.tasks.conversations.sources import code_paths, is_code
from selfgym.tasks.source_paths import expanded, is_evals


def answer_paths(loaded: LoadedExperiment) -> list[Path]:
    """The files and folders from which the tasks, and so their answers, are read."""
    tasks = loaded.experiment.tasks
    sources = list(expanded(tasks.sources, loaded.folder, loaded.place)) if tasks else []
    names = [each.path for each in sources if each.rows is None or (tasks and is_evals(each, tasks))]
    names += [tasks.index] if tasks and tasks.index else []
    paths = [find_path(loaded.folder, name) for name in names]
    for source in sources:
        for code in code_paths(source, loaded.folder) if is_code(source, loaded.folder) else ():
            named = named_files(code, source.options, loaded.folder)
            paths += [code, *(path for path in named if not _is_given_out(path, loaded))]
    return [path for path in paths if os.path.exists(path)]


def _is_given_out(path: Path, loaded: LoadedExperiment) -> bool:
    """Whether the user mounts this very path, or something in it, or starts from it."""
    experiment = loaded.experiment
    servers = experiment.tasks.mcp if experiment.tasks else ()
    names = [*experiment.agent.mounts, experiment.agent.home, experiment.start]
    names += [name for server in servers for name in (*server.mounts, *server.command)]
    return any(Path(os.path.abspath(loaded.folder / name)).is_relative_to(path) for name in names if name)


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


def private_paths(loaded: LoadedExperiment, config: AgentConfig) -> dict[Path, str]:
    """The real paths that this program must not read, each with what it holds."""
    keys = answer_keys(loaded)
    private = {
        path: reason.removeprefix("it holds ")
        for name in filter(None, (*config.mounts, config.home))
        for path, reason in keys.within(find_path(loaded.folder, name).resolve()).items()
        if not path.is_symlink()
    }
    private |= {path.resolve(): "the tasks" for path in (*answer_paths(loaded), *loaded.sealed_files)}
    if loaded.file:
        private[loaded.file.resolve()] = "the experiment"
    return private
