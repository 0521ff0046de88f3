"""How an exported table of episodes says that a sequential test has stopped it, and with what verdict.

Every episode of such a comparison has a mark in the column `stopping`. The first has the test's state.
"""

from collections.abc import Callable

import msgspec
from msgspec import Struct, structs

from selfgym.core.comparison import Comparison, Look
from selfgym.store.comparisons import stored_comparisons, stored_looks
from selfgym.store.reader import Reader

MARK = "sequential"


class Stopping(Struct, frozen=True):
    comparison: Comparison
    looks: int
    latest: Look | None
    is_open: bool
    episodes: int  # The number of its rows, by which a table that has lost some is noticed.


def stopping_cells(reader: Reader) -> Callable[[str, str, str], str | None]:
    """Returns a function that gives each scheduled episode's cell in turn, by suite, learner and view."""
    sql = """SELECT suite, learner, view, count(*) FROM rounds r JOIN episodes e ON e.round = r.id
        WHERE condition = ? AND kind = 'scheduled' GROUP BY 1, 2, 3"""
    tests = {key: each for key, each in stored_comparisons(reader).items() if each.rule}
    counts = reader.database.rows(sql, (reader.condition_id,)) if tests else ()
    all_looks, cells = stored_looks(reader), {}
    for suite, learner, view, count in counts:
        for key, comparison in tests.items():
            if key.covers(suite, learner, view):
                looks = all_looks.get(key, [])
                # A spreadsheet's cell has no room for the sides' files.
                a, b = (structs.replace(side, files={}) for side in (comparison.a, comparison.b))
                latest = structs.replace(looks[-1].look, open_tasks=(), unsettled=()) if looks else None
                is_open = not looks or looks[-1].next_units > looks[-1].look.units
                state = Stopping(structs.replace(comparison, a=a, b=b), len(looks), latest, is_open, count)
                cells[suite, learner, view] = msgspec.json.encode(state).decode()

    def cell(suite: str, learner: str, view: str) -> str | None:
        found = cells.get((suite, learner, view))
        if found is not None:
            cells[suite, learner, view] = MARK
        return found

    return cell
