"""How long episodes and replies are: assumed, or measured in a pilot run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from selfgym.agents.prompt import MESSAGE_TOKENS
from selfgym.core.episode import Episode
from selfgym.core.text import count_tokens
from selfgym.experiment.suites.base import EXPLORE_VIEWS, StepTokens, Suite, opening_tokens, stretch
from selfgym.replies import format_of
from selfgym.store.pilot import PilotEpisode, scored_episodes
from selfgym.store.reader import Reader

REPLY_TOKENS = 300
_STEP_LABEL_TOKENS = 14  # A transcript puts labels before the parts of each step.
_MOST_PILOT_EPISODES = 200
# Old turns are dropped several at a time, so a prompt at its limit fills this share of its room on average.
_AVERAGE_FILL = 5 / 6


@dataclass(frozen=True)
class EpisodeLengths:
    """Some typical episodes. Lengths are in the tokens of `count_tokens`, and not the model's own."""

    opening: float  # The rules, and the instructions on how to reply.
    episodes: Sequence[Sequence[StepTokens]]
    reply: float = REPLY_TOKENS
    scale: float = 1.0  # The model's own tokens for each token counted here.
    keeps_turns: bool = True  # Whether a prompt repeats the episode's earlier turns.

    @property
    def steps(self) -> float:
        return fmean(len(episode) for episode in self.episodes)

    @property
    def transcript(self) -> float:
        """The tokens of an average episode, when it is written out for a learner."""
        return fmean(
            sum(step.observation + step.action + _STEP_LABEL_TOKENS for step in episode)
            for episode in self.episodes
        )

    def input_tokens(self, learned: float, limit: float) -> float:
        """The model's input over an average episode, with `learned` tokens of text in each prompt."""
        fixed = self.opening + learned
        room = max(0.0, limit - fixed)
        total = 0.0
        for episode in self.episodes:
            turns = 0.0
            for step in episode:
                if not self.keeps_turns:
                    turns = 0.0
                turns += step.observation + MESSAGE_TOKENS
                total += fixed + (turns if turns <= room else max(room * _AVERAGE_FILL, step.observation))
                turns += step.action + MESSAGE_TOKENS
        return self.scale * total / len(self.episodes)

    def with_steps(self, steps: int) -> "EpisodeLengths":
        return replace(self, episodes=[stretch(self.episodes, steps)])


def assumed(suite: Suite, view: str, past_turns: bool, steps: int | None) -> EpisodeLengths:
    return EpisodeLengths(
        suite.prompt_size.rules, suite.typical_episodes(view, steps), keeps_turns=past_turns
    )


def measured(pilot: Reader, suite: str, view: str, past_turns: bool) -> EpisodeLengths | None:
    """Uses the pilot's episodes in the same mode as the view, or in any mode if it has no such episodes."""
    rows = scored_episodes(pilot, suite)
    same_mode = [row for row in rows if (row.view in EXPLORE_VIEWS) == (view in EXPLORE_VIEWS)]
    rows = same_mode or rows
    rows = rows[:: len(rows) // _MOST_PILOT_EPISODES + 1]
    episodes = {row: episode for row in rows if (episode := pilot.episode(row.id))}
    if not episodes:
        return None
    briefing = next(iter(episodes.values())).briefing
    reply_format = format_of(briefing)
    steps = {row: _step_tokens(episode) for row, episode in episodes.items()}
    lengths = EpisodeLengths(opening_tokens(briefing), list(steps.values()))

    billed = {row: steps[row] for row in steps if row.input_tokens and row.output_tokens}
    if billed and all(episode.has_known_prompts for episode in episodes.values()):
        pilot_past_turns = pilot.manifest.identity["agent"]["past_turns"]
        as_piloted = replace(lengths, keeps_turns=reply_format.keeps_past_turns(pilot_past_turns))
        lengths = _fit_to_usage(as_piloted, billed, pilot)
    return replace(lengths, keeps_turns=reply_format.keeps_past_turns(past_turns))


def _fit_to_usage(
    lengths: EpisodeLengths, billed: dict[PilotEpisode, list[StepTokens]], pilot: Reader
) -> EpisodeLengths:
    """Sets `scale` and `reply` so that they agree with the tokens that the pilot's model reported."""
    limit = pilot.manifest.models["model"]["max_input_tokens"]
    learned = {name: pilot.snapshots.load(name).tokens for name in {row.snapshot for row in billed}}
    counted_input = 0.0
    for row, steps in billed.items():
        counted_input += replace(lengths, episodes=[steps]).input_tokens(learned[row.snapshot], limit)
    reported_input = sum(row.input_tokens or 0 for row in billed)
    reported_output = sum(row.output_tokens or 0 for row in billed)
    calls = sum(len(steps) for steps in billed.values())
    return replace(lengths, scale=reported_input / counted_input, reply=reported_output / calls)


def _step_tokens(episode: Episode) -> list[StepTokens]:
    reply_format = format_of(episode.briefing)
    tokens = []
    feedback = ""
    for step in episode.steps:
        past_turn = reply_format.past_turn(step.action, step.self_score)
        tokens.append(StepTokens(count_tokens(f"{feedback}\n{step.observation}"), count_tokens(past_turn)))
        feedback = step.feedback
    return tokens
