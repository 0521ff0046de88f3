"""Importing tau2 so that it contacts nobody, and so that its model calls come to us."""

import json
import os
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from selfgym.core.errors import InputError, Unanswerable
from selfgym.core.flat_messages import read_flat_messages
from selfgym.core.messages import Message, Reply, Request, Tool, ToolCall
from selfgym.core.text import encode_json
from selfgym.core.thinking import without_thinking
from selfgym.core.tools import ToolError, arguments_of, tool_from_schema

_INSTALL = (
    "In Python 3.12 or 3.13, run: git clone https://github.com/sierra-research/tau2-bench && "
    "pip install -e tau2-bench"
)
_TRIES = 3
_ROLES = {"tau2.user.user_simulator": "user", "tau2.evaluator.evaluator_nl_assertions": "judge"}
# An episode sets this on its own thread. Any other use of tau2 in this process is left as it is.
asking: ContextVar[Callable[[str, Request], Reply] | None] = ContextVar("asking", default=None)


def _package_folder() -> Path | None:
    spec = find_spec("tau2")
    return Path(spec.origin).parent if spec and spec.origin else None


def data_folder() -> Path | None:
    package = _package_folder()
    return package and Path(os.environ.get("TAU2_DATA_DIR") or package.parents[1] / "data")


@cache
def load_tau2() -> Any:
    package = _package_folder()
    if package is None:
        raise InputError(f"tau2-bench is not installed. {_INSTALL}")
    if not (package / "orchestrator").is_dir():
        raise InputError(f"The installed tau2 is an unrelated package from PyPI. Uninstall it. {_INSTALL}")
    import_module("loguru").logger.disable("tau2")
    variables = dict(os.environ)
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"  # Otherwise the import downloads a price list.
    try:
        tau2 = import_module("tau2")
    finally:
        for name in os.environ.keys() - variables.keys():  # It reads .env files, which may hold other keys.
            del os.environ[name]
    for name, role in _ROLES.items():
        module: Any = import_module(name)
        module.generate = partial(_generate, role, module.generate)
    return tau2


def our_messages(messages: Sequence[Any]) -> tuple[Message, ...]:
    flat = load_tau2().utils.llm_utils.to_litellm_messages(messages)
    filled = [
        {**each, "content": each["content"] or "", "tool_calls": each.get("tool_calls") or []}
        for each in flat
    ]
    return read_flat_messages(encode_json(filled))


def our_tools(tools: Sequence[Any] | None) -> tuple[Tool, ...]:
    return tuple(tool_from_schema(tool.openai_schema) for tool in tools or ())


def their_message(text: str, calls: Sequence[ToolCall]) -> Any:
    """Raises ToolError for arguments that are no JSON object."""
    types = load_tau2().data_model.message
    theirs = [types.ToolCall(id=call.id, name=call.name, arguments=arguments_of(call)) for call in calls]
    return types.AssistantMessage(role="assistant", content=text or None, tool_calls=theirs or None, cost=0.0)


def _generate(role: str, original: Callable[..., Any], **given: Any) -> Any:
    if (ask := asking.get()) is None:
        return original(**given)
    request = Request(our_messages(given["messages"]), our_tools(given.get("tools")))
    for _ in range(_TRIES):
        reply = ask(role, request)
        text = without_thinking(reply.text).strip()
        try:
            return their_message(_judgment(text) if role == "judge" else text, reply.message.tool_calls)
        except (ToolError, ValueError, LookupError, TypeError, AttributeError):
            continue
    raise Unanswerable(f"The {role}'s model gave {_TRIES} replies that tau2 cannot read.")


def _judgment(text: str) -> str:
    """tau2 takes nothing but bare JSON, and many models put that in a fence."""
    found: str = load_tau2().utils.llm_utils.extract_json_from_llm_response(text)
    for result in json.loads(found).get("results", ()):
        if not isinstance(result["metExpectation"], bool) or not {"expectedOutcome", "reasoning"} <= {
            *result
        }:
            raise ValueError
    return found
