"""Seeded damage to what servers and models write. It is read or refused, and what is read can be kept."""

import json
import math
import sqlite3
from collections import Counter
from contextlib import closing
from dataclasses import replace

import pytest

from selfgym import InputError, Message, Rng
from selfgym.core.documents import parse_yaml
from selfgym.core.front_matter import body_of, read_front_matter
from selfgym.core.messages import Request, Tool
from selfgym.core.text_calls import as_text, read_bare_calls, read_tagged_calls
from selfgym.models.apis.chat import ChatCompletions
from selfgym.models.apis.failures import Failure
from selfgym.models.apis.messages import Messages
from selfgym.models.apis.responses import Responses
from selfgym.models.config import ModelConfig
from selfgym.models.prices import Pricing
from selfgym.models.remote.transport import _billed
from selfgym.store.prompts import hash_prompt
from selfgym.store.replies import columns_of, reply_of

ROUNDS = 250
ODD = [
    None,
    True,
    0,
    -1,
    1.5,
    10**30,
    1e308,
    math.nan,
    "",
    "7",
    "\ud83d",
    "\0é",
    "error",
    "{",
    [],
    {},
    [[]],
    [{}],
]

CALL = {"index": 0, "id": "c", "function": {"name": "look", "arguments": '{"at": 1}'}}
THOUGHT = {"type": "reasoning.text", "index": 0, "text": "Hm", "signature": "s"}
SAID = {"content": "Yes 😀", "reasoning": "Hm", "reasoning_details": [THOUGHT], "tool_calls": [CALL]}
SAID |= {"executed_tools": [{"index": 0, "type": "search"}], "extra_content": {"google": {"a": "b"}}}
DETAILS = {"cached_tokens": 2, "cache_write_tokens": 3, "cache_write_tokens_details": {"ttl_12h_tokens": 1}}
COUNTS = {"prompt_tokens": 9, "completion_tokens": 4, "total_tokens": 13, "prompt_tokens_details": DETAILS}
COST = {"cost": 0.5, "is_byok": True, "cost_details": {"upstream_inference_cost": 1}}
COMPLETION = {"model": "m", "service_tier": "flex", "usage": COUNTS | COST}

ITEMS = [
    {"type": "reasoning", "summary": [{"text": "Hm"}], "encrypted_content": "e"},
    {"type": "message", "phase": "commentary", "content": [{"type": "output_text", "text": "So"}]},
    {"type": "message", "phase": "final_answer", "content": [{"type": "output_text", "text": "Yes 😀"}]},
    {"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"},
    {"type": "web_search_call", "action": {"type": "search"}},
]
RESPONSE = {"object": "response", "status": "completed", "model": "m", "output": ITEMS}
RESPONSE["usage"] = {"input_tokens": 9, "output_tokens": 4, "input_tokens_details": DETAILS}

BLOCKS = [
    {"type": "thinking", "thinking": "Hm", "signature": "s"},
    {"type": "fallback", "trigger": {"category": "cyber"}},
    {"type": "text", "text": "Yes 😀"},
    {"type": "tool_use", "id": "c", "name": "look", "input": {"at": 1}},
]
TOKENS = {"input_tokens": 9, "output_tokens": 4, "cache_creation_input_tokens": 3}
USAGE = TOKENS | {"speed": "fast", "inference_geo": "us", "cache_creation": {"ephemeral_1h_input_tokens": 3}}
USAGE |= {"server_tool_use": {"web_search_requests": 1}}
USAGE["iterations"] = [TOKENS | {"type": "compaction"}, TOKENS | {"type": "message", "model": "m"}]

# For each API: a whole reply, and the events of a stream.
SOUND = {
    ChatCompletions: (
        COMPLETION | {"choices": [{"message": SAID, "finish_reason": "tool_calls"}]},
        [
            {"choices": [{"delta": SAID}]},
            {"choices": [{"delta": {"content": [{"text": "!", "thinking": [{"text": "Hm"}]}]}}]},
            COMPLETION | {"choices": [{"delta": {}, "finish_reason": "stop"}]},
        ],
    ),
    Responses: (
        RESPONSE,
        [
            {"type": "response.output_text.delta", "delta": "Yes"},
            *({"type": "response.output_item.done", "item": item} for item in ITEMS[:2]),
            {"type": "response.completed", "response": RESPONSE},
        ],
    ),
    Messages: (
        {"model": "m", "content": BLOCKS, "stop_reason": "tool_use", "usage": USAGE},
        [
            {"type": "message_start", "message": {"model": "m", "usage": USAGE}},
            *({"index": number, "content_block": block} for number, block in enumerate(BLOCKS)),
            {"index": 3, "delta": {"partial_json": '{"at": 2}'}},
            {"type": "message_delta", "delta": {"stop_reason": "refusal"}, "usage": USAGE},
        ],
    ),
}


def damaged(rng, value, rarity):
    if not rng.below(rarity):
        return rng.choice(ODD)
    if isinstance(value, dict):
        return {key: damaged(rng, item, rarity) for key, item in value.items() if rng.below(rarity)}
    return [damaged(rng, item, rarity) for item in value] if isinstance(value, list) else value


