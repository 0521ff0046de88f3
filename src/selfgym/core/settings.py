"""Checking what users write, with errors that name the key and the fix."""

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any, TypeVar, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from pydantic_core import ErrorDetails

from selfgym.core.errors import InputError, suggestion


class Settings(BaseModel):
    """A table of an experiment file. An unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )


S = TypeVar("S", bound=BaseModel)
_MOST_PROBLEMS = 5


def validate(kind: type[S], data: Mapping[str, Any], place: str) -> S:
    """Reads data as `kind`. The place, such as a file's name, starts each line of an error."""
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        problems = dict.fromkeys(f"{place}: {_explain(kind, item)}" for item in error.errors())
        raise InputError("\n".join(list(problems)[:_MOST_PROBLEMS])) from None


def validate_options(
    factory: Callable[..., object], options: Mapping[str, Any], place: str, given: Collection[str] = ()
) -> dict[str, Any]:
    """Checks options against a constructor's parameters, less those `given` by the caller."""
    checked = validate(_options_model(factory, tuple(given)), options, place)
    return {name: value for name, value in checked if name in options}


@cache
def _options_model(factory: Callable[..., object], given: tuple[str, ...]) -> type[Settings]:
    constructor = factory.__init__ if isinstance(factory, type) else factory  # type: ignore[misc]
    try:
        hints = get_type_hints(constructor, include_extras=True)
    except NameError:
        hints = {}
    parameters = inspect.signature(factory).parameters.values()
    fields: dict[str, Any] = {
        item.name: (hints.get(item.name, Any), ... if item.default is item.empty else item.default)
        for item in parameters
        if item.name not in given and item.kind not in (item.VAR_KEYWORD, item.VAR_POSITIONAL)
    }
    takes_any = any(item.kind is item.VAR_KEYWORD for item in parameters)
    model: type[Settings] = create_model(
        "Options", __base__=Settings, __cls_kwargs__={"extra": "allow" if takes_any else "forbid"}, **fields
    )
    return model


def _explain(root: type[BaseModel], error: ErrorDetails) -> str:
    path, known, table = _locate(root, error["loc"])
    if error["type"] == "extra_forbidden":
        key = str(error["loc"][-1])
        fix = "Move it above the first [table]." if key in root.model_fields else suggestion(key, known)
        return f'unknown key "{path}". {fix}'
    if error["type"] == "missing":
        return f'"{path}" is missing. Add it.'
    message = error["msg"].removeprefix("Value error, ").rstrip(".")
    if error["type"] == "value_error":
        return f"{path}: {message}." if path else f"{message}."
    if error["type"] == "model_type":
        keys = [name for name, field in table.model_fields.items() if field.is_required()] if table else []
        message = (
            "Input should be a table"
            + f", as in {{ {', '.join(f'{key} = …' for key in keys)} }}" * bool(keys)
        )
    return f"{path} = {error['input']!r:.80}: {message.replace('Input', 'it', 1)}."


def _locate(
    root: type[BaseModel], location: tuple[int | str, ...]
) -> tuple[str, list[str], type[BaseModel] | None]:
    """An error's dotted path, the keys that the table holding its last part accepts, and the table there."""
    path, known = "", list(root.model_fields)
    table: type[BaseModel] | None = root
    for index, part in enumerate(location):
        if isinstance(part, int):
            path += f"[{part}]"
        elif table is not None:
            known = list(table.model_fields)
            if part in known or index == len(location) - 1:
                path += f".{part}"
            if part in known:
                table = _table_in(table.model_fields[part].annotation)
    return path.removeprefix("."), known, table


def _table_in(annotation: object) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_table_in, get_args(annotation))), None)
