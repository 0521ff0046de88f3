"""The control for having more text in the prompt: as much as a learner would write, about something else."""

from collections.abc import Collection, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from selfgym.core.errors import InputError, UnusableReply
from selfgym.core.files import find_path
from selfgym.core.learning import Experience, Lab
from selfgym.core.snapshot import Snapshot, blobs_of
from selfgym.core.snapshot_folder import read_users_folder
from selfgym.core.text import count_tokens, first_tokens
from selfgym.learners.calling import call_update
from selfgym.learners.registry import build_learner

_START, _REAL, _DONOR = "state/start/", "state/real/", "state/donor/"
_SPARE_DONORS = ("snake", "tetris", "minesweeper", "forage")


class Placebo:
    """The wrapped learner learns twice: on the real episodes for the amount, and on a donor for the text."""

    control = True

    def __init__(
        self,
        experiment_folder: Path,
        learner: str = "history",
        options: Mapping[str, Any] | None = None,
        donor: str | None = None,
        donor_snapshot: str | None = None,
    ) -> None:
        self.wrapped = build_learner(learner, options or {}, experiment_folder, f'"{learner}"')
        if any(getattr(self.wrapped, trait, False) for trait in ("trains", "control", "needs_sandbox")):
            raise InputError(f'"{learner}" does not learn text alone. Wrap history, summary, ace or tfgrpo.')
        if donor and donor_snapshot:
            raise InputError('give "donor" or "donor_snapshot", not both.')
        self._given = (
            read_users_folder(find_path(experiment_folder, donor_snapshot)) if donor_snapshot else None
        )
        if self._given is not None and not self._given.learned:
            raise InputError(
                f'"{donor_snapshot}" holds no learned text. Name an exported snapshot\'s folder.'
            )
        self.other_games = (
            () if donor_snapshot else tuple(dict.fromkeys(filter(None, (donor, *_SPARE_DONORS))))
        )

    async def update(self, snapshot: Snapshot, experience: Experience, lab: Lab) -> Snapshot:
        """What every learner starts from stays, and only what is added to it comes from the donor."""
        start, real, donor = (_unpack(snapshot, folder) for folder in (_START, _REAL, _DONOR))
        if not (start or real or donor):
            start = real = snapshot
        real = await call_update(self.wrapped, real, experience, lab)
        added = real.tokens - start.tokens
        donor = self._given or await self._learn_elsewhere(donor, added, experience, lab)
        if added > 0 and not donor.learned:
            raise UnusableReply("Nothing has been learned on the donor yet.")
        parts = {_START: start, _REAL: real, _DONOR: donor}
        return _filled(start, donor, real.tokens).edit(
            {folder + path: blob for folder, part in parts.items() for path, blob in blobs_of(part).items()}
        )

    def donor_beside(self, played: Collection[str]) -> str | None:
        return next((name for name in self.other_games if name not in played), None)

    async def _learn_elsewhere(
        self, donor: Snapshot, tokens: int, experience: Experience, lab: Lab
    ) -> Snapshot:
        """One episode at a time, while the text is short and grows: a game can cost far more than a task."""
        played = {item.suite for item in experience.trajectories}
        played |= {item.briefing.version.rpartition("-v")[0] for item in experience.trajectories}
        if (game := self.donor_beside(played)) is None:
            raise UnusableReply('Every donor is a game that it learns on. Name another as "donor".')
        for _ in experience.trajectories:
            if (size := donor.tokens) >= tokens:
                break
            if episode := await lab.rollout((game, None), Snapshot()):
                elsewhere = Experience((episode,), experience.feedback, experience.update)
                donor = await call_update(self.wrapped, donor, elsewhere, lab)
            if 0 < donor.tokens <= size:
                break
        return donor


def _unpack(snapshot: Snapshot, folder: str) -> Snapshot:
    return Snapshot({path.removeprefix(folder): blob for path, blob in blobs_of(snapshot, folder).items()})


def _filled(shown: Snapshot, donor: Snapshot, tokens: int) -> Snapshot:
    """With the donor's items up to that size: the last one cut, and all repeated if they are too few."""
    for lap in count() if tokens > shown.tokens else ():
        for path in donor.learned:
            folder, _, name = path.rpartition("/")
            copy = f"{folder or 'memory'}/{lap:04}-{name}"
            text = donor.read(path).strip() or "…"
            longer = shown.remember(copy, text, donor.sources(path))
            if (excess := longer.tokens - tokens) > 0:
                cut = first_tokens(text, count_tokens(text) - excess)
                return shown.remember(copy, cut, donor.sources(path)) if cut else shown
            shown = longer
    return shown
