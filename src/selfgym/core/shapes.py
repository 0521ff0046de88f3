"""The forms that a local model's reply can be held to."""

from collections.abc import Mapping
from typing import Any

from msgspec import Struct


class OneOf(Struct, frozen=True):
    """A part of a reply that is exactly one of these texts."""

    texts: tuple[str, ...]


class Pattern(Struct, frozen=True):
    """A part of a reply that matches a regular expression.

    Both Python and Rust read it, so it must have no anchors, look-around or back-references.
    """

    regex: str


class JsonShape(Struct, frozen=True):
    """A part of a reply that is JSON and follows a JSON schema."""

    schema: Mapping[str, Any]


# The parts that a reply consists of, in order. It is enforced only on a local model.
ReplyShape = tuple[OneOf | Pattern | JsonShape, ...]
