"""One episode from start to end, whichever agent plays it and on whichever machine."""

from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from selfgym.agents.base import Agent, Attempt, Calls, Role
from selfgym.core.environment import Briefing, Environment, Grade, require_usable_reward
from selfgym.core.episode import Episode, Status
from selfgym.core.messages import Reply, Request
from selfgym.core.model import Ask
from selfgym.core.seeds import derive_seed
from selfgym.core.snapshot import Snapshot
from selfgym.store.records import JUDGE


@dataclass(frozen=True)
class Job:
    """One episode, ready to be played on any machine."""

    environment: Environment
    snapshot: Snapshot
    agent: Agent
    model: str  # This is the key of the agent's model.
    seed: int
    has_judge: bool = False
    keeps_home: bool = False  # Whether to keep what an outside agent leaves in its home.

    def model_for(self, role: Role) -> str:
        return JUDGE if role == "judge" else self.model


async def play_job(job: Job, calls: Calls) -> Episode:
    """Start the environment, let the agent play, grade the result, and close the environment."""
    with job.agent.preparing(job.environment, job.snapshot):
        return await _play(job, calls)


async def _play(job: Job, calls: Calls) -> Episode:
    environment = job.environment
    try:
        await environment.start(job.snapshot)
        attempt = await job.agent.play(environment, job.snapshot, calls)
        if attempt.crashed:
            episode = _crashed_episode(environment.briefing, attempt)
        else:
            grade = await environment.grade(_judge(calls) if job.has_judge else None)
            episode = graded_episode(environment.briefing, attempt, grade)
            episode = replace(episode, last_observation=environment.last_observation())
        require_usable_reward(episode.score, "The episode's score")
        return episode
    finally:
        await environment.close()


def _judge(calls: Calls) -> Ask:
    numbers = count()

    async def ask(request: Request) -> Reply:
        name = f"judge.{next(numbers)}"
        return await calls.ask(calls.key(name), replace(request, seed=derive_seed(calls.seed, name)), "judge")

    return ask


def _crashed_episode(briefing: Briefing, attempt: Attempt) -> Episode:
    """A crash is the snapshot's fault, so the episode counts, with the rewards that it had earned."""
    earned = sum(step.reward or 0.0 for step in attempt.steps)
    return Episode(briefing, attempt.steps, earned, "crashed", "", attempt.note, attempt.tool_calls)


def graded_episode(briefing: Briefing, attempt: Attempt, grade: Grade) -> Episode:
    *earlier, last = attempt.steps
    if last.reward is None:  # Where only the whole episode is graded, its last step gets the score.
        last = replace(last, reward=grade.score)
    status: Status = attempt.status or "ok"
    if grade.score is None:
        status = "ungraded"
    elif grade.timed_out:
        status = "timeout"
    note = " ".join(part for part in (grade.note, attempt.note) if part)
    if status == attempt.status:
        note = attempt.note  # A learner is shown the note of a crash, and a grade's may hold the answer.
    steps = (*earlier, last)
    return Episode(
        briefing, steps, grade.score, status, grade.output, note, attempt.tool_calls, grade.checks_passed
    )
