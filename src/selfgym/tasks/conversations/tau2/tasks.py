"""The tasks and splits of one of tau2's domains."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import Field

from selfgym.core import settings
from selfgym.core.environment import Briefing
from selfgym.core.errors import InputError, suggestion
from selfgym.core.seeds import digest
from selfgym.core.text import clip
from selfgym.core.tools import tool_tokens
from selfgym.tasks.config import TAU2, Source, TasksConfig
from selfgym.tasks.conversations.task import FIRST_MESSAGE_TOKENS
from selfgym.tasks.conversations.tau2.environment import Settings, Tau2Environment
from selfgym.tasks.conversations.tau2.package import load_tau2, our_tools
from selfgym.tasks.task import MAX_ID_CHARACTERS, Attributes, Task, checked_id

# A plan assumes these lengths.
_USER_TURNS = 8
_STEPS = 14
_WITH_RETRIEVAL = "banking_knowledge"


class _Options(settings.Settings):
    task_set: str | None = None
    max_errors: int = Field(10, ge=1)
    # tau2's other kinds of retrieval call hosted models by themselves, or run commands on the host.
    retrieval_config: Literal[
        "bm25", "bm25_grep", "grep_only", "full_kb", "golden_retrieval", "no_knowledge"
    ] = "bm25"


@dataclass(frozen=True)
class Tau2Task(Task):
    is_conversation = True
    usual_steps = _STEPS

    id: str
    attributes: Attributes
    briefing: Briefing
    settings: Settings
    task: Mapping[str, Any]
    split: str | None = None
    unseen_tokens: int = 0

    @property
    def roles(self) -> Mapping[str, float]:
        criteria = self.task.get("evaluation_criteria") or {}
        is_judged = criteria.get("nl_assertions") and "NL_ASSERTION" in criteria["reward_basis"]
        return {"user": _USER_TURNS, "judge": 1 if is_judged else 0}

    def digest(self) -> str:
        parts = (self.task, self.settings.options, self.briefing.rules, self.briefing.version)
        return digest(json.dumps(parts, sort_keys=True).encode())

    def tokens(self) -> int:
        return FIRST_MESSAGE_TOKENS

    def environment(self) -> Tau2Environment:
        return Tau2Environment(self.settings, self.task, self.briefing)


def tau2_tasks(source: Source, name: str, config: TasksConfig, place: str) -> list[Tau2Task]:
    try:
        tau2 = load_tau2()
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    domain, place = source.path.removeprefix(TAU2), f"{place} ({source.path})"
    options = settings.validate(_Options, source.options, f"{place}: options")
    task_set = options.task_set or domain
    for given, known in ((domain, tau2.registry.get_domains()), (task_set, tau2.registry.get_task_sets())):
        if given not in known:
            raise InputError(f'{place}: tau2 has no "{given}". {suggestion(given, known)}')
    own = options.model_dump(include={"max_errors", *(["retrieval_config"] * (domain == _WITH_RETRIEVAL))})
    if "max_steps" in config.model_fields_set:
        own["max_steps"] = 2 * config.max_steps  # tau2 counts the turns of both sides.
    shared = Settings(domain, own)
    try:
        splits = tau2.runner.helpers.load_task_splits(task_set) or {}
        theirs = tau2.runner.helpers.load_tasks(task_set, "base" if "base" in splits else None)
        agent = shared.orchestrator(theirs[0])[0].agent
        split_of = {task_id: split for split in ("train", "test") for task_id in splits.get(split, ())}
    except (OSError, IndexError) as error:
        fix = "Install it with pip install -e from a whole clone, or set TAU2_DATA_DIR to its data folder"
        raise InputError(f"{place}: its data cannot be read: {error}. {fix}.") from None
    except ImportError as error:
        raise InputError(f"{place}: {error}. Install tau2's extra for this domain.") from None
    except Exception as error:
        problem = f"{type(error).__name__}: {clip(str(error), 500)}"
        raise InputError(f"{place}: tau2 cannot read its own data. Mend those files. {problem}") from None
    briefing = Briefing(
        agent.system_prompt, "conversation", f"tau2-{domain}-{tau2.utils.utils.get_tau2_version()}"
    )
    prefix = f"{name}-" if len(config.sources) > 1 else ""  # Each domain counts from 0.
    tokens = tool_tokens(our_tools(agent.tools))
    return [
        Tau2Task(
            checked_id(_fitted(prefix + task.id), place),
            {"source": (name,), "domain": (domain,)},
            briefing,
            shared,
            _without_times(task.model_dump(mode="json")),
            split_of.get(task.id),
            tokens,
        )
        for task in theirs
    ]


def _fitted(task_id: str) -> str:
    if len(task_id) <= MAX_ID_CHARACTERS:
        return task_id
    return f"{task_id[: MAX_ID_CHARACTERS - 13]}-{digest(task_id.encode())[:12]}"


def _without_times(task: dict[str, Any]) -> dict[str, Any]:
    """tau2 stamps the messages of a task's history with the time at which it reads them."""
    for message in (task.get("initial_state") or {}).get("message_history") or ():
        message.pop("timestamp", None)
    return task
