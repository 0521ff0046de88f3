"""An agent that makes its own requests cannot be replayed. So its answer is kept if grading fails."""

from contextlib import AbstractContextManager

import msgspec

from selfgym.agents.base import Agent, Attempt, Calls
from selfgym.agents.relayed_calls import RelayedCalls
from selfgym.core.environment import Environment, StepEnvironment
from selfgym.core.snapshot import Snapshot
from selfgym.core.thinking import without_thinking
from selfgym.store.writer import Store

_ONE_REPLY = ("answer", "whole")  # In these forms the reply is all that is graded.


class AnswerKeeper(Agent):
    """Stands in for the agent of one episode."""

    def __init__(self, agent: Agent, store: Store, episode: int) -> None:
        self._agent = agent
        self._store = store
        self._key = f"answer of episode {episode}"
        self._answer: tuple[Attempt, Snapshot, Snapshot | None] | None = None

    def preparing(self, environment: Environment, snapshot: Snapshot) -> AbstractContextManager[None]:
        return self._agent.preparing(environment, snapshot)

    async def play(self, environment: Environment, snapshot: Snapshot, calls: Calls) -> Attempt:
        assert isinstance(calls, RelayedCalls)
        assert isinstance(environment, StepEnvironment)
        kept = self._store.get(self._key)
        if kept is None or kept["snapshot"] != snapshot.id:
            attempt = await self._agent.play(environment, snapshot, calls)
            if environment.briefing.form in _ONE_REPLY:
                self._answer = (attempt, snapshot, calls.left)
            return attempt
        attempt = msgspec.convert(kept["attempt"], Attempt)
        environment.receive_reply(without_thinking(attempt.steps[0].output))
        await environment.step(attempt.steps[0].action)
        calls.left = kept["left"] and self._store.snapshots.load(kept["left"], snapshot)
        return attempt

    def keep(self) -> None:
        if self._answer is None:
            return
        attempt, snapshot, left = self._answer
        with self._store.database.transaction():
            if left is not None:
                self._store.snapshots.save(left, snapshot)
            kept = {
                "attempt": msgspec.to_builtins(attempt),
                "snapshot": snapshot.id,
                "left": None if left is None else left.id,
            }
            self._store.set(self._key, kept)
