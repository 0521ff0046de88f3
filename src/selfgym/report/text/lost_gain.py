"""Says where each learner's gain was lost on a world."""

from collections.abc import Iterator
from dataclasses import asdict, replace

from selfgym.analysis.findings import Findings
from selfgym.analysis.formats import short
from selfgym.analysis.summary import Summary
from selfgym.core.learning import TRUE_SCORES
from selfgym.report.text.markup import Sheet
from selfgym.report.text.sheets import Row, sheet_of

WHERE_LOST = "Where the gain was lost"
_LOSSES = ("lost_exploring", "lost_judging", "lost_learning")
_COLUMNS = ("learnable", "exposed", "gain", "share", *_LOSSES)
_NOISE = "within noise"
_NEGLIGIBLE = 1e-9


def lost_gain_sheet(found: Findings) -> Sheet:
    rows = [_row(summary) for summary in found.summaries if summary.learnable is not None]
    sheet = sheet_of("lost-gain", WHERE_LOST, rows, "suite", "learner", *_COLUMNS)
    return replace(sheet, notes=[*sheet.notes, "The losses are estimates, and have no intervals."])


def _row(summary: Summary) -> Row:
    """A figure that would say nothing to a reader gives way to words."""
    row = asdict(summary)
    if _could_be_any_share(summary):
        del row["share_low"]
        row["share"] = _NOISE
    return row | {name: _NOISE for name in _LOSSES if (row[name] or 0) < -_NEGLIGIBLE}


def _could_be_any_share(summary: Summary) -> bool:
    low, high = summary.share_low, summary.share_high
    return low is not None and high is not None and low <= 0 and high >= 1


def lost_gain_sentences(found: Findings) -> Iterator[str]:
    """One sentence for each learner and world. A control is not meant to gain, so it gets none."""
    learners = found.results.learners
    # The ideal learner uses no scores, so it cannot lose by bad ones.
    has_no_true_scores = learners.filter(
        ~learners["feedback"].is_in(TRUE_SCORES), learners["method"] != "ideal"
    )
    for summary in found.summaries:
        if summary.learnable is not None and not summary.control:
            yield _sentence(summary, summary.learner in has_no_true_scores["learner"])


def _sentence(summary: Summary, could_misjudge: bool) -> str:
    subject = f"{summary.learner} on {summary.suite}"
    if summary.share is None:
        return f"{subject} could show little: the ideal learner gained nothing from as many episodes."
    losses = {"in exploring": summary.lost_exploring}
    if summary.lost_judging is not None:
        losses |= {"in judging": summary.lost_judging, "in learning": summary.lost_learning}
    else:
        losses["in judging and learning together" if could_misjudge else "in learning"] = (
            summary.lost_learning
        )
    *others, last = (f"{_amount(loss)} {place}" for place, loss in losses.items())
    return (
        f"{subject} gained {short(summary.gain)} where {short(summary.learnable)} was learnable "
        f"({_share(summary)}). It lost {', '.join(others)}, and {last}."
    )


def _share(summary: Summary) -> str:
    """A share beyond none or all is given as a number only if its interval lies out there too."""
    share, low, high = summary.share or 0.0, summary.share_low, summary.share_high
    if low is None or high is None:
        return "too little data to tell the share from noise"
    if _could_be_any_share(summary):
        return "the share is within noise: it could be none of that, or all"
    if share > 1 >= low:
        return f"all of it, within noise, and at least {low:z.0%}"
    if share < 0 <= high:
        return f"none of it, within noise, and at most {high:z.0%}"
    return f"a share of {share:z.0%}, 95% interval {low:z.0%} to {high:z.0%}"


def _amount(loss: float | None) -> str:
    """A loss is an estimate, which luck can put below 0."""
    if loss is None or abs(loss) <= _NEGLIGIBLE:
        return "nothing"
    return short(loss) if loss > 0 else "nothing beyond noise"
