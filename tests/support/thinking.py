"""A reply with signed thinking, a text and two calls, in each API. It is scripted, and is no model's."""

import json

from support.server import Raw, named_events, sse

THOUGHT, SIGNATURE, TEXT = "Let me think 🙂.", "c2lnbmVk", "I will look."
CALLS = [("call_a", "look", {"at": "the shelf é"}), ("call_b", "wait", {})]
# What the server needs back, in a later request.
SIGNED = {
    "chat": [{"type": "reasoning.text", "index": 0, "text": THOUGHT, "signature": SIGNATURE}],
    "responses": {
        "type": "reasoning",
        "id": "rs_1",
        "summary": [{"type": "summary_text", "text": THOUGHT}],
        "encrypted_content": SIGNATURE,
    },
    "messages": {"type": "thinking", "thinking": THOUGHT, "signature": SIGNATURE},
}


def thinker(body):
    write = {"completions": _completion, "responses": _response, "messages": _message}
    whole, stream = write[body.path.rpartition("/")[2]]()
    return Raw(200, stream, {"Content-Type": "text/event-stream"}) if body.get("stream") else Raw(200, whole)


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _completion():
    calls = [
        {"id": id_, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for id_, name, arguments in CALLS
    ]
    message = {"role": "assistant", "content": TEXT, "tool_calls": calls}
    message |= {"reasoning": THOUGHT, "reasoning_details": SIGNED["chat"]}
    detail = {"type": "reasoning.text", "index": 0}
    deltas = [
        {"reasoning": half, "reasoning_details": [detail | {"text": half}]} for half in _halves(THOUGHT)
    ]
    deltas += [{"reasoning_details": [detail | {"signature": SIGNATURE}]}]
    deltas += [{"content": half} for half in _halves(TEXT)]
    for index, call in enumerate(calls):
        opening = {**call, "index": index, "function": {**call["function"], "arguments": ""}}
        deltas.append({"tool_calls": [opening]})
    for half in (0, 1):  # The pieces of the two calls take turns.
        for index, call in enumerate(calls):
            piece = _halves(call["function"]["arguments"])[half]
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    ending = {"index": 0, "finish_reason": "tool_calls"}
    usage = {"usage": {"prompt_tokens": 900, "completion_tokens": 7}}
    chunks = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    stream = sse(*chunks, {"choices": [{**ending, "delta": {}}], **usage}, "[DONE]")
    return {"choices": [{**ending, "message": message}], **usage}, stream


def _response():
    content = [{"type": "output_text", "text": TEXT, "annotations": []}]
    said = {"type": "message", "id": "msg_1", "role": "assistant", "phase": "commentary", "content": content}
    calls = [
        {
            "type": "function_call",
            "id": f"fc_{id_}",
            "call_id": id_,
            "name": name,
            "arguments": json.dumps(given),
        }
        for id_, name, given in CALLS
    ]
    output = [SIGNED["responses"], said, *calls]
    usage = {"input_tokens": 900, "output_tokens": 7}
    whole = {"object": "response", "status": "completed", "output": output, "usage": usage}
    return whole, named_events(
        {"type": "response.output_item.added", "item": {"type": "reasoning", "encrypted_content": "half"}},
        *({"type": "response.reasoning_summary_text.delta", "delta": half} for half in _halves(THOUGHT)),
        *({"type": "response.output_text.delta", "delta": half} for half in _halves(TEXT)),
        *({"type": "response.output_item.done", "item": item} for item in output),
        {"type": "response.completed", "response": whole | {"output": []}},  # Some gateways leave it empty.
    )


def _message():
    uses = [{"type": "tool_use", "id": id_, "name": name, "input": given} for id_, name, given in CALLS]
    content = [SIGNED["messages"], {"type": "text", "text": TEXT}, *uses]
    thinking = [{"type": "thinking_delta", "thinking": half} for half in _halves(THOUGHT)]
    streamed = [
        (
            {"type": "thinking", "thinking": ""},
            [*thinking, {"type": "signature_delta", "signature": SIGNATURE}],
        ),
        ({"type": "text", "text": ""}, [{"type": "text_delta", "text": half} for half in _halves(TEXT)]),
    ]
    for use in uses:
        halves = _halves(json.dumps(use["input"]) if use["input"] else "")
        streamed.append(
            (use | {"input": {}}, [{"type": "input_json_delta", "partial_json": h} for h in halves])
        )
    head = {"type": "message", "role": "assistant", "usage": {"input_tokens": 900, "output_tokens": 7}}
    events = [{"type": "message_start", "message": head | {"content": []}}]
    for index, (block, deltas) in enumerate(streamed):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events.append(
        {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 7}}
    )
    return head | {"content": content, "stop_reason": "tool_use"}, named_events(
        *events, {"type": "message_stop"}
    )
