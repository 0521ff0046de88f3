"""Searches a reply for patterns in a `ScriptWorker`, since a search may take all but forever."""

import re
from typing import Any


def answer(request: dict[str, Any]) -> list[tuple[int, bool]]:
    """The index of each pattern's expectation, and whether that is met."""
    return [
        (index, (re.search(pattern, request["reply"]) is not None) == must_occur)
        for index, pattern, must_occur in request["patterns"]
    ]
