"""Tools, calls, results, images and reasoning in each API. The servers are scripted, and are no models."""

import json
from collections.abc import Iterator

import pytest
from pydantic import TypeAdapter
from support.calls import APIS, completion, serving, talk
from support.server import Raw, Server, sse
from support.thinking import CALLS, SIGNATURE, SIGNED, TEXT, THOUGHT, thinker

from selfgym import Rng
from selfgym.core.flat_messages import flat_messages, read_flat_messages
from selfgym.core.messages import Message, Reasoning, Request, Text, Tool, ToolCall, ToolResult
from selfgym.models.apis.chat import ChatCompletions
from selfgym.models.apis.messages import Messages
from selfgym.models.apis.responses import Responses

READERS = {api.name: api.read_request for api in (ChatCompletions, Responses, Messages)}
WORDS = ["a", " b", "\n", '"', "\\", "é", "🙂", "{}", "data:", "[tool call]", "null", "\u2028"]
LOOK = (Tool("look", "Looks at something."),)
QUESTION = Message("user", "Where is it?")


def compact(value):
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def any_text(rng):
    return "x" + "".join(rng.choice(WORDS) for _ in range(rng.below(6)))


def any_images(rng):
    kinds = ["data:image/png;base64,AAAA", "data:image/jpeg;base64,BBBB", "https://example.test/a.png"]
    return tuple(rng.choice(kinds) for _ in range(rng.choice([0, 0, 1, 2])))


def any_reasoning(rng, api):
    text, signature = any_text(rng), any_text(rng)
    summary = [{"type": "summary_text", "text": text}]
    item = {
        "chat": {rng.choice(["reasoning", "reasoning_content"]): text},
        "responses": {"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": signature},
        "messages": {"type": "thinking", "thinking": text, "signature": signature},
    }
    if api == "messages" and rng.below(2):
        return Reasoning("", api, compact({"type": "redacted_thinking", "data": signature}))
    return Reasoning(text, api, compact(item[api]))


def any_request(rng, api):
    """It holds only what the API has a place for."""
    messages = [Message("system", any_text(rng))] * rng.below(2) + [Message("user", any_text(rng))]
    for turn in range(rng.below(4)):
        signature = any_text(rng) * rng.below(2) if api == "chat" else ""
        calls = [
            ToolCall(f"call_{turn}_{n}", f"tool_{n}", compact({any_text(rng): [any_text(rng), n]}), signature)
            for n in range(rng.below(4))
        ]
        phase = rng.choice(["", "commentary", "final_answer"]) if api == "responses" else ""
        texts = [Text(any_text(rng), phase)] * (rng.below(2) if calls else 1)
        messages.append(Message("assistant", [*[any_reasoning(rng, api)] * rng.below(2), *texts, *calls]))
        for call in calls:
            images, is_error = (
                () if api == "chat" else any_images(rng),
                api == "messages" and not rng.below(2),
            )
            result = ToolResult(call.id, any_text(rng) * rng.below(3), images, is_error)
            messages.append(Message("tool", [result]))
        if not calls or rng.below(2):
            messages.append(Message("user", any_text(rng), any_images(rng)))
    schema = {"type": "object", "properties": {any_text(rng): {"type": "string"}}}
    return Request(
        tuple(messages), tuple(Tool(f"tool_{n}", any_text(rng), schema) for n in range(rng.below(4)))
    )


def sdk_type(api, stream):
    if api == "chat":
        from openai.types.chat import completion_create_params as module
    elif api == "responses":
        from openai.types.responses import response_create_params as module
    else:
        from anthropic.types import message_create_params as module
    [name] = [name for name in vars(module) if name.endswith(f"Params{'' if stream else 'Non'}Streaming")]
    return getattr(module, name)


def unrolled(value):
    """Pydantic checks an `Iterable` only as it is read."""
    if isinstance(value, dict):
        return {key: unrolled(item) for key, item in value.items()}
    return [unrolled(item) for item in value] if isinstance(value, list | Iterator) else value


