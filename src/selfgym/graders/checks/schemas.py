"""Users' JSON schemas. None is fetched from an address, and no pattern in one runs without a limit."""

import json
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

import regex
from jsonschema import Draft7Validator, SchemaError, ValidationError
from jsonschema.validators import extend, validator_for
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT7

from selfgym.graders.checks.patterns import REPEATED_GROUP, why_unusable

_PATTERN_SECONDS = 2
_TRIALS: tuple[Any, ...] = (None, 1, "a", [1], {"a": 1})


def why_invalid(schema: Any) -> str | None:
    try:
        validator_for(schema if isinstance(schema, dict) else {}, Draft7Validator).check_schema(schema)
        resolver = Registry[Any]().resolver_with_root(DRAFT7.create_resource(schema))
        for key, value in _entries(schema):
            if key == "$ref" and isinstance(value, str):
                resolver.lookup(value)
            elif key == "pattern" and isinstance(value, str) and (problem := why_unusable(value)):
                return f"has a pattern that {problem}"
            elif key == "patternProperties" and any(map(REPEATED_GROUP.search, value)):
                return "repeats a group in patternProperties, which may take exponential time"
        for value in _TRIALS:
            list(_validator(json.dumps(schema)).iter_errors(value))
    except SchemaError as error:
        return f"is not valid: {error.message}"
    except Unresolvable as error:
        return f'refers to "{error.ref}", which is not within it'
    except RecursionError:
        return "refers to itself without end"
    except Exception as error:  # The library takes much of a schema on trust.
        return f"cannot be used: {error}"
    return None


def _entries(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict):
        yield from value.items()
    for inner in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _entries(inner)


def first_error(schema: Mapping[str, Any], value: Any) -> str:
    """Raises TimeoutError."""
    try:
        return next((str(error.message) for error in _validator(json.dumps(schema)).iter_errors(value)), "")
    except (ArithmeticError, ValueError, RecursionError):
        return "It has a number that is too large, or too many levels."


@lru_cache(maxsize=256)
def _validator(written: str) -> Any:
    schema = json.loads(written)
    kind = extend(validator_for(schema, Draft7Validator), {"pattern": _pattern})  # type: ignore[no-untyped-call]
    return kind(schema, registry=Registry())


def _pattern(_: Any, pattern: str, value: Any, __: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not regex.search(pattern, value, timeout=_PATTERN_SECONDS):
        yield ValidationError(f"{value!r:.100} does not match {pattern!r}")
