"""Finding the reagents that bring a mixture closest to its target, without seeing what they do."""

import re
from collections.abc import Mapping
from functools import cache
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from selfgym.core.actions import END
from selfgym.games.worlds.base import Chances
from selfgym.games.worlds.potions.chemistry import BEGAN, NOW, TARGET, Chemistry, added_in

_DIGITS = 9  # Plans whose values agree to this many digits count as equally good.


def transitions(chemistry: Chemistry, chances: Chances) -> Chances:
    """Turns the chances of a reagent's effects into the chance that it turns each mixture into each other."""
    count, possible = len(chemistry.mixtures), np.flatnonzero(chances)
    pairs = chemistry.results[possible] + count * np.arange(count)
    sums = np.bincount(pairs.ravel(), np.repeat(chances[possible], count), minlength=count**2)
    return sums.reshape(count, count).astype(np.float64)


def best_action(chemistry: Chemistry, reagents: Mapping[str, Chances], observation: str) -> str:
    """The start of the shortest plan with the most expected matches. `reagents` holds their `transitions`.

    No reagent is used twice and their effects are independent, so the expectation is exact.
    """
    began, now, target = (chemistry.mixture_after(opening, observation) for opening in (BEGAN, NOW, TARGET))
    step = re.search(r"Step (\d+)", observation)
    assert step is not None
    assert target is not None
    added = added_in(observation)
    mixture = np.zeros(len(chemistry.mixtures))
    mixture[began if now is None else now] = 1
    if now is None:
        for name in added:
            mixture = mixture @ reagents[name]

    names = [name for name in reagents if name not in added]
    unused = np.array([reagents[name] for name in names])
    # A plan is searched from both ends. `reached` has a row for each beginning, and `worth` for each ending.
    reached, worth = mixture[None, :], chemistry.matches(target)[None, :]
    best_value, best = round(float(mixture @ worth[0]), _DIGITS), END
    for length in range(1, chemistry.steps - int(step[1]) + 2):
        if length % 2:
            reached = (reached @ unused).transpose(1, 0, 2).reshape(-1, mixture.size)
        else:
            worth = (worth @ unused.transpose(0, 2, 1)).reshape(-1, mixture.size)
        values = np.where(_has_no_repeat(len(names), length), (reached @ worth.T).ravel(), -1).round(_DIGITS)
        if values.max() > best_value:
            best_value, best = values.max(), names[int(values.argmax()) // len(names) ** (length - 1)]
    return best


@cache
def _has_no_repeat(reagents: int, length: int) -> NDArray[np.bool_]:
    """For every sequence of reagents, in the order of counting, whether they all differ."""
    sequences = np.indices((reagents,) * length, dtype=np.uint8).reshape(length, -1)
    differ = np.ones(sequences.shape[1], dtype=np.bool_)
    for one, other in combinations(sequences, 2):
        differ &= one != other
    return differ
