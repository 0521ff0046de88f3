"""Tasks that are given from Python, and not as a file."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from selfgym.core.errors import InputError
from selfgym.tasks.config import GivenRows, Source

if TYPE_CHECKING:
    from selfgym.tables import Table

_NAME = "data"
# Polars, Arrow and Hugging Face give their rows as dicts through these methods.
_METHODS = ("to_dicts", "to_pylist", "to_list")


def with_given_rows(sources: Any) -> Any:
    """Wraps the data among an experiment's sources, so that it is not taken for settings."""
    is_many = isinstance(sources, list | tuple) and not any(map(_is_row, sources[:1]))
    return [_wrapped(source) for source in sources] if is_many else _wrapped(sources)


def _is_row(value: Any) -> bool:
    if not isinstance(value, Mapping):
        return False
    return not {"path", "rows"} & value.keys() and not value.keys() <= Source.model_fields.keys() - {"prompt"}


def _is_data(value: Any) -> bool:
    return isinstance(value, list | tuple) or any(hasattr(value, name) for name in (*_METHODS, "to_dict"))


def _wrapped(source: Any) -> Any:
    if _is_data(source):
        return {"path": _NAME, "rows": GivenRows(source)}
    if isinstance(source, Mapping):
        for key in ("rows", "path"):
            if _is_data(source.get(key)):
                return {**source, "path": _NAME, "rows": GivenRows(source[key])}
        if any(map(_is_data_set, source.values())):
            raise InputError('Give one split of the data set, as in data["test"], or {"rows": data, …}.')
    return source


def _is_data_set(value: Any) -> bool:
    return any(hasattr(value, name) for name in (*_METHODS, "to_dict"))


def table_of(given: GivenRows, name: str) -> "Table":
    from selfgym.tables.json_rows import table_of_rows

    data, place = given.data, f'the source "{name}"'
    if isinstance(data, list | tuple):
        return table_of_rows([dict(row) if isinstance(row, Mapping) else row for row in data], place)
    for method in _METHODS:
        if hasattr(type(data), method):
            return table_of_rows(getattr(data, method)(), place)
    # This is pandas, whose cells may be NumPy's arrays and its own marks for what is missing.
    rows = data.astype(object).where(data.notna(), None).to_dict("records")
    return table_of_rows([{str(key): _plain(cell) for key, cell in row.items()} for row in rows], place)


def _plain(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    return [_plain(item) for item in value] if isinstance(value, list) else value