def damaged_body(rng, api):
    whole, events = SOUND[api]
    rarity = rng.choice([10, 40])
    if rng.below(3):
        events = rng.shuffled(events) if not rng.below(8) else events
        end = rng.choice(["\n\n", "\r\n\r\n", "\n"])
        body = "".join(f"data: {json.dumps(damaged(rng, event, rarity))}{end}" for event in events).encode()
    else:
        body = json.dumps(damaged(rng, whole, rarity)).encode()
    place = rng.below(len(body))
    return (
        body if rng.below(6) else body[:place] + rng.choice([b"", b"\xff" + body[place:], body[place + 9 :]])
    )


def read(api, pieces):
    reader = api.reader(None, offers_tools=True)
    try:
        for piece in pieces:
            reader.feed(piece)
        reader.close()
    except Failure as failure:
        return failure.message
    return replace(reader.reply(), charges=tuple(reader.charges()))


@pytest.mark.parametrize("api", SOUND)
def test_a_damaged_reply_fails_or_can_be_billed_stored_and_sent_back(api):
    rng, outcomes = Rng("fuzz", api.name), Counter()
    config = ModelConfig(name="openai/m", price={"input": 1, "output": 2, "tools": {"web_search": 1}})
    client, pricing = api(config, "test"), Pricing(config)
    with closing(sqlite3.connect(":memory:")) as database:
        for _ in range(ROUNDS):
            body, size = damaged_body(rng, api), rng.choice([3, 50])
            reply = read(api, [body])
            assert read(api, [body[start : start + size] for start in range(0, len(body), size)]) == reply
            outcomes[type(reply)] += 1
            if isinstance(reply, str):
                continue
            reply = _billed(reply, reply.charges)
            assert 0 <= (pricing.of_reply(reply) or 0) < math.inf
            kept = replace(reply, charges=())  # The transport mends the names in the charges.
            columns = columns_of(kept)
            assert (
                reply_of(database.execute(f"SELECT {','.join('?' * len(columns))}", columns).fetchone())
                == kept
            )
            turns = [Message("user", "Hi"), reply.message, Message("user", "And?")]
            sent = json.loads(b"".join(client.write_request("m", None, turns, [Tool("look")], 9)))
            for request in (sent, damaged(rng, sent, 15)):
                prompt = api.read_request(request if isinstance(request, dict) else {})
                hash_prompt(Request(prompt.messages, prompt.tools))
    assert len(outcomes) == 2


def spliced(rng, text, pieces):
    for _ in range(rng.below(4)):
        place = rng.below(len(text) + 1)
        text = text[:place] + rng.choice(pieces) + text[place + rng.choice([0, 0, 1, 8]) :]
    return text


def test_any_calls_in_text_can_be_stored_and_written_out_again():
    call = '{"name": "look", "arguments": {"at": "x"}}'
    texts = [f"So.\n<tool_call>\n{call}\n</tool_call>", f"<tool_call>```json\n[{call}, {call}]```", call]
    pieces = [
        "<tool_call>",
        "</tool_call>",
        "<think>",
        "</think>",
        "\\ud800",
        "NaN",
        "9" * 5_000,
        "[" * 2_000,
    ]
    pieces += ['"name"', '"parameters"', "null", *"{}[]\"'\\:,\n é"]
    rng, names = Rng("fuzz", "calls"), set()
    for _ in range(4 * ROUNDS):
        text = spliced(rng, rng.choice(texts), pieces)
        for reader in (read_tagged_calls, read_bare_calls):
            message = reader(Message("assistant", text), 0)
            calls = message.tool_calls
            assert len({call.id for call in calls}) == len(calls)
            assert as_text(message).content.encode() or not text
            names |= {call.name.encode() for call in calls}
    assert {b"look", b"unnamed"} < names


def test_any_yaml_or_front_matter_is_plain_data_or_is_refused_by_its_name():
    text = 'name: my-skill\ndescription: >\n  Adds.\nbase: &b {a: [1, 2.5, "x"]}\nmore:\n  <<: *b\n  c: ~\n'
    tags = "bool int float timestamp binary set omap pairs null str seq map merge value python/name:id"
    pieces = [
        *(f" !!{tag} " for tag in tags.split()),
        " &a ",
        " *a ",
        " *b ",
        "<<: ",
        "? ",
        "- ",
        "---\n",
        ": ",
    ]
    pieces += [
        "2024-01-31",
        "%YAML 1.3\n",
        '"\\ud800"',
        "9" * 5_000,
        "[" * 200,
        *"{}[]\"'\\|#=\n\t\0 é\ud800",
    ]
    rng, outcomes = Rng("fuzz", "yaml"), Counter()
    for _ in range(4 * ROUNDS):
        written = spliced(
            rng, f"{text}last:{rng.choice(pieces)}{rng.choice(['', 'x', '{}', '2024-01-31'])}", pieces
        )
        skill = f"---\n{written}\n---\nAdd."
        try:
            json.dumps(parse_yaml(written, "the file"))
            assert read_front_matter(skill, "the file").description.encode()
            assert body_of(skill).endswith("Add.")
            outcomes["read"] += 1
        except InputError as error:
            outcomes["the file" in str(error)] += 1
    assert outcomes.keys() == {"read", True}
