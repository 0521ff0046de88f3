"""Numbers as text."""

UNKNOWN = "–"


def number(value: float | None, signed: bool = False) -> str:
    """Three decimals, as in the papers, and more where those would show a small figure as zero."""
    if value is None:
        return UNKNOWN
    if abs(value) < 1e-12:
        return "0.000"
    sign = "+" if signed else ""
    return format(value, f"{sign}.3f" if 0.0005 <= abs(value) < 1e12 else f"{sign}.2g")


def with_interval(value: float | None, low: float | None, high: float | None, signed: bool = True) -> str:
    if low is None or high is None:
        return number(value, signed)
    return f"{number(value, signed)} [{number(low, signed)}, {number(high, signed)}]"


def short(value: float | None, signed: bool = False) -> str:
    """About three digits."""
    if value is None:
        return UNKNOWN
    size = abs(value)
    if size < 1e-12:
        return "0"
    style = ".3f" if size < 1 else ".2f" if size < 10 else ".1f" if size < 100 else ".0f"
    return format(value, "+" * signed + (style if 0.0005 <= size < 1e6 else ".0e"))


def interval(low: float | None, high: float | None) -> str:
    return "none" if low is None else f"{short(low, True)} to {short(high, True)}"


def amount(count: float | None) -> str:
    if count is None:
        return UNKNOWN
    for size, unit in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if count >= max(size, 10_000):
            return f"{count / size:,.1f}{unit}"
    return f"{count:,.0f}"


def dollars(price: float | None, partly: bool = False) -> str:
    if price is None or (partly and not price):
        return "unknown"
    return "over " * partly + (f"${price:,.4f}" if 0 < price < 0.1 else f"${price:,.2f}")


def checkpoint_name(checkpoint: float) -> str:
    return f"{checkpoint:.10g}"
