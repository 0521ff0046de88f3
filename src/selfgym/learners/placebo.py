"""The control for a longer prompt. It adds as much text as a real learner, but about another game."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Any

from selfgym.core.blob import Blob
from selfgym.core.errors import InputError, UnusableReply
from selfgym.core.files import find_path
from selfgym.core.learning import Experience, Lab
from selfgym.core.snapshot import Snapshot, blobs_of
from selfgym.core.snapshot_folder import read_users_folder
from selfgym.core.text import count_tokens, first_tokens
from selfgym.core.traits import LearnerTraits, traits_of
from selfgym.core.update_cost import UpdateCost, UpdateSizes
from selfgym.learners.calling import call_estimate, call_update
from selfgym.learners.registry import build_learner

# The placebo keeps three whole snapshots in these folders of its own snapshot.
_START = "state/start/"  # Every learner started from this one.
_REAL = "state/real/"  # The wrapped learner made this one from the real episodes.
_DONOR = "state/donor/"  # It made this one from the donor game's episodes.
_DEFAULT_DONORS = ("snake", "tetris", "minesweeper", "forage")


class Placebo:
    """The wrapped learner learns twice. The real episodes set the amount, and a donor game gives the text."""

    def __init__(
        self,
        experiment_folder: Path,
        learner: str = "history",
        options: Mapping[str, Any] | None = None,
        donor: str | None = None,
        donor_snapshot: str | None = None,
    ) -> None:
        self.wrapped = build_learner(learner, options or {}, experiment_folder, f'"{learner}"')
        inner = traits_of(self.wrapped)
        takes_more = inner.trains or inner.needs_sandbox or inner.needs_worlds or inner.keeps_home
        if takes_more or inner.control or inner.retrieval:
            raise InputError(f'"{learner}" does not learn text alone. Wrap history, summary, ace or tfgrpo.')
        if donor and donor_snapshot:
            raise InputError('give "donor" or "donor_snapshot", not both.')
        self._donor_snapshot: Snapshot | None = None
        donors: tuple[str, ...] = ()
        if donor_snapshot:
            self._donor_snapshot = read_users_folder(find_path(experiment_folder, donor_snapshot))
            if not self._donor_snapshot.learned:
                raise InputError(
                    f'"{donor_snapshot}" holds no learned text. Name an exported snapshot\'s folder.'
                )
        else:
            donors = tuple(dict.fromkeys(filter(None, [donor, *_DEFAULT_DONORS])))
        self.traits = LearnerTraits(version=inner.version, control=True, other_games=donors)

    def estimate(self, sizes: UpdateSizes) -> UpdateCost | None:
        """It also learns from one donor episode after another, until that text is as long as the real one."""
        real = call_estimate(self.wrapped, sizes)
        each = call_estimate(self.wrapped, sizes.other_game) if sizes.other_game else None
        if real is None or each is None:
            return real
        episodes = min(sizes.batch, real.growth / each.growth if each.growth else 1)
        return replace(
            real,
            calls=real.calls + episodes * each.calls,
            input_tokens=real.input_tokens + episodes * each.input_tokens,
            calls_with_snapshot=real.calls_with_snapshot + episodes * each.calls_with_snapshot,
            output_tokens=real.output_tokens + episodes * each.output_tokens,
            other_episodes=episodes * (1 + each.rollouts),
        )

    async def update(self, snapshot: Snapshot, experience: Experience, lab: Lab) -> Snapshot:
        """The start snapshot stays, as it does for every learner. Only the added text is the donor's."""
        start = _unpack(snapshot, _START)
        real = _unpack(snapshot, _REAL)
        donor = _unpack(snapshot, _DONOR)
        is_first_update = not (start or real or donor)
        if is_first_update:
            start = real = snapshot
        real = await call_update(self.wrapped, real, experience, lab)
        added_tokens = real.tokens - start.tokens
        donor = self._donor_snapshot or await self._learn_on_donor(donor, added_tokens, experience, lab)
        if added_tokens > 0 and not donor.learned:
            raise UnusableReply("Nothing has been learned on the donor yet.")
        state = _pack(start, _START) | _pack(real, _REAL) | _pack(donor, _DONOR)
        return _pad(start, donor, real.tokens).edit(state)

    async def _learn_on_donor(
        self, donor: Snapshot, wanted_tokens: int, experience: Experience, lab: Lab
    ) -> Snapshot:
        """Play the donor game until its text is long enough or stops growing.

        Episodes are played one at a time, since a game can cost far more than a task.
        """
        played = {trajectory.suite for trajectory in experience.trajectories}
        # A suite may have a label of its own, but its version still names the game, as in "snake-v1".
        played |= {trajectory.briefing.version.rpartition("-v")[0] for trajectory in experience.trajectories}
        game = self.traits.other_game(played)
        if game is None:
            raise UnusableReply('Every donor is a game that it learns on. Name another as "donor".')
        for _ in experience.trajectories:
            tokens_before = donor.tokens
            if tokens_before >= wanted_tokens:
                break
            if trajectory := await lab.rollout((game, None), Snapshot()):
                donor_experience = Experience((trajectory,), experience.feedback, experience.update)
                donor = await call_update(self.wrapped, donor, donor_experience, lab)
            if 0 < donor.tokens <= tokens_before:
                break
        return donor


def _pack(snapshot: Snapshot, folder: str) -> dict[str, Blob]:
    return {folder + path: blob for path, blob in blobs_of(snapshot).items()}


def _unpack(snapshot: Snapshot, folder: str) -> Snapshot:
    return Snapshot({path.removeprefix(folder): blob for path, blob in blobs_of(snapshot, folder).items()})


def _pad(snapshot: Snapshot, donor: Snapshot, tokens: int) -> Snapshot:
    """Add the donor's items until the text has that many tokens. They are repeated or cut as needed."""
    if snapshot.tokens >= tokens:
        return snapshot
    for repeat in count():
        for path in donor.learned:
            folder, _, name = path.rpartition("/")
            new_path = f"{folder or 'memory'}/{repeat:04}-{name}"
            text = donor.read(path).strip() or "…"
            longer = snapshot.remember(new_path, text, donor.sources(path))
            excess = longer.tokens - tokens
            if excess > 0:
                cut = first_tokens(text, count_tokens(text) - excess)
                return snapshot.remember(new_path, cut, donor.sources(path)) if cut else snapshot
            snapshot = longer
    return snapshot
