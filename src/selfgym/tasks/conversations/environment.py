"""Plays an instance of a user's class as an episode."""

import copy
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from pydantic_core import to_json

from selfgym.core import environment
from selfgym.core.environment import NO_ANSWER, Briefing, Opening, Outcome
from selfgym.core.errors import Fault
from selfgym.core.grade import Grade, Transcript
from selfgym.core.messages import Message, Reply, Request, ToolCall, ToolResult, assistant_message
from selfgym.core.model import AskRole
from selfgym.core.snapshot import Snapshot
from selfgym.core.text import well_formed
from selfgym.core.thinking import without_thinking
from selfgym.core.tools import ToolError, arguments_of, error_for, result_for, unknown_tool
from selfgym.graders.returned import returned_grade
from selfgym.tasks.conversations.base import Asked, Environment
from selfgym.tasks.conversations.own_code import OwnCode
from selfgym.tasks.conversations.tools import tools_of

ROLES = ("user", "judge")


@dataclass(frozen=True)
class Recipe:
    """All that is needed to build one episode's instance."""

    kind: type[Environment]
    row: Mapping[str, Any]
    options: Mapping[str, Any]
    max_steps: int

    def blank(self) -> Environment:
        """An instance that has its task, and whose constructor has not run."""
        instance = object.__new__(self.kind)
        instance.task = copy.deepcopy(dict(self.row))
        return instance

    def briefing(self, rules: str) -> Briefing:
        return Briefing(rules.strip(), "conversation", f"{self.kind.__name__.lower()}-v{self.kind.version}")


class OwnEnvironment(environment.Environment):
    _code: OwnCode | None = None
    _instance: Environment | None = None

    def __init__(self, recipe: Recipe, briefing: Briefing) -> None:
        self._recipe = recipe
        self._name = recipe.kind.__name__
        self._steps = 0
        self._note = ""
        self.briefing = briefing
        self.said: list[Message] = []

    async def reset(self, snapshot: Snapshot, ask: AskRole) -> Opening:
        kind = self._recipe.kind
        self._code = OwnCode(self._name, kind.timeout, ask)
        await self._run("__init__", self._build)
        first = self._spoken("start", await self._run("start"))
        self.said.append(first)
        await self._run("rules", self._read_rules_and_tools)
        system = [Message("system", self.briefing.rules)] if self.briefing.rules else []
        tools = tuple(own.tool for own in self._tools.values())
        return Opening((*system, first), tools, has_user=kind.respond is not Environment.respond)

    def _build(self) -> None:
        instance = self._recipe.blank()
        instance._playing = self
        self._recipe.kind.__init__(instance, **copy.deepcopy(self._recipe.options))
        self._instance = instance

    def _read_rules_and_tools(self) -> None:
        assert self._instance is not None
        self.briefing = self._recipe.briefing(rules_of(self._instance))
        try:
            self._tools = tools_of(self._instance)
        except ValueError as error:
            raise Fault("environment", f"{self._name}: {error}.") from None

    async def step(self, message: Message) -> Outcome:
        self._steps += 1
        text, calls = without_thinking(message.content).strip(), message.tool_calls
        self.said.append(assistant_message(text if text or calls else NO_ANSWER, calls))
        if calls:
            answer = Message("tool", [await self._result_of(call) for call in calls])
        elif (response := await self._run("respond", None, text or NO_ANSWER)) is None:
            return Outcome(done=True)
        else:
            answer = self._spoken("respond", response)
        self.said.append(answer)
        if self._steps >= self._recipe.max_steps:
            self._note = f"It was ended after {self._steps:,} replies, which is max_steps."
        return Outcome((answer,), done=bool(self._note))

    async def _result_of(self, call: ToolCall) -> ToolResult:
        assert self._code is not None
        assert self._instance is not None
        try:
            if (own := self._tools.get(call.name)) is None:
                raise unknown_tool(call.name, self._tools)
            arguments = own.checked(arguments_of(call))
            if own.method:
                value = await self._code.run(own.method, getattr(self._instance, own.method), **arguments)
            else:
                value = await self._code.run("call", self._instance.call, call.name, arguments)
        except ToolError as error:
            return error_for(call, error)
        if not isinstance(value, str):
            try:
                value = "" if value is None else to_json(_in_order(value), fallback=_plain).decode()
            except (ValueError, RecursionError) as error:
                problem = f"returned what is neither text nor JSON: {error}"
                raise Fault("environment", f"{self._name}.{call.name} {problem}") from None
        return result_for(call, value)

    async def grade(self, transcript: Transcript, ask: AskRole) -> Grade:
        if any(
            call.name not in self._tools for message in transcript.messages for call in message.tool_calls
        ):
            self.said = list(transcript.messages)  # Only this has the calls of lent tools.
        grade = returned_grade(await self._run("grade"), f"{self._name}.grade")
        return grade.with_note(self._note)

    async def close(self) -> None:
        if self._code is None:
            return
        has_work = self._instance is not None and self._recipe.kind.close is not Environment.close
        try:
            await self._code.close(partial(self._run, "close") if has_work else None)
        except Fault as fault:  # The episode is over and paid for, so its grade stands.
            logging.getLogger("selfgym").warning("%s", fault.message.partition(" Mend it")[0])

    def ask(self, role: str, prompt: Asked) -> Any:
        assert self._code is not None
        if role not in ROLES:
            raise ValueError(f'ask takes the role "user" or "judge", and not {role!r:.40}')
        given = [Message("user", prompt)] if isinstance(prompt, str) else prompt
        messages = (each if isinstance(each, Message) else Message(**each) for each in given)  # type: ignore[arg-type]
        request = Request(tuple(message.rewritten(well_formed) for message in messages))
        if not request.messages or not all(message.parts for message in request.messages):
            raise ValueError("ask needs a prompt in which every message has text")
        return self._code.ask(role, request, _text_of)

    async def _run(self, name: str, function: Any = None, *arguments: object) -> Any:
        """Calls the function, or else the instance's method of this name."""
        assert self._code is not None
        try:
            return await self._code.run(name, function or getattr(self._instance, name), *arguments)
        except ToolError as error:
            problem = f"raised ToolError, which only a tool may: {error!s:.300}"
            raise Fault("environment", f"{self._name}.{name} {problem}") from None

    def _spoken(self, method: str, value: object) -> Message:
        if isinstance(value, Message) and value.role == "user" and value.parts:
            return value.rewritten(well_formed)
        if isinstance(value, str) and value.strip():
            return Message("user", well_formed(value))
        ending = " None ends the episode." if method == "respond" else ""
        problem = f"must return what the user says, and not {value!r:.80}.{ending}"
        raise Fault("environment", f"{self._name}.{method} {problem}")


def rules_of(instance: Environment) -> str:
    given: Any = instance.rules
    rules = given() if callable(given) else given
    if not isinstance(rules, str):
        raise TypeError(f"rules must be text, and not {rules!r:.80}")
    return well_formed(rules)


def _text_of(reply: Reply) -> str:
    return without_thinking(reply.text).strip()


def _in_order(value: Any) -> Any:
    """The order of a set differs in each process, and a resumed episode must get the same result."""
    if isinstance(value, set | frozenset):
        return sorted(map(_in_order, value), key=repr)
    if isinstance(value, dict):
        return {key: _in_order(each) for key, each in value.items()}
    return [*map(_in_order, value)] if type(value) in (list, tuple) else value


def _plain(value: Any) -> Any:
    """An object's repr may hold its address, which would differ when the episode is played again."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if str(value) == object.__repr__(value):
        raise TypeError(f"an instance of {type(value).__name__}")
    return str(value)
