"""Reads columns of numbers as spreadsheets write them.

Polars parses the numbers. What is decided here is which mark is the decimal one, since 1,234 can mean either.
"""

import polars as pl

from selfgym.core.errors import InputError
from selfgym.tables import Table

MAX_SIZE = 1e50  # Variances of larger scores could overflow.

_WORDS_FOR_MISSING = ["", "na", "n/a", "#n/a", "nan", "null", "none", "-", "–", "—"]
_WORD_VALUES = {**dict.fromkeys(_WORDS_FOR_MISSING), "true": "1", "false": "0"}
# The typographic minus sign, and the full-width characters that East Asian keyboards type.
_ORDINARY_CHARACTERS = dict(zip("−－０１２３４５６７８９．，％", "--0123456789.,%", strict=True))
_AMBIGUOUS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"  # 1,234 may be over a thousand, or a little over one.
_NUMBER_BY_DECIMAL_MARK = {
    ".": r"^[+-]?(\d+\.?\d*|\.\d+|[1-9]\d{0,2}(,\d{3})+(\.\d*)?)(e[+-]?\d+)?$",
    ",": r"^[+-]?(\d+,?\d*|,\d+|[1-9]\d{0,2}(\.\d{3})+(,\d*)?)(e[+-]?\d+)?$",
}


def read_numbers(table: Table, *names: str) -> list[pl.Series]:
    """The columns as floats, which are null where a cell is empty. All must use the same decimal mark."""
    columns = [table.frame[table.column(name) or name] for name in names]
    texts = {column.name: _clean(table, column) for column in columns if not column.dtype.is_numeric()}
    mark = _decimal_mark(table, list(texts.values()))
    parsed = {name: _parse(table, text, mark) for name, text in texts.items()}
    return [_within_limit(table, parsed.get(column.name, column)) for column in columns]


def _clean(table: Table, column: pl.Series) -> pl.Series:
    if column.dtype not in (pl.String, pl.Boolean, pl.Null, pl.Categorical):
        raise InputError(f'{table.name}: the column "{column.name}" must hold one number a row.')
    text = column.cast(pl.String).str.to_lowercase().str.strip_chars()
    text = text.str.replace_many(_ORDINARY_CHARACTERS)
    # ="1.5" and '1.5 are how spreadsheets force a number to be text.
    text = text.str.replace(r'^="(.*)"$', "$1").str.strip_prefix("'")
    # Spaces and apostrophes can only separate thousands.
    text = text.str.replace_all(r"[\s'’](\d{3})\b", "$1")
    return text.replace(_WORD_VALUES)


def _without_percent(text: pl.Series) -> pl.Series:
    return text.str.strip_suffix("%").str.strip_chars_end()


def _decimal_mark(table: Table, texts: list[pl.Series]) -> str:
    # For each mark, the row and column of the first cell that is a number only with that mark.
    evidence: dict[str, tuple[int, str]] = {}
    for text in texts:
        fits_point = _without_percent(text).str.contains(_NUMBER_BY_DECIMAL_MARK["."])
        fits_comma = _without_percent(text).str.contains(_NUMBER_BY_DECIMAL_MARK[","])
        for mark, fits_only in ((".", fits_point & ~fits_comma), (",", fits_comma & ~fits_point)):
            if fits_only.any():
                evidence.setdefault(mark, (fits_only.arg_true()[0], text.name))
    if len(evidence) == 2:
        earlier, later = sorted(evidence.values())
        raise InputError(
            f'{table.place(later[0])}: "{table.frame.item(*later):.40}" and the earlier '
            f'"{table.frame.item(*earlier):.40}" have different decimal marks. Use one of them throughout.'
        )
    if not evidence:
        for text in texts:
            _refuse_ambiguous(table, text)
    return "," if "," in evidence else "."


def _refuse_ambiguous(table: Table, text: pl.Series) -> None:
    ambiguous = _without_percent(text).str.contains(_AMBIGUOUS)
    # A point is a decimal point, unless semicolons suggest a language that puts it between thousands.
    if table.separator != ";":
        ambiguous = ambiguous & text.str.contains(",", literal=True)
    if ambiguous.any():
        row = ambiguous.arg_true()[0]
        raise InputError(
            f'{table.place(row)}: the {text.name} "{text[row]}" could be in thousands or have three '
            "decimals. Write numbers with no thousands separator, or this one with a fourth decimal."
        )


def _parse(table: Table, text: pl.Series, decimal_mark: str) -> pl.Series:
    number = _without_percent(text)
    thousands_mark = "," if decimal_mark == "." else "."
    with_point = number.str.replace_all(thousands_mark, "", literal=True).str.replace(",", ".", literal=True)
    values = with_point.cast(pl.Float64, strict=False)
    is_number = number.str.contains(_NUMBER_BY_DECIMAL_MARK[decimal_mark]) & values.is_not_null()
    unreadable = text.is_not_null() & ~is_number
    if unreadable.any():
        row = unreadable.arg_true()[0]
        raise InputError(
            f'{table.place(row)}: the {text.name} "{table.frame[text.name][row]:.80}" is not a number. '
            "Write a number; only a missing score may be left empty."
        )
    has_percent = text.str.ends_with("%")
    if not has_percent.any():
        return values
    lacks_percent = ~has_percent & (values != 0)
    if lacks_percent.any():
        raise InputError(
            f'{table.place(lacks_percent.arg_true()[0])}: this {text.name} has no "%" and others do. '
            "Write them all one way."
        )
    return values / 100


def _within_limit(table: Table, column: pl.Series) -> pl.Series:
    values = column.cast(pl.Float64).fill_nan(None)
    too_large = values.abs() > MAX_SIZE
    if too_large.any():
        raise InputError(
            f"{table.place(too_large.arg_true()[0])}: the {column.name} is infinite or beyond {MAX_SIZE:g}. "
            "Correct it; only a missing score may be left empty."
        )
    return values
