"""Turns a stored train episode into what a learner may see. Hidden rewards are removed here."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from selfgym.core.environment import is_usable_reward
from selfgym.core.episode import Episode, Step
from selfgym.core.learning import TRUE_SCORES, Feedback, Trajectory, Turn
from selfgym.core.messages import Reply, assistant_message
from selfgym.core.rng import Rng
from selfgym.core.training import Example
from selfgym.experiment.learners import PlannedLearner
from selfgym.experiment.suites import Suite
from selfgym.replies import format_of
from selfgym.replies.parsing import without_scores
from selfgym.store.reader import Reader
from selfgym.store.records import EpisodeResult, Round


def trajectories(
    reader: Reader, round: Round, suite: Suite, results: Sequence[EpisodeResult], learner: PlannedLearner
) -> list[Trajectory]:
    """Episodes that have no grade are left out. Shuffled feedback still needs a `ScoreShuffler`."""
    feedback, trains = learner.feedback, learner.traits.trains
    seen = []
    for number, task, _, score in results:
        if score is None or not (episode := reader.episode(number)):
            continue
        reasons = format_of(episode.briefing).shares_reasoning and feedback not in ("none", "shuffled")
        replies = reader.replies("episode", number) if reasons or trains else {}
        turns = tuple(_turn(step, episode, replies, feedback, reasons, trains) for step in episode.steps)
        if trains and suite.describe(task).has_tools:
            turns = _with_examples(reader, number, episode, turns, replies)
        trajectory = Trajectory(
            round.episode_key(task),
            suite.name,
            task,
            episode.briefing,
            turns,
            None,
            crash=episode.note if episode.status == "crashed" else "",
            last_observation=episode.last_observation,
            credits_each_step=suite.traits.credits_each_step,
        )
        if feedback not in TRUE_SCORES:
            seen.append(replace(trajectory, score=_own_score(trajectory)))
            continue
        threshold = suite.describe(task).threshold
        seen.append(
            replace(
                trajectory,
                score=score,
                success=None if threshold is None else score >= threshold,
                verifier_output="" if feedback == "reward" else episode.verifier_output,
                reference=suite.describe(task).reference if feedback == "reference" else "",
            )
        )
    return seen


def _turn(
    step: Step,
    episode: Episode,
    replies: Mapping[str, Reply],
    feedback: Feedback,
    reasons: bool,
    trains: bool,
) -> Turn:
    score = None
    if feedback in TRUE_SCORES:
        score = step.reward
    elif feedback != "none":
        score = step.self_score
    reasoning = format_of(episode.briefing).parse(step.reply(replies).text).reasoning if reasons else ""
    whole = ""
    if trains:
        reply = step.reply(replies)
        # A server may give the thinking apart from the text.
        whole = (
            f"<think>\n{reply.reasoning.strip()}\n</think>\n\n{reply.text}" if reply.reasoning else reply.text
        )
    return Turn(step.observation, step.action, step.feedback, score, without_scores(reasoning), whole)


def _with_examples(
    reader: Reader, number: int, episode: Episode, turns: Sequence[Turn], replies: Mapping[str, Reply]
) -> tuple[Turn, ...]:
    hashes, found = reader.prompt_hashes("episode", number), []
    for step, turn in zip(episode.steps, turns, strict=True):
        prompt, reply = reader.prompts.load(hashes[step.call]), replies[step.call]
        message = assistant_message(turn.reply, reply.message.tool_calls)
        example = Example(
            (*prompt.messages, message), reply.finish != "length", None, prompt.tools, is_free=True
        )
        found.append(replace(turn, example=example))
    return tuple(found)


class ScoreShuffler:
    """The control `feedback = "shuffled"`: self-scores that look as usual, but say nothing of their turn."""

    def __init__(self, reader: Reader, recent: Sequence[EpisodeResult]) -> None:
        """`recent` holds the chain's latest train episodes, and ends with those of the batch."""
        self._reader = reader
        self._recent = recent

    def shuffle_batch(self, batch: Sequence[Trajectory], rng: Rng) -> list[Trajectory]:
        """Deals the scores out again across the whole batch, since a question has only one."""
        scores = [turn.score for trajectory in batch for turn in trajectory.turns]
        if len(scores) == 1:
            # A single score could only go back to its own turn, so it comes from an earlier episode.
            earlier = self._recent_scores[:-1]
            scores = [rng.choice(earlier) if earlier else None]
        shuffled = iter(rng.shuffled(scores))
        return [_with_scores(trajectory, shuffled) for trajectory in batch]

    def redraw(self, rollout: Trajectory, rng: Rng) -> Trajectory:
        """Gives a rollout scores from the train episodes. Shuffling its own would keep its total."""
        scores = self._recent_scores or [None]
        return _with_scores(rollout, (rng.choice(scores) for _ in rollout.turns))

    @cached_property
    def _recent_scores(self) -> list[float | None]:
        scores = []
        for result in self._recent:
            episode = self._reader.episode(result.id)
            if episode is not None and episode.score is not None:
                scores += [step.self_score for step in episode.steps]
        return scores


def _with_scores(trajectory: Trajectory, scores: Iterator[float | None]) -> Trajectory:
    turns = tuple(replace(turn, score=next(scores)) for turn in trajectory.turns)
    rescored = replace(trajectory, turns=turns)
    return replace(rescored, score=_own_score(rescored))


def _own_score(trajectory: Trajectory) -> float | None:
    """The episode's score by the agent's own estimates, or None if it gave no usable one."""
    scores = [turn.score for turn in trajectory.turns if turn.score is not None]
    if not scores:
        return None
    total = format_of(trajectory.briefing).episode_self_score(scores)
    return total if is_usable_reward(total) else None
