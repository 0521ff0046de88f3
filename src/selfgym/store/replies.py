"""A reply as columns of the table `calls`."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import astuple

from selfgym.core.messages import Reply, Usage

REPLY_COLUMNS = (
    "reply, reasoning, finish, input_tokens, cached_tokens, cache_write_tokens, output_tokens, "
    "model, provider, decoder, seconds"
)


def columns_of(reply: Reply) -> tuple[object, ...]:
    source = (reply.model, reply.provider, reply.decoder, reply.seconds)
    return (reply.text, reply.reasoning, reply.finish, *astuple(reply.usage), *source)


def reply_of(columns: Sequence[Any]) -> Reply:
    text, reasoning, finish, *counts, model, provider, decoder, seconds = columns
    return Reply(text, finish, Usage(*counts), model, provider, decoder, seconds, reasoning=reasoning)
