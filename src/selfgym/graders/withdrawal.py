"""Noticing that a judge thinks again after it has given a verdict."""

import re

_WITHDRAWAL = re.compile(
    r"(?:^|[.,;:(–—-]|\bbut|\bno|\boh)[\s*_]{0,4}"
    r"(?:wait\b(?! [a-z]{2}(?<! no))|actually\b|hmm|correction\b|oops)"
    r"|\bon (?:second thoughts?|reflection|closer|re-?reading)|\b(?:scratch|strike) that\b|\bmy mistake\b"
    r"|\b(?:I|let me)(?: must| should| will|'ll| need to)? "
    r"(?:was wrong|take (?:that|it) back|retract|withdraw|revise|reconsider|change my|misread)",
    re.I,
)


def withdraws(following: str) -> bool:
    """Whether the words that follow a verdict take it back, whatever it was."""
    return _WITHDRAWAL.search(following) is not None
