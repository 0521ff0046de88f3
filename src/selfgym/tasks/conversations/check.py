"""Finding the usual mistakes in an environment, without a model."""

import asyncio
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from selfgym.core.environment import Opening
from selfgym.core.errors import Fault, InputError
from selfgym.core.grade import Grade, Transcript
from selfgym.core.messages import Message, Reply, Request, Tool, ToolCall
from selfgym.core.snapshot import Snapshot
from selfgym.core.text import encode_json
from selfgym.tasks.check import CheckResult
from selfgym.tasks.config import TasksConfig
from selfgym.tasks.conversations.task import OwnTask, own_tasks
from selfgym.tasks.task import Task

_MOST_TASKS = 20
_MADE_UP = {"string": "made-up", "integer": 1, "number": 1, "boolean": True, "array": [], "object": {}}


class _NeedsJudge(Fault):
    """The episode cannot be followed further without a real model."""


def check_environment(kind: type, **options: Any) -> None:
    """Raises InputError, which lists each mistake that is found in the class and its fix."""
    name = getattr(kind, "__name__", str(kind))
    tasks = own_tasks(kind, options, name, TasksConfig.model_construct(), 0, "check_environment")
    sample = tasks[:: len(tasks) // _MOST_TASKS + 1]

    async def check_all() -> list[CheckResult]:
        return [await check_conversation(task) for task in sample]

    with ThreadPoolExecutor(1) as thread:  # The caller may be inside an event loop.
        results = thread.submit(asyncio.run, check_all()).result()
    problems = {result.problem: result.task for result in reversed(results) if result.problem}
    if not problems and all(result.remark for result in results):
        problems[results[0].remark] = results[0].task
    if problems:
        lines = (f'- On the task "{task}": {problem}' for problem, task in problems.items())
        raise InputError("\n".join([f"{name} has mistakes:", *lines]))


async def check_conversation(task: Task) -> CheckResult:
    """It plays an idle episode, one that calls each tool with made-up arguments, and both again."""
    task = task.in_run(0)
    try:
        idle, opening, grade = await _play(task, calls_tools=False)
        careless, _, _ = await _play(task, calls_tools=True)
        again = [(await _play(task, calls_tools))[0] for calls_tools in (False, True)]
    except Fault as fault:
        problem = fault.message.partition(" Mend it and run")[0]
        if "with the arguments" in problem:
            problem += " Raise selfgym.ToolError for what an agent may get wrong."
        return CheckResult(task.id, problem, cause="its code fails")
    for first, second in zip((idle, careless), again, strict=True):
        if differing := next(((a, b) for a, b in zip(first, second, strict=False) if a != b), None):
            problem = (
                f"The same replies gave {differing[0]!r:.100}, and then {differing[1]!r:.100}, so a "
                "resumed run would pay again. Draw any luck from the task, read no clock, and share no state."
            )
            return CheckResult(task.id, problem, cause="it does not repeat")
    undescribed = [tool.name for tool in opening.tools if not tool.description]
    if undescribed and isinstance(task, OwnTask):
        problem = f'The agent is not told what the tool "{undescribed[0]}" does. Give it a docstring.'
        return CheckResult(task.id, problem, cause="a tool has no description")
    if grade and grade.score is not None and grade.score >= task.threshold:
        return CheckResult(task.id, remark="An agent that does nothing gets full marks.")
    return CheckResult(task.id)


async def _play(task: Task, calls_tools: bool) -> tuple[list[str], Opening, Grade | None]:
    """Returns all that the environment has said or asked, its opening, and any grade without a judge."""
    environment, seen = task.environment(), list[str]()

    async def ask(role: str, request: Request) -> Reply:
        seen.extend(message.content for message in request.messages)
        if role != "user":
            raise _NeedsJudge("grader", "")
        return Reply("Please go on.")

    opening = Opening(())
    try:
        opening = await environment.reset(Snapshot(), ask)
        seen += [message.content for message in opening.messages]
        for message in (
            *_careless_calls(opening.tools if calls_tools else ()),
            Message("assistant", "Hello."),
        ):
            try:
                outcome = await environment.step(message)
            except Fault as fault:
                if isinstance(fault, _NeedsJudge) or not message.tool_calls:
                    raise
                cause = fault.message.partition(" Mend it and run")[0]
                raise Fault(
                    fault.party,
                    f"{cause} It was called with the arguments {message.tool_calls[0].arguments}.",
                ) from None
            seen += [each.content for each in outcome.messages]
            if outcome.done:
                break
        grade = await environment.grade(Transcript(), ask)
        return [*seen, f"the score {grade.score}"], opening, grade
    except _NeedsJudge:
        return seen, opening, None
    finally:
        await environment.close()


def _careless_calls(tools: tuple[Tool, ...]) -> Iterator[Message]:
    for number, tool in enumerate(tools):
        required, fields = tool.parameters.get("required", ()), tool.parameters.get("properties", {})
        arguments = {name: _made_up(fields.get(name, {})) for name in required}
        yield Message("assistant", [ToolCall(f"call{number}", tool.name, encode_json(arguments).decode())])


def _made_up(schema: Mapping[str, Any] | bool) -> object:
    schema = schema if isinstance(schema, Mapping) else {}
    return next(iter(schema.get("enum", ())), _MADE_UP.get(str(schema.get("type")), "made-up"))
