"""Choosing the agent that plays an episode."""

from dataclasses import replace

from selfgym.agents.base import Agent
from selfgym.agents.loop import LoopAgent
from selfgym.core.environment import Environment
from selfgym.core.snapshot import VOTES, Snapshot
from selfgym.models.config import ModelConfig


def choose_agent(environment: Environment, model: ModelConfig, built_in: LoopAgent) -> Agent:
    """A task has an agent of its own if `tasks.harbor.agent` is set."""
    if not environment.has_own_agent:
        return built_in
    from selfgym.agents.harbor import HarborAgent  # Most runs need none of the code for terminal tasks.

    return HarborAgent(model)


def with_votes(agent: Agent, snapshot: Snapshot, view: str) -> Agent:
    """Nothing is learned from the train episodes of `vote`, so they are not paid for several times."""
    votes = snapshot.read(VOTES).strip()
    if votes.isdecimal() and view != "train" and isinstance(agent, LoopAgent):
        return replace(agent, votes=int(votes))
    return agent
