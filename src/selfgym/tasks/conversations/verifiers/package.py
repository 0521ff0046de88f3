"""Loading a task set, with selfgym's harness and models in each of its seats."""

import json
import sys
import threading
from dataclasses import dataclass
from functools import cache
from typing import Any

from selfgym.core.errors import InputError

_HARNESS = "selfgym_harness"  # verifiers finds a harness by the name of a top-level module.
_RUNTIMES = ("subprocess", "docker", "podman")
_ROLES = ("user", "judge")
_loading = threading.Lock()


@dataclass(frozen=True)
class Loaded:
    env: Any
    tasks: list[Any]
    seat: str  # The name of the agent that ours plays.
    roles: tuple[str, ...]  # Those of its other agents.


@dataclass(frozen=True)
class TaskSet:
    """All that another process needs to load the same tasks."""

    name: str
    options: str  # The JSON of the task set's own options.
    env: str  # The same for its environment.
    runtime: str  # The same for where programs run. With "{}", none may.
    limit: int | None
    most_endless: int  # An endless set gives this many tasks.
    max_steps: int

    def load(self) -> Loaded:
        with _loading:
            return _load(self)


@cache
def _load(given: TaskSet) -> Loaded:
    from verifiers.v1.configs.agent import agent_config_fields
    from verifiers.v1.utils import loaders

    from selfgym.tasks.conversations.verifiers import harness

    sys.modules[_HARNESS] = harness
    runtime = json.loads(given.runtime)
    if runtime and runtime.get("type") not in _RUNTIMES:
        raise InputError(f"runtime needs a type, which is one of {', '.join(_RUNTIMES)}.")
    settings = {**json.loads(given.env), "taskset": {**json.loads(given.options), "id": given.name}}
    seats = list(agent_config_fields(loaders.resolve_env_config(settings)))
    played = seats if len(seats) == 1 else [name for name in seats if name not in _ROLES]
    if len(played) != 1:
        raise InputError(
            f"it has the agents {', '.join(seats)}. selfgym plays one, beside a user and a judge."
        )
    for name in seats:
        own = settings.get(name, {})
        settings[name] = own | {
            "harness": {"id": _HARNESS, "may_run_programs": bool(runtime)},
            "runtime": runtime or {"type": "subprocess"},
            "model": None,
            "client": None,
            "sampling": {"user": "agent" if name in played else name},  # It tells our server who asks.
            "retries": {"max_retries": 0},
        }
    config = loaders.resolve_env_config(settings)
    seat = getattr(config, played[0])
    seat.max_turns = seat.max_turns or given.max_steps
    env = loaders.load_environment(config)
    limit = given.limit or (None if env.taskset.bounded else given.most_endless)
    tasks = list(env.taskset.take(limit) if limit else env.taskset)
    return Loaded(env, tasks, played[0], tuple(name for name in seats if name not in played))
