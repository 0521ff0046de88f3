"""A reply as columns of the table `calls`."""

from collections.abc import Sequence
from typing import Any

import msgspec

from selfgym.core.charges import Charge
from selfgym.core.messages import Message, Part, Reasoning, Reply, Text, ToolCall, Usage
from selfgym.core.text import encode_json

REPLY_COLUMNS = (
    "reply, reasoning, parts, finish, input_tokens, cached_tokens, cache_write_tokens, output_tokens, "
    "model, provider, decoder, seconds, charges"
)
_decode_parts = msgspec.json.Decoder(tuple[Part, ...]).decode
_decode_charges = msgspec.json.Decoder(tuple[Charge, ...]).decode


def columns_of(reply: Reply) -> tuple[object, ...]:
    text, reasoning, parts = reply.text, reply.reasoning, reply.message.parts
    encoded = None if parts == _plain_parts(text, reasoning) else encode_json(parts).decode()
    charges = encode_json(reply.charges).decode() if reply.charges else None
    source = (reply.model, reply.provider, reply.decoder, reply.seconds, charges)
    return (text, reasoning, encoded, reply.finish, *msgspec.structs.astuple(reply.usage), *source)


def reply_of(columns: Sequence[Any]) -> Reply:
    text, reasoning, encoded, finish, *counts, model, provider, decoder, seconds, billed_by = columns
    message = Message("assistant", _decode_parts(encoded) if encoded else _plain_parts(text, reasoning))
    charges = _decode_charges(billed_by) if billed_by else ()
    return Reply(message, finish, Usage(*counts), model, provider, decoder, seconds, charges=charges)


def tool_calls_in(encoded: str | None) -> tuple[ToolCall, ...]:
    """The calls in a value of the column `parts`."""
    return Message("assistant", _decode_parts(encoded or "[]")).tool_calls


def _plain_parts(text: str, reasoning: str) -> tuple[Part, ...]:
    return ((Reasoning(reasoning),) if reasoning else ()) + ((Text(text),) if text else ())
