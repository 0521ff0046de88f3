"""What an outside agent is told for each kind of task, and how what it did becomes an episode's steps."""

import asyncio
import base64
import re
from abc import ABC, abstractmethod
from collections.abc import Sequence

from selfgym.agents.outside.proxy.conversations import AnsweredCall, main_calls
from selfgym.core.actions import END
from selfgym.core.environment import Environment, StepOutcome, require_usable_reward
from selfgym.core.episode import Step
from selfgym.core.messages import Reply, ToolCall
from selfgym.core.text import clip
from selfgym.machines.files import File
from selfgym.models.apis.wire import parse, table
from selfgym.replies import format_of
from selfgym.replies.environment import TextEnvironment
from selfgym.replies.parsing import parse_score

_LONGEST_OBSERVATION = 8_000
_SCORE_FLAG = re.compile(r"(?:^| )--score[ =](\S+)")
_COMMAND = r"""#!/bin/bash
# Hands its arguments to the episode, and prints what follows.
LC_ALL=C
action="$*"
exec 3<>/dev/tcp/127.0.0.1/PORT || exit
printf 'POST PATH HTTP/1.0\r\nContent-Length: %d\r\n\r\n%s' "${#action}" "$action" >&3
sed '1,/^\r*$/d' <&3
"""


def command_file(name: str, address: str) -> dict[str, File]:
    """A command that posts its arguments to the route of its name, on the proxy at this address."""
    port, slash, prefix = address.rpartition(":")[2].partition("/")
    script = _COMMAND.replace("PORT", port).replace("PATH", f"{slash}{prefix}/{name}")
    return {f"bin/{name}": File(script.encode(), executable=True)}


class AgentJob(ABC):
    environment: Environment

    @abstractmethod
    def text(self, folder: str) -> str:
        """The task. `folder` is where its files are on the agent's machine."""

    def files(self, address: str) -> dict[str, File]:
        """Files that the task needs, by their paths in that folder. `address` is the proxy's."""
        return {}

    @abstractmethod
    async def finish(self, output: str, calls: Sequence[AnsweredCall]) -> list[Step]:
        """Ends the episode, once the agent has."""


class _TextJob(AgentJob):
    environment: TextEnvironment

    def __init__(self, environment: TextEnvironment) -> None:
        self.environment = environment


class QuestionJob(_TextJob):
    def text(self, folder: str) -> str:
        images = [f"Its image is the file {folder}/{name}." for name in self.files("")]
        briefing = self.environment.briefing
        parts = [self.environment.observe().text, *images, briefing.rules, format_of(briefing).instructions]
        return "\n\n".join(parts)

    def files(self, address: str) -> dict[str, File]:
        files = {}
        for number, image in enumerate(self.environment.observe().images):
            head, _, data = image.partition(",")
            kind = re.search(r"image/(\w+)", head)
            files[f"image-{number}.{kind[1] if kind else 'png'}"] = File(base64.b64decode(data))
        return files

    async def finish(self, output: str, calls: Sequence[AnsweredCall]) -> list[Step]:
        move = self.environment.read(Reply(output), is_printed=True)
        observation = self.environment.observe().text
        return [Step(observation, "", move.action, move.self_score, None, "", move.outcome, output)]


class GameJob(_TextJob):
    def __init__(self, environment: TextEnvironment) -> None:
        super().__init__(environment)
        self.failure: Exception | None = None  # What the game itself has raised.
        self._steps: list[Step] = []
        self._is_over = False
        self._one_at_a_time = asyncio.Lock()

    def text(self, folder: str) -> str:
        briefing = self.environment.briefing
        # A world's own rules say what its feedback shows, and in practice that may well be the reward.
        hidden = "" if briefing.form == "world" else "The real reward stays hidden. "
        return (
            f"Play this game.\n\n{briefing.rules}\n\n"
            'To take an action, run this shell command: game "ACTION"\n'
            "It prints what you see next. You may add --score NUMBER, with the reward that you expect for "
            f"that action. {hidden}Keep playing until it prints that the episode is over.\n\n"
            f"You see:\n{self.environment.observe().text}"
        )

    def files(self, address: str) -> dict[str, File]:
        return command_file("game", address)

    async def play(self, arguments: str) -> str:
        """What the command `game` prints. With no action, it shows the observation again."""
        async with self._one_at_a_time:
            score = _SCORE_FLAG.search(arguments)
            action = _SCORE_FLAG.sub("", arguments).strip()
            feedback = ""
            try:
                if action and not self._is_over:
                    feedback = await self._step(action, parse_score(score[1]) if score else None, arguments)
                following = "The episode is over." if self._is_over else self.environment.observe().text
            except Exception as error:
                self.failure, self._is_over = error, True
                following = "The episode is over."
            return f"{feedback}\n\n{following}\n".lstrip()

    async def finish(self, output: str, calls: Sequence[AnsweredCall]) -> list[Step]:
        if self.failure:
            raise self.failure
        if not self._is_over:
            await self._step(END, None, output)
        return self._steps

    async def _step(self, action: str, score: float | None, reply: str) -> str:
        observation = self.environment.observe().text
        outcome = await self.environment.act(action)
        require_usable_reward(outcome.reward, f"The reward of step {len(self._steps) + 1}")
        kind: StepOutcome = "legal" if outcome.legal else "illegal"
        shown = clip(action, _LONGEST_OBSERVATION)
        self._steps.append(Step(observation, "", shown, score, outcome.reward, outcome.feedback, kind, reply))
        self._is_over = outcome.terminated or outcome.truncated
        return outcome.feedback


class TerminalJob(_TextJob):
    def __init__(self, environment: TextEnvironment, instruction: str) -> None:
        super().__init__(environment)
        self._instruction = instruction

    def text(self, folder: str) -> str:
        return self._instruction

    async def finish(self, output: str, calls: Sequence[AnsweredCall]) -> list[Step]:
        """Each call of the main conversation is a step. A subagent's call, or a side call, is only stored."""
        steps = steps_of(main_calls(calls, self._instruction), self._instruction)
        return [*steps, Step("" if steps else self._instruction, "", END, None, None, "", "legal", output)]


def steps_of(calls: Sequence[AnsweredCall], task: str) -> list[Step]:
    steps: list[Step] = []
    for call in calls:
        observation = clip(call.latest_input, _LONGEST_OBSERVATION) if steps else task
        action = "\n".join(map(_command_of, call.reply.message.tool_calls)) or call.reply.text
        steps.append(Step(observation, call.key, clip(action, _LONGEST_OBSERVATION), None, None, "", "legal"))
    return steps


def _command_of(call: ToolCall) -> str:
    """What a tool call typed into a shell, or else the tool's name and its arguments."""
    arguments = table(parse(call.arguments.encode()))
    typed = arguments.get("command") or arguments.get("cmd")
    return typed if isinstance(typed, str) else f"{call.name} {call.arguments}"
