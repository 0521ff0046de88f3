"""Parameter Training: the agent's high-scoring steps become examples for a LoRA adapter."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Annotated, NamedTuple

import msgspec
from pydantic import Field

from selfgym.core.actions import Actions
from selfgym.core.errors import UnusableReply
from selfgym.core.learning import TRUE_SCORES, Experience, Feedback, TrainingLab, Trajectory, Turn
from selfgym.core.messages import Message, Tool
from selfgym.core.shapes import OneOf, Pattern, ReplyShape
from selfgym.core.snapshot import Snapshot, blobs_of
from selfgym.core.text import clip, count_tokens
from selfgym.core.training import Example, Recipe
from selfgym.core.traits import LearnerTraits
from selfgym.core.update_cost import UpdateCost, UpdateSizes
from selfgym.learners.returns import UsualReturns
from selfgym.learners.weights import agent_prompt, fits, with_adapter
from selfgym.replies import format_of
from selfgym.replies.base import ReplyFormat
from selfgym.replies.parsing import without_scores

MAX_STORED_BYTES = 100_000_000  # Beyond this size, the oldest files of examples are dropped.
CORRECTION = (
    "That reply scored {score:g}, which is low. {feedback}Reply to the same situation with a better one."
)
_CORRECTION_TOKENS = 1_000  # This leaves room for the agent's reply and the request for a better one.
_MAX_CHOICES = 8  # This limits the actions, and the scores, that a correction's shape offers.


class _Candidate(NamedTuple):
    """A step that may become a training example."""

    trajectory: Trajectory
    number: int
    score: float | None  # The step's or its episode's score decides whether the step is kept.

    @property
    def turn(self) -> Turn:
        return self.trajectory.turns[self.number]

    @property
    def format(self) -> ReplyFormat:
        return format_of(self.trajectory.briefing)


class _StoredExample(msgspec.Struct, omit_defaults=True):
    """One line of a file in examples/."""

    messages: tuple[Message, ...]
    tools: tuple[Tool, ...] = ()
    is_free: bool = False


@dataclass(frozen=True)
class Sft:
    traits = LearnerTraits(version=2, trains=True)

    min_score: float | None = None  # By default, each step is compared with the rest of its batch.
    # Whether a game's steps are judged by their episode's score, as a task's always are.
    whole_episodes: bool = False
    # At most this many low-scoring steps are corrected in one update.
    corrections: Annotated[int, Field(ge=0)] = 0
    rehearsal: Annotated[int, Field(ge=0)] = 64  # At most this many earlier examples are mixed in.
    kl: Annotated[float, Field(ge=0)] = 0.05
    rank: Annotated[int, Field(ge=1, le=256)] = 8
    learning_rate: Annotated[float, Field(gt=0, le=1)] = 3e-4
    batch_size: Annotated[int, Field(ge=1)] = 16
    epochs: Annotated[int, Field(ge=1)] = 3
    max_steps: Annotated[int, Field(ge=1)] = 32
    max_example_tokens: Annotated[int, Field(ge=200)] = 4_000

    def estimate(self, sizes: UpdateSizes) -> UpdateCost:
        calls = min(self.corrections, sizes.batch * sizes.steps)
        input_tokens = calls * (sizes.rules + sizes.episode / 2)
        return UpdateCost(calls=calls, input_tokens=input_tokens, output_tokens=calls * sizes.reply)

    async def update(self, snapshot: Snapshot, experience: Experience, lab: TrainingLab) -> Snapshot:
        steps = [
            step
            for trajectory in experience.trajectories
            for step in self._candidates(trajectory, experience.feedback)
        ]
        by_return = [] if self.whole_episodes or self.min_score is not None else experience.trajectories
        by_return = [
            each
            for each in by_return
            if _is_judged_by_return(each) and any(turn.score is not None for turn in each.turns)
        ]
        returns = UsualReturns(snapshot, by_return)
        good_steps = {each.episode: returns.good_steps(each) for each in by_return}
        high, low = self._split_by_score(steps, good_steps, experience.feedback)
        chosen = [(step, _played_reply(step)) for step in high]
        chosen += await self._correct_worst(low, steps, lab)
        new_examples, episodes = self._build_examples(chosen, lab)
        if not new_examples:
            lab.note(f"None of {len(steps)} steps gave an example, so the weights stay as they are.")
            return snapshot
        rehearsed = self._sample_earlier_examples(snapshot, lab)
        # With no scores, a reply stops short of its self-score, and the model must not learn to end there.
        is_whole_reply = experience.feedback != "none"
        examples = [
            Example(each.messages, is_whole_reply or each.is_free, None, each.tools, each.is_free)
            for each in (*new_examples, *rehearsed)
        ]
        recipe = self._recipe(len(examples), lab)
        adapter_files = await lab.train(snapshot, examples, recipe)
        lab.note(
            f"Trained for {recipe.steps} steps on {len(examples)} examples: {len(high)} of "
            f"{len(steps)} steps kept, {len(chosen) - len(high)} corrected and {len(rehearsed)} rehearsed."
        )
        trained = with_adapter(returns.stored_in(snapshot), adapter_files, episodes)
        return _with_examples(trained, new_examples, episodes)

    def _candidates(self, trajectory: Trajectory, feedback: Feedback) -> list[_Candidate]:
        lacks_step_rewards = feedback in TRUE_SCORES and any(turn.score is None for turn in trajectory.turns)
        scores_each_step = format_of(trajectory.briefing).scores_each_step
        use_episode_score = self.whole_episodes or lacks_step_rewards or not scores_each_step
        return [
            _Candidate(trajectory, number, trajectory.score if use_episode_score else turn.score)
            for number, turn in enumerate(trajectory.turns)
            if turn.action is not None and (turn.example is None or turn.example.finished)
        ]

    def _split_by_score(
        self, steps: Sequence[_Candidate], good_steps: Mapping[str, set[int]], feedback: Feedback
    ) -> tuple[list[_Candidate], list[_Candidate]]:
        """The high-scoring steps and the low-scoring ones. Each suite has its own scale and its own mean."""
        if feedback == "none":
            return list(steps), []
        scores_by_suite = defaultdict(list)
        for step in steps:
            if step.score is not None:
                scores_by_suite[step.trajectory.suite].append(step.score)
        means = {suite: fmean(scores) for suite, scores in scores_by_suite.items()}
        high = []
        low = []
        for step in steps:
            if step.score is None:
                continue
            if self.min_score is not None:
                is_high = step.score >= self.min_score
            elif step.trajectory.episode in good_steps:
                is_high = step.number in good_steps[step.trajectory.episode]
            elif step.trajectory.success is not None and not step.format.scores_each_step:
                is_high = step.trajectory.success
            else:
                is_high = step.score > 0 and step.score >= means[step.trajectory.suite] - 1e-9
            if is_high:
                high.append(step)
            else:
                low.append(step)
        return high, low

    async def _correct_worst(
        self, low: Sequence[_Candidate], steps: Sequence[_Candidate], lab: TrainingLab
    ) -> list[tuple[_Candidate, str]]:
        """The lowest-scoring steps, each with a better reply. Ties are broken at random."""
        in_our_form = [step for step in low if step.turn.example is None]
        worst_first = sorted(lab.rng.shuffled(in_our_form), key=lambda step: step.score or 0)
        corrected = []
        for step in worst_first[: self.corrections]:
            if reply := await self._ask_for_correction(step, steps, lab):
                corrected.append((step, reply))
        return corrected

    async def _ask_for_correction(
        self, step: _Candidate, steps: Sequence[_Candidate], lab: TrainingLab
    ) -> str | None:
        """A reply with another action than the one played, or None if the model gives none."""
        prompt = agent_prompt(
            step.trajectory,
            step.number,
            lab,
            min(self.max_example_tokens, lab.prompt_room - _CORRECTION_TOKENS),
        )
        if not prompt:
            return None
        feedback = clip(step.turn.feedback or step.trajectory.verifier_output, 600)
        request = CORRECTION.format(score=step.score, feedback=f"{feedback} " if feedback else "")
        played = clip(step.format.past_turn(step.turn.action, step.turn.score), 600)
        messages = (*prompt, Message("assistant", played), Message("user", request))
        try:
            reply = await lab.ask(messages, shape=_correction_shape(step, steps), purpose="correct")
        except UnusableReply:
            return None
        parsed = step.format.parse(reply)
        if parsed.action is None or parsed.score is None:
            return None
        if parsed.action.casefold() == (step.turn.action or "").casefold():
            return None
        return step.format.past_turn(parsed.action, parsed.score)

    def _build_examples(
        self, chosen: Sequence[tuple[_Candidate, str]], lab: TrainingLab
    ) -> tuple[list[_StoredExample], list[str]]:
        """The messages of each step and reply that fits, and the episodes that they came from."""
        examples = []
        episodes = []
        for step, reply in chosen:
            # A long thought takes its room from the earlier turns.
            limit = self.max_example_tokens - max(0, count_tokens(reply) - _CORRECTION_TOKENS)
            if played := step.turn.example:
                if fits(played, self.max_example_tokens):
                    examples.append(_StoredExample(played.messages, played.tools, is_free=True))
                    episodes.append(step.trajectory.episode)
            elif prompt := agent_prompt(step.trajectory, step.number, lab, limit):
                examples.append(_StoredExample((*prompt, Message("assistant", reply))))
                episodes.append(step.trajectory.episode)
        if left_out := len(chosen) - len(examples):
            lab.note(f"{left_out} steps did not fit in max_example_tokens and were left out.")
        return examples, episodes

    def _sample_earlier_examples(self, snapshot: Snapshot, lab: TrainingLab) -> list[_StoredExample]:
        lines = [line for blob in blobs_of(snapshot, "examples/").values() for line in blob.data.splitlines()]
        try:
            return [
                msgspec.json.decode(line, type=_StoredExample)
                for line in lab.rng.sample(lines, self.rehearsal)
            ]
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise UnusableReply(f"The snapshot's examples/ are not chat JSON Lines: {error}") from None

    def _recipe(self, examples: int, lab: TrainingLab) -> Recipe:
        steps = min(self.max_steps, math.ceil(self.epochs * examples / min(self.batch_size, examples)))
        return Recipe(self.rank, self.learning_rate, steps, self.batch_size, self.kl, lab.rng.below(2**31))


def _played_reply(step: _Candidate) -> str:
    """The agent's own thinking and reasoning, and its action with the score that the learner was given."""
    score = step.score if step.turn.score is None else step.turn.score
    answer = step.format.past_turn(step.turn.action, score)
    thought, end_of_thought, _ = step.turn.reply.rpartition("</think>")
    reasoning = without_scores(step.format.parse(step.turn.reply).reasoning)
    opening = f"{thought}{end_of_thought}\n\n" if end_of_thought else ""
    return opening + f"{reasoning}\n{answer}".strip()


