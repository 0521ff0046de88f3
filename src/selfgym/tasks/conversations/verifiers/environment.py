"""An episode that verifiers runs. Each request for the agent's model is the environment's next message."""

import asyncio
import copy
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

from selfgym.core.environment import Briefing, Environment, Opening, Outcome
from selfgym.core.errors import Fault
from selfgym.core.grade import Check, Grade, Transcript
from selfgym.core.messages import Message, Reply, Request
from selfgym.core.model import AskRole
from selfgym.core.snapshot import Snapshot
from selfgym.core.text import clip
from selfgym.tasks.conversations.verifiers.host import Asked, the_host
from selfgym.tasks.conversations.verifiers.package import TaskSet


class VerifiersEnvironment(Environment):
    _running: Future[Any] | None = None
    _waiting: Asked | None = None  # The request that awaits the agent's reply.

    def __init__(self, task_set: TaskSet, number: int, briefing: Briefing) -> None:
        self._task_set = task_set
        self._number = number
        self.briefing = briefing

    async def reset(self, snapshot: Snapshot, ask: AskRole) -> Opening:
        loaded, host = await asyncio.to_thread(self._task_set.load), the_host()
        self._ask, self._seat = ask, loaded.seat
        self._events: asyncio.Queue[Asked | None] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def put(event: Asked | None) -> None:
            with suppress(RuntimeError):  # The run has ended meanwhile.
                loop.call_soon_threadsafe(self._events.put_nowait, event)

        task = copy.copy(loaded.tasks[self._number])
        self._running = host.run(host.play(loaded.env, task, loaded.seat, put))
        self._running.add_done_callback(lambda _: put(None))
        if (first := await self._agents_turn()) is None:
            self._trace()
            raise self._fault("ended before the agent was asked")
        messages = first.prompt.messages
        rules = messages[0].content if messages[0].role == "system" else ""
        self.briefing = Briefing(rules, "conversation", self.briefing.version)
        return Opening(messages, first.prompt.tools, has_user=type(loaded.env).__name__ != "SingleAgentEnv")

    async def step(self, message: Message) -> Outcome:
        return await self.take(Reply(message))

    async def take(self, reply: Reply) -> Outcome:
        assert self._waiting is not None
        replies = _replies_in(self._waiting.prompt.messages)
        self._waiting.reply.set_result(reply)
        if (following := await self._agents_turn()) is None:
            return Outcome(done=True)
        messages = following.prompt.messages
        if len(found := _replies_in(messages)) != len(replies) + 1:
            raise self._fault("has the agent begin another conversation, and selfgym plays one an episode")
        answers = messages[found[-1] + 1 :]
        results = [result for answer in answers for result in answer.tool_results]
        spoken = (answer for answer in answers if answer.role != "tool")
        return Outcome((*([Message("tool", results)] if results else []), *spoken))

    async def grade(self, transcript: Transcript, ask: AskRole) -> Grade:
        while self._waiting:  # The agent has stopped by itself.
            self._waiting.reply.set_result(None)
            await self._agents_turn()
        trace = self._trace()
        if unscored := [name for name, reward in trace.rewards.items() if reward is None]:
            raise self._fault(f'did not finish its reward "{unscored[0]}"')
        scores = {name: reward.score for name, reward in trace.rewards.items() if reward.weight}
        if not scores:
            return Grade(None, note="The task set gave no reward.")
        are_checks = len(scores) > 1 and set(scores.values()) <= {0, 1}
        checks = tuple(Check(name, score == 1) for name, score in scores.items() if are_checks)
        return Grade(
            trace.reward, "\n".join(f"{name}: {score:g}" for name, score in scores.items()), checks=checks
        )

    async def close(self) -> None:
        if self._running:
            self._running.cancel()

    async def _agents_turn(self) -> Asked | None:
        """Answers the user's and the judge's requests, until the agent is asked or the episode is over."""
        while (asked := await self._events.get()) and asked.role != "agent":
            reply = await self._ask(asked.role, Request(asked.prompt.messages, asked.prompt.tools))
            if not asked.reply.cancelled():
                asked.reply.set_result(reply)
        self._waiting = asked
        return asked

    def _trace(self) -> Any:
        """The record of our agent's part. Raises Fault if anything has failed."""
        assert self._running is not None
        if error := self._running.exception():
            raise self._fault(f"failed with {type(error).__name__}: {error}")
        episode = self._running.result()
        errors = [
            *(error for trace in episode.traces if not trace.ok for error in trace.errors),
            *episode.errors,
        ]
        own = [trace for trace in episode.traces if trace.agent.name == self._seat]
        if errors or not own:
            raise self._fault(f"failed: {errors[0].message if errors else 'the agent did not play'}")
        return own[0]

    def _fault(self, problem: str) -> Fault:
        return Fault("environment", f"verifiers/{self._task_set.name} {clip(problem, 1_000).rstrip('.')}.")


def _replies_in(messages: Sequence[Message]) -> list[int]:
    return [number for number, message in enumerate(messages) if message.role == "assistant"]
