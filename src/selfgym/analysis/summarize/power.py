"""Adds to a summary what its experiment could detect, and how many runs a wanted gain would need."""

from dataclasses import replace

import numpy as np

from selfgym.analysis.advice import power_advice
from selfgym.analysis.results import Results
from selfgym.analysis.summary import Summary
from selfgym.stats.exact import Floats
from selfgym.stats.intervals import Cells
from selfgym.stats.paired import Contrast
from selfgym.stats.power import Design, Spread, detectable_gain, runs_needed, spread_of

_NEGLIGIBLE = 1e-12


def with_power(summary: Summary, gain: Contrast, wanted_gain: float | None, results: Results) -> Summary:
    """Adds the gain that this experiment could detect, and the runs that the wanted gain would need."""
    run, task, means = gain.term_means
    cells = Cells.of(run, task, means[1] - means[0])
    spread = spread_of(cells)
    if spread is None:
        may_be_pass_fail = summary.suite in results.tasks["suite"] and summary.gain == 0
        spread = _spread_without_noise(means, may_be_pass_fail)
    design = Design(summary.runs, summary.tasks, cells.runs_share_tasks, summary.family, summary.looks)
    summary = replace(summary, detectable_gain=detectable_gain(design, spread))

    target = wanted_gain
    if target is None and summary.reason in ("noise", "correction") and not summary.control:
        target = summary.gain
    is_rounding_error = wanted_gain is None and abs(target or 0) < _NEGLIGIBLE
    if not target or is_rounding_error or not (spread.noise or spread.run or spread.task or spread.step):
        return summary
    if results.looks:
        design = replace(design, looks=design.looks + 1)  # Adding runs to this folder is one more look.
    needed = runs_needed(target, design, spread)
    if needed is not None and wanted_gain is None:
        needed = max(needed, summary.runs + 1)  # The runs so far have not been enough.
    summary = replace(summary, wanted_gain=abs(target), runs_needed=needed)
    return replace(summary, advice=power_advice(summary))


def _spread_without_noise(scores: Floats, may_be_pass_fail: bool) -> Spread:
    """If every task changed by the same amount, the exact test decides what can be detected.

    A task's score is then taken to move in steps as wide as the range of the scores.
    """
    step = float(np.ptp(scores))
    if step == 0 and may_be_pass_fail and scores.max() in (0, 1):
        step = 1.0
    return Spread(0, step=step)
