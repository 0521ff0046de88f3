"""The forms that a small local model is held to. They are bounded, so that it comes to an end."""

from typing import Any

from selfgym.core.model import JsonShape, ReplyShape


def shape(**fields: dict[str, Any]) -> ReplyShape:
    return (JsonShape(table(**fields)),)


def table(**fields: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def text(most: int) -> dict[str, Any]:
    return {"type": "string", "minLength": 8, "maxLength": most}


def one_of(*values: object) -> dict[str, Any]:
    return {"enum": list(values)}


def some(item: dict[str, Any], most: int, fewest: int = 0) -> dict[str, Any]:
    """A choice among nothing gives an empty list."""
    if item.get("enum") == []:
        return {"const": []}
    return {"type": "array", "items": item, "minItems": fewest, "maxItems": most}
