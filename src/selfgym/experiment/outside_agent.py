"""Checking that an outside agent fits the rest of its experiment."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from selfgym.core.errors import InputError
from selfgym.core.files import find_path
from selfgym.experiment.answer_keys import answer_keys, answer_paths
from selfgym.experiment.learners import PlannedLearner
from selfgym.experiment.load import LoadedExperiment

if TYPE_CHECKING:
    from selfgym.agents.outside.setup import AgentSetup


def outside_agent_of(loaded: LoadedExperiment, learners: Sequence[PlannedLearner]) -> "AgentSetup | None":
    experiment = loaded.experiment
    if not experiment.agent.is_outside:
        for learner in learners:
            if learner.declares("keeps_home"):
                raise InputError(
                    f"{learner.place}: it keeps the home of your own agent. Add [agent] with a command."
                )
        return None
    # Other experiments should not wait for its libraries.
    from selfgym.agents.outside.setup import AgentSetup

    keys = answer_keys(loaded)
    private = {
        path: reason.removeprefix("it holds ")
        for name in filter(None, (*experiment.agent.mounts, experiment.agent.home))
        for path, reason in keys.within(find_path(loaded.folder, name).resolve()).items()
        if not path.is_symlink()
    }
    private |= {path.resolve(): "the tasks" for path in answer_paths(loaded)}
    if loaded.file:
        private[loaded.file.resolve()] = "the experiment"
    setup = AgentSetup(experiment.agent, loaded.folder, loaded.place, private)
    for learner in learners:
        if learner.declares("trains") or learner.declares("needs_sandbox"):
            raise InputError(
                f"{learner.place}: your own agent takes a home and text, not weights, tools or middleware. "
                'Use "own" or a learner that writes text.'
            )
    if experiment.tasks and experiment.tasks.harbor:
        raise InputError(f"{setup.place}: it runs in the built-in sandbox. Remove [tasks.harbor].")
    return setup
