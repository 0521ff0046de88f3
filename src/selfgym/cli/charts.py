"""Learning curves drawn in text."""

from collections.abc import Mapping, Sequence

import numpy as np

from selfgym.analysis.formats import checkpoint_name, short
from selfgym.cli.layout import wrapped

Points = Sequence[tuple[float, float | None]]  # checkpoint, and the score if there is one yet

MARKS = "●■▲◆○□"
_BARS = "▁▂▃▄▅▆▇█"
_MOST_BARS = 11
_ROWS, _COLUMNS = 9, 61


def sparkline(points: Points, low: float, high: float) -> str:
    """A bar per checkpoint, or per group of them, and a dot where nothing has been scored."""
    bars = ""
    for group in np.array_split(np.arange(len(points)), min(len(points), _MOST_BARS)):
        scores = [score for index in group if (score := points[index][1]) is not None]
        height = (sum(scores) / len(scores) - low) / (high - low) if scores and high > low else 0
        bars += _BARS[round(height * (len(_BARS) - 1))] if scores else "·"
    return bars


def chart(lines: Mapping[str, Points], levels: Mapping[str, float]) -> str:
    """Up to six curves with a legend. Levels are named on the right, if the curves come near them."""
    scored = {name: [(x, y) for x, y in points if y is not None] for name, points in lines.items()}
    xs = [x for points in lines.values() for x, _ in points]
    ys = [y for points in scored.values() for _, y in points]
    if not ys or min(xs) == max(xs):
        return ""
    reach = max(ys) - min(ys) or np.inf
    near = {name: y for name, y in levels.items() if min(ys) - reach <= y <= max(ys) + reach}
    low, high = min([*ys, *near.values()]), max([*ys, *near.values()])
    height = _ROWS if high > low else 1

    def row(y: float) -> int:
        return round((high - y) / ((high - low) or 1) * (height - 1))

    def column(x: float) -> int:
        return round((x - min(xs)) / (max(xs) - min(xs)) * (_COLUMNS - 1))

    grid = [[" "] * _COLUMNS for _ in range(height)]
    for points in filter(None, scored.values()):
        columns = [column(x) for x, _ in points]
        for index in range(columns[0], columns[-1]):
            grid[row(float(np.interp(index, columns, [y for _, y in points])))][index] = "·"
    for mark, points in zip(MARKS, scored.values(), strict=False):
        for x, y in points:
            _place(grid[row(y)], column(x), mark)
    labels = {row(y): name for name, y in near.items()}
    ticks = {0: high, height // 2: (low + high) / 2, height - 1: low}
    margins = {index: f"{short(y)}┤" for index, y in ticks.items()}
    drawn = [
        f"{margins.get(index, '│'):>8}{''.join(cells)} {labels.get(index, '')}".rstrip()
        for index, cells in enumerate(grid)
    ]
    first, last = checkpoint_name(min(xs)), checkpoint_name(max(xs))
    axis = f"{first}{'checkpoint':^{_COLUMNS - len(first) - len(last)}}{last}"
    keys = [f"{mark} {name}" for mark, name in zip(MARKS, lines, strict=False)]
    keys += [f"({name}: {short(y)})" for name, y in levels.items() if name not in labels.values()]
    return "\n".join(
        [*drawn, f"{'':7}└{'─' * _COLUMNS}", f"{'':8}{axis}", wrapped("   ".join(keys), " " * 8)]
    )


def _place(cells: list[str], column: int, mark: str) -> None:
    """Beside another curve's mark, not over it."""
    free = [
        index for index, cell in enumerate(cells) if cell not in MARKS and abs(index - column) < len(MARKS)
    ]
    cells[min(free, key=lambda index: abs(index - column), default=column)] = mark
