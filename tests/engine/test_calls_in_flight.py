"""A call that has reached the provider is paid for, so it is stored whatever stops the run meanwhile."""

import asyncio

import pytest
from support.players import last_of, system_of, wanderer
from support.runs import games, run
from support.server import Server

import selfgym
from selfgym import RunStopped

SHORT_TRUST = [{"name": "trust", "explore": {"rounds": 1}, "strict": {"rounds": 2}}]
LEARNER = """
import asyncio

class Asker:
    async def update(self, snapshot, experience, lab):
        async def ask_twice():
            await lab.ask("quick")
            await lab.ask("quick again")

        async with asyncio.TaskGroup() as group:
            group.create_task({slow})
            group.create_task(ask_twice())
        return snapshot
"""


def stop_and_resume(tmp_path, is_slow, spends_the_budget, **changes):
    """The budget is spent by one reply while a slow call is in flight. Returns the requests and the calls."""
    slow_call_began, budget_is_spent = asyncio.Event(), asyncio.Event()

    async def respond(body):
        if spends_the_budget(body):
            await slow_call_began.wait()
            budget_is_spent.set()
            return "Retain:\n- Be kind." + " " * 40_000
        if is_slow(body) and not slow_call_began.is_set():
            slow_call_began.set()
            await budget_is_spent.wait()
            await asyncio.sleep(0.5)
        return wanderer(body)

    with Server(respond) as server:
        experiment = games(server, games=SHORT_TRUST, **changes)
        with pytest.raises(RunStopped, match="budget"):
            run(experiment | {"budget": {"tokens": 8_000}}, tmp_path / "run")
        assert selfgym.load(tmp_path / "run").calls.height == len(server.requests)
        calls = run(experiment, tmp_path / "run").calls.height
    return len(server.requests), calls


def test_an_evaluation_in_flight_is_stored_when_the_budget_ends_with_an_update(tmp_path):
    schedule = {"explore_episodes": 3, "eval_every": 1, "eval_episodes": 1}
    updates = []

    def is_second_update(body):
        if not system_of(body):
            updates.append(body)
        return not system_of(body) and len(updates) == 2

    def is_evaluation(body):
        """Only an evaluation has a second round, and only a later one has tips."""
        return "Habit" in system_of(body) and len(body["messages"]) > 2

    requests, calls = stop_and_resume(
        tmp_path, is_evaluation, is_second_update, learners=["summary"], schedule=schedule
    )
    assert requests == calls


@pytest.mark.parametrize(
    "slow",
    ['lab.ask("slow")', 'lab.rollout(experience.trajectories[0], snapshot.edit({"system.md": "Go slow."}))'],
    ids=["ask", "rollout"],
)
def test_a_call_that_a_learners_task_group_cancels_is_stored(tmp_path, slow):
    (tmp_path / "asker.py").write_text(LEARNER.format(slow=slow))
    requests, calls = stop_and_resume(
        tmp_path,
        lambda body: last_of(body) == "slow" or "Go slow." in system_of(body),
        lambda body: last_of(body) == "quick",
        learners=[f"{tmp_path}/asker.py:Asker"],
        schedule={"explore_episodes": 1, "eval_every": 1, "eval_episodes": 1},
    )
    assert requests == calls