def _is_judged_by_return(trajectory: Trajectory) -> bool:
    return format_of(trajectory.briefing).scores_each_step and not trajectory.credits_each_step


def _correction_shape(step: _Candidate, steps: Sequence[_Candidate]) -> ReplyShape:
    """Restrict a local model to the game's other actions, if the batch shows only a few that recur.

    They have to be inferred from the batch, since a learner is not told the legal actions.
    """
    same_suite = [other for other in steps if other.trajectory.suite == step.trajectory.suite]
    other_actions = sorted({other.turn.action or "" for other in same_suite} - {step.turn.action})
    are_few = 0 < len(other_actions) < min(_MAX_CHOICES, len(same_suite) / 2)
    legal: OneOf | Pattern
    if step.format.scores_each_step and are_few:
        legal = OneOf(tuple(other_actions))
    else:
        legal = Pattern(r"[^\s][^\n]{0,200}")
    scores = sorted({0.0, 1.0, *(other.turn.score or 0.0 for other in same_suite)})[-_MAX_CHOICES:]
    return step.format.shape(Actions(legal, tuple(f"{score:g}" for score in scores)))


def _with_examples(
    snapshot: Snapshot, examples: Sequence[_StoredExample], episodes: Sequence[str]
) -> Snapshot:
    """Store the examples in a new file, so that later updates can rehearse them."""
    number = int(snapshot.read("state/trainings", "0")) + 1
    text = msgspec.json.Encoder().encode_lines(examples).decode()
    sizes = {path: len(blob.data) for path, blob in blobs_of(snapshot, "examples/").items()}
    excess = sum(sizes.values()) + len(text) - MAX_STORED_BYTES
    dropped = []
    for path, size in sizes.items():
        if excess > 0:
            dropped.append(path)
            excess -= size
    snapshot = snapshot.edit({**dict.fromkeys(dropped), "state/trainings": str(number)})
    return snapshot.remember(f"examples/{number:07}.jsonl", text, episodes)
