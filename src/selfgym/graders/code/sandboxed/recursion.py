"""Keeps the runner's own calls from counting against a reply's limit on recursion."""

import sys

_OWN_FRAMES = 20  # At most this many calls lie beneath the reply's code.


def discount_own_frames() -> None:
    """Programs set their limit on recursion to little more than they need."""
    get_limit, set_limit = sys.getrecursionlimit, sys.setrecursionlimit
    vars(sys)["setrecursionlimit"] = lambda limit: set_limit(min(limit + _OWN_FRAMES, 2**31 - 1))
    vars(sys)["getrecursionlimit"] = lambda: get_limit() - _OWN_FRAMES
    sys.setrecursionlimit(get_limit())
