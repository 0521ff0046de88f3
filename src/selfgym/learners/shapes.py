"""Building the JSON schemas that restrict a local model's replies.

Every string and list has a maximum length, so that a small model's reply always ends.
"""

from typing import Any

from selfgym.core.shapes import JsonShape, ReplyShape

Schema = dict[str, Any]


def json_reply(**fields: Schema) -> ReplyShape:
    """The shape of a reply that is one JSON object with these fields."""
    return (JsonShape(object_with(**fields)),)


def object_with(**fields: Schema) -> Schema:
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}


def string(max_length: int) -> Schema:
    return {"type": "string", "minLength": 8, "maxLength": max_length}


def one_of(*values: object) -> Schema:
    return {"enum": list(values)}


def list_of(item: Schema, max_items: int, min_items: int = 0) -> Schema:
    """If the item is a choice among no values, only the empty list is allowed."""
    if item.get("enum") == []:
        return {"const": []}
    return {"type": "array", "items": item, "minItems": min_items, "maxItems": max_items}
