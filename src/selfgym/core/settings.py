"""Checking what users write, with errors that name the key and the fix."""

import inspect
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeVar, get_args, get_type_hints

from pydantic import BaseModel, ConfigDict, ValidationError, create_model
from pydantic_core import ErrorDetails

from selfgym.core.censor import Censor
from selfgym.core.credentials import secrets_in_settings
from selfgym.core.errors import InputError, suggestion


def _describe_keys(schema: dict[str, Any], table: type) -> None:
    """Gives each key of a JSON schema its docstring. Pydantic would parse the source on every import."""
    from docstring_parser.attrdoc import AttributeDocstrings

    for base in reversed(table.__mro__[: table.__mro__.index(BaseModel)]):
        for name, (text, _, _) in AttributeDocstrings().get_attr_docs(base).items():
            if name in schema["properties"]:
                schema["properties"][name]["description"] = inspect.cleandoc(text).strip()


class Settings(BaseModel):
    """A table of an experiment file. An unknown key is an error."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        json_schema_extra=_describe_keys,
        defer_build=True,
    )


S = TypeVar("S", bound=BaseModel)
_MAX_PROBLEMS_SHOWN = 5


def validate(kind: type[S], data: Mapping[str, Any], place: str) -> S:
    """Reads data as `kind`, or raises InputError. Each line of the error starts with `place`."""
    try:
        return kind.model_validate(data)
    except ValidationError as error:
        problems = [f"{place}: {_explain(kind, item)}" for item in error.errors()]
        distinct_problems = list(dict.fromkeys(problems))
        raise InputError("\n".join(distinct_problems[:_MAX_PROBLEMS_SHOWN])) from None


def validate_options(
    factory: Callable[..., object], options: Mapping[str, Any], place: str, given: Collection[str] = ()
) -> dict[str, Any]:
    """Checks options against a constructor's parameters, and returns them converted to their types.

    `given` names the parameters that the caller passes itself, and that are therefore not options.
    """
    checked = validate(_options_model(factory, tuple(given)), options, place)
    return {name: value for name, value in checked if name in options}


@cache
def _options_model(factory: Callable[..., object], given: tuple[str, ...]) -> type[Settings]:
    """Builds a table of settings that has a key for each of the constructor's parameters."""
    constructor = factory.__init__ if isinstance(factory, type) else factory  # type: ignore[misc]
    try:
        hints = get_type_hints(constructor, include_extras=True)
    except NameError:  # A hint names a type that is not imported at run time, so no types are checked.
        hints = {}
    fields: dict[str, Any] = {}
    unknown_keys = "forbid"
    for name, parameter in inspect.signature(factory).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            unknown_keys = "allow"
        elif parameter.kind is not parameter.VAR_POSITIONAL and name not in given:
            # To pydantic, a default of `...` means that the key is required.
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[name] = (hints.get(name, Any), default)
    model: type[Settings] = create_model(
        "Options", __base__=Settings, __cls_kwargs__={"extra": unknown_keys}, **fields
    )
    return model


class _Location(NamedTuple):
    """Where in the settings an error is."""

    path: str  # An example is "learners[0].name".
    known_keys: list[str]  # The keys that are allowed beside the last one of the path.
    table: type[BaseModel] | None  # The table that belongs at the path, if one does.


def _explain(root: type[BaseModel], error: ErrorDetails) -> str:
    """Rewords one of pydantic's errors in the terms of the file that the user wrote."""
    path, known_keys, table = _locate(root, error["loc"])
    if error["type"] == "extra_forbidden":
        key = str(error["loc"][-1])
        if key in root.model_fields:  # In TOML, a key that follows a [table] belongs to that table.
            return f'unknown key "{path}". Move it above the first [table].'
        return f'unknown key "{path}". {suggestion(key, known_keys)}'
    if error["type"] == "missing":
        return f'"{path}" is missing. Add it.'
    message = error["msg"].removeprefix("Value error, ").rstrip(".")
    if error["type"] == "value_error":
        return f"{path}: {message}." if path else f"{message}."
    if error["type"] == "model_type":
        message = _should_be_a_table(table)
    if error["type"] == "int_type" and isinstance(error["input"], str) and error["input"].isdecimal():
        message += ". Remove the quotes"
    censor = Censor(secret.telltale for secret in secrets_in_settings(error["input"], path))
    return f"{path} = {censor(repr(error['input'])):.80}: {message.replace('Input', 'it', 1)}."


def _should_be_a_table(table: type[BaseModel] | None) -> str:
    fields = table.model_fields if table else {}
    example = ", ".join(f"{name} = …" for name, field in fields.items() if field.is_required())
    if example:
        return f"Input should be a table, as in {{ {example} }}"
    return "Input should be a table"


def _locate(root: type[BaseModel], location: tuple[int | str, ...]) -> _Location:
    path = ""
    known_keys = list(root.model_fields)
    table: type[BaseModel] | None = root
    for index, part in enumerate(location):
        if isinstance(part, int):
            path += f"[{part}]"
        elif table is not None:
            known_keys = list(table.model_fields)
            if part in known_keys:
                path += f".{part}"
                table = _table_in(table.model_fields[part].annotation)
            elif index == len(location) - 1:
                # This is an unknown key. Earlier unknown parts are pydantic's names for members of a union.
                path += f".{part}"
    return _Location(path.removeprefix("."), known_keys, table)


def _table_in(annotation: object) -> type[BaseModel] | None:
    """The first table that a type mentions, such as `Budget` in `list[Budget] | None`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    for argument in get_args(annotation):
        if table := _table_in(argument):
            return table
    return None