def without(value, keys):
    if isinstance(value, dict):
        return {key: without(item, keys) for key, item in value.items() if key not in keys}
    return [without(item, keys) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("stream", [True, False])
def test_any_conversation_is_read_back_as_it_was_and_the_sdks_types_accept_it(api, stream):
    rng = Rng("round trip", api, stream)
    requests = [any_request(rng, api) for _ in range(60)]
    with Server(thinker) as server:
        talk(server, *requests, **APIS[api], stream=stream)
    adapter = TypeAdapter(sdk_type(api, stream))
    # Other providers have added these to OpenAI's API, and get them only once they have sent them.
    added = {"reasoning", "reasoning_content", "extra_content"} if api == "chat" else ()
    for request, body in zip(requests, server.requests, strict=True):
        read = READERS[api](body)
        assert (read.messages, read.tools) == (request.messages, request.tools)
        assert unrolled(adapter.validate_python(body)) == without(body, added)  # It drops unknown keys.


def test_middleware_that_changes_nothing_loses_nothing():
    rng = Rng("flat")
    for api in ("chat", "messages") * 30:
        messages = any_request(rng, api).messages
        assert read_flat_messages(json.dumps(flat_messages(messages)).encode()) == messages


def continued(reply):
    results = [ToolResult(call.id, "Nothing.") for call in reply.message.tool_calls]
    return Request((QUESTION, reply.message, *(Message("tool", [result]) for result in results)), LOOK)


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("stream", [True, False])
def test_parallel_calls_are_read_and_signed_thinking_goes_back_only_where_it_came_from(api, stream):
    with Server(thinker) as server:
        reply, unoffered = talk(
            server, Request((QUESTION,), LOOK), Request((QUESTION,)), **APIS[api], stream=stream
        )
        for settings in APIS.values():
            talk(server, continued(reply), **settings)
    calls = [(call.id, call.name, json.loads(call.arguments)) for call in reply.message.tool_calls]
    assert (reply.reasoning, reply.text, calls, reply.finish) == (THOUGHT, TEXT, CALLS, "stop")
    assert unoffered.message.parts[0] == Reasoning(THOUGHT)
    sent = dict(zip(APIS, server.requests[2:], strict=True))
    assert [name for name, body in sent.items() if SIGNATURE in str(body)] == [api]
    turn = sent[api].get("input", sent[api].get("messages"))[1]
    assert {"chat": turn.get("reasoning_details"), "messages": turn.get("content", [0])[0]}.get(
        api, turn
    ) == SIGNED[api]
    assert sent["responses"]["input"][-5].get("phase") == ("commentary" if api == "responses" else None)
    assert [block["tool_use_id"] for block in sent["messages"]["messages"][2]["content"]] == [
        "call_a",
        "call_b",
    ]


@pytest.mark.parametrize("api", APIS)
def test_broken_arguments_go_back_as_an_object_and_a_results_image_is_shown(api):
    image = "data:image/png;base64,AAAA"
    calls = [ToolCall("a", "look", '{"at": '), ToolCall("b", "look", "")]
    results = [ToolResult("a", "Here.", (image,)), ToolResult("b", "There.")]
    with Server(thinker) as server:
        talk(
            server,
            Request((QUESTION, Message("assistant", calls), Message("tool", results)), LOOK),
            **APIS[api],
        )
    _, called, *later = READERS[api](server.requests[0]).messages
    assert [json.loads(call.arguments) for call in called.tool_calls] == [{"INVALID_JSON": '{"at": '}, {}]
    assert [message.content for message in later[:2]] == ["Here.", "There."]  # Nothing may come between them.
    assert [each for message in later for each in message.images] == [image]


def test_calls_with_one_index_or_with_no_id_are_told_apart():
    function = {"name": "look", "arguments": "{}"}
    deltas = [{"tool_calls": [{"index": 0, "id": id_, "function": function}]} for id_ in "ab"]
    stream = Raw(200, sse(*({"choices": [{"delta": delta}]} for delta in deltas), "[DONE]"))
    with serving(stream, completion({"tool_calls": [{"function": function}] * 2})) as server:
        replies = talk(server, *[Request((QUESTION,), LOOK)] * 2)
    for reply in replies:
        assert (len({call.id for call in reply.message.tool_calls} - {""}), reply.finish) == (2, "tool_call")
        assert {call.arguments for call in reply.message.tool_calls} == {"{}"}
