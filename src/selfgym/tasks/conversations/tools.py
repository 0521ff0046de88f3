"""The tools of a user's environment: what the agent is told of them, and how its arguments are checked."""

import inspect
import json
import re
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Annotated, Any, NamedTuple, cast, get_type_hints

from pydantic import BaseModel, ConfigDict, Field, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from selfgym.core.messages import Tool
from selfgym.core.tools import ToolError, tool_from_schema
from selfgym.tasks.conversations.base import TOOL_MARK, Environment

_MOST_PROBLEMS = 5
_REFERENCE = re.compile(r'"\$ref": ("(?:[^"\\]|\\.)*")')
_CONFIG = ConfigDict(extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)


class OwnTool(NamedTuple):
    tool: Tool
    method: str | None  # A tool that was given as a schema has none.
    checked: Callable[[dict[str, Any]], dict[str, Any]]  # It converts the arguments, or raises ToolError.


class _WithoutTitles(GenerateJsonSchema):
    """A title only repeats the name, at the cost of tokens in every prompt."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


def tools_of(instance: Environment) -> dict[str, OwnTool]:
    """Raises ValueError, which says what is wrong with a tool."""
    found = dict(marked_tools(cast(type, type(instance))))
    given: Any = instance.tools
    for schema in given() if callable(given) else given:
        if not isinstance(schema, Mapping) or not isinstance(schema.get("function", {}), Mapping):
            raise ValueError(f"tools holds {schema!r:.80}. Give JSON schemas, or mark methods with @tool")
        own = _schema_tool(json.dumps(schema))
        if found.setdefault(own.tool.name, own) is not own:
            raise ValueError(f'two tools are called "{own.tool.name}". Rename one')
        if type(instance).call is Environment.call:
            raise ValueError("tools has schemas, so write call(self, name, arguments) to run them")
    return found


@cache
def marked_tools(kind: type[Environment]) -> Mapping[str, OwnTool]:
    """In the order in which they were written. A subclass may override one without marking it again."""
    members = [item for base in reversed(kind.__mro__) for item in vars(base).items()]
    names = dict.fromkeys(
        name
        for name, member in members
        if any(getattr(each, TOOL_MARK, False) is True for each in (member, getattr(member, "__func__", 0)))
    )
    if taken := names.keys() & {*vars(Environment), "task"}:
        raise ValueError(f'a tool cannot be called "{min(taken)}", which Environment uses. Rename it')
    return {name: _method_tool(kind, name) for name in names}


def _method_tool(kind: type[Environment], name: str) -> OwnTool:
    from docstring_parser import parse

    method = getattr(object.__new__(kind), name)
    documented = parse(inspect.getdoc(method) or "")
    meanings = {each.arg_name: each.description for each in documented.params}
    try:
        hints = get_type_hints(method, include_extras=True)
        fields: dict[str, Any] = {}
        for number, (key, parameter) in enumerate(inspect.signature(method).parameters.items()):
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f'"{parameter}" is no named parameter')
            # Behind an alias, a parameter may have any name, even one that pydantic uses.
            about: Any = {"alias": key} | ({"description": meanings[key]} if meanings.get(key) else {})
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[f"p{number}"] = (Annotated[hints.get(key, Any), Field(**about)], default)
        model: type[BaseModel] = create_model(name, __config__=_CONFIG, **fields)
        schema = model.model_json_schema(schema_generator=_WithoutTitles)
    except Exception as error:
        cause = str(error).partition(". ")[0]
        raise ValueError(
            f'the tool "{name}" needs named parameters whose types JSON can hold. {cause}'
        ) from None
    del schema["title"]
    description = "\n\n".join(filter(None, [documented.short_description, documented.long_description]))
    aliases = {key: str(field.alias) for key, field in model.model_fields.items()}

    def checked(arguments: dict[str, Any]) -> dict[str, Any]:
        try:
            values = model.model_validate(arguments)
        except ValidationError as error:
            raise _bad_arguments([(each["loc"], each["msg"]) for each in error.errors()]) from None
        return {aliases[key]: getattr(values, key) for key in aliases}

    tool = tool_from_schema({"name": name, "description": description, "parameters": schema})
    return OwnTool(tool, name, checked)


@lru_cache(maxsize=1_024)
def _schema_tool(written: str) -> OwnTool:
    from jsonschema import Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for
    from referencing import Registry

    tool = tool_from_schema(json.loads(written))
    schema = dict(tool.parameters)
    kind = validator_for({"$schema": str(schema.get("$schema"))}, Draft202012Validator)
    try:
        kind.check_schema(schema)
    except SchemaError as error:
        raise ValueError(f'the schema of "{tool.name}" is invalid: {error.message:.200}') from None
    validator = kind(schema, registry=Registry())  # An empty registry fetches no address.
    for reference in _REFERENCE.findall(written):
        try:
            list(validator.evolve(schema={"$ref": json.loads(reference)}).iter_errors(None))
        except Exception:  # It leads to nothing, to what is no schema, or round in a circle.
            raise ValueError(
                f'the schema of "{tool.name}" refers to {reference:.80}, which it does not define. Add that'
            ) from None

    def checked(arguments: dict[str, Any]) -> dict[str, Any]:
        if problems := [(each.absolute_path, each.message) for each in validator.iter_errors(arguments)]:
            raise _bad_arguments(problems)
        return arguments

    return OwnTool(tool, None, checked)


def _bad_arguments(problems: list[tuple[Any, str]]) -> ToolError:
    lines = (f"{'.'.join(map(str, path))}: {text:.300}".removeprefix(": ") for path, text in problems)
    return ToolError(f"The arguments do not fit. {'; '.join(list(lines)[:_MOST_PROBLEMS])}.")
