"""Warn when a plug-in's code changes. Changes are allowed so that users can fix a crash and resume."""

import logging
import shlex
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from selfgym.core.credentials import small_content
from selfgym.core.errors import InputError
from selfgym.core.plugins import SCRIPT_ENDINGS, code_digest, digest_with_imports
from selfgym.core.seeds import digest
from selfgym.experiment.plan import Plan
from selfgym.store import history
from selfgym.store.writer import Store

_log = logging.getLogger("selfgym")
_AGENT = "the agent"  # The agent's own files count as a plug-in of this name.
# Before a plug-in's name or a learner's label, these stand for further code that is watched.
_IMPORTS = "the imports of "
_COMMAND = "the command of "


def record_code(store: Store, plan: Plan) -> None:
    """Call this before more is played. A warning is stored, so that it stays with the results."""
    warnings = store.manifest.warnings
    for name in _changed(store, plan):
        warning = f"The code of {name} changed during this run, so its results may mix two versions."
        warnings.append(warning)
        store.manifest.has_code_changed = True
        _log.warning("%s To avoid that, choose another --out.", warning)
    digests = {name: _digest(name, plan) for name, _ in _plugins(store, plan)}
    with store.database.transaction():
        store.manifest.warnings = list(dict.fromkeys(warnings))
        store.manifest.code = digests


def warn_of_new_code(store: Store, plan: Plan) -> None:
    """Call this instead when there is nothing left to play."""
    for name in _changed(store, plan):
        _log.warning(
            f"The code of {name} has changed, but {store.folder} is complete, so these results are those "
            "of the earlier code. To try the new code, choose another --out."
        )


def record_evaluated_code(store: Store, names: Iterable[str], plan: Plan) -> None:
    """Refuses changed code: a stored baseline beside new episodes would pass the edit off as a gain."""
    of_run = store.manifest.code
    evaluated = store.manifest.evaluated_code
    digests = {name: _digest(name, plan) for each in (*names, _AGENT) for name in _with_imports(each)}
    for name, current in digests.items():
        if evaluated.get(name) not in (None, current) and history.has_evaluated_snapshots(store):
            raise InputError(
                f"The code of {name} has changed since snapshots of {store.folder} were last played, so "
                "their episodes cannot be compared. Undo that, or work on a copy of the folder from before."
            )
        if of_run.get(name) not in (None, current):
            _log.warning("The code of %s has changed since the run. Both sides play the new code.", name)
    store.manifest.evaluated_code = evaluated | digests


def _digest(name: str, plan: Plan) -> str | None:
    if name == _AGENT:
        return plan.agent.code_digest()
    folder = plan.loaded.folder
    if name.startswith(_IMPORTS):
        plugin = name.removeprefix(_IMPORTS)
        imported = set(digest_with_imports(plugin, folder)) - {code_digest(plugin, folder)}
        return digest(str(sorted(map(str, imported))).encode())
    if name.startswith(_COMMAND):
        [learner] = [each for each in plan.learners if each.label == name.removeprefix(_COMMAND)]
        command = learner.chosen_options["command"]
        words = shlex.split(command) if isinstance(command, str) else command
        scripts = [words[0], *(word for word in words[1:] if word.endswith(SCRIPT_ENDINGS))]
        return digest(b"".join(small_content(folder / name) for name in scripts))
    return code_digest(name, folder)


def _with_imports(name: str) -> list[str]:
    return [name, _IMPORTS + name] if ".py:" in name else [name]


def _changed(store: Store, plan: Plan) -> list[str]:
    """The plug-ins whose code has changed since it left results."""
    stored = store.manifest.code
    changed = [
        name
        for name, has_results in _plugins(store, plan)
        if stored.get(name) not in (None, _digest(name, plan)) and has_results()
    ]
    return list(dict.fromkeys(changed))


def _plugins(store: Store, plan: Plan) -> Iterator[tuple[str, Callable[[], bool]]]:
    for plugin, has_results in _named_code(store, plan):
        yield from ((name, has_results) for name in _with_imports(plugin))


def _named_code(store: Store, plan: Plan) -> Iterator[tuple[str, Callable[[], bool]]]:
    """The name of each game, learner and model, with a function that says whether it has left results."""
    experiment = plan.experiment
    yield _AGENT, partial(history.has_finished_an_episode, store)
    for suite in plan.suites.values():
        for name in suite.traits.code:
            yield name, partial(history.has_played, store, suite.name)
    for learner in experiment.learners:
        name = _COMMAND + learner.title if learner.name == "command" else learner.name
        yield name, partial(history.has_learned, store, learner.title)
    for model in (
        experiment.model,
        *experiment.role_models.values(),
        *(learner.model for learner in experiment.learners),
    ):
        if model is not None:
            yield model.name, partial(history.has_calls, store)
