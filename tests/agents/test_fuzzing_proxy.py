"""An outside agent sends seeded noise to each route of its proxy. The server is scripted, and is no model."""

import json
from collections import Counter

import pytest
from aiohttp import web
from support.agents import with_agent, write_agent
from support.cli import selfgym
from support.fuzzing import noise
from support.fuzzing_evals import damaged
from support.runs import run
from support.server import Server
from support.shops import shop

from selfgym import Rng, load

pytestmark = pytest.mark.sandbox
EACH = 60
IMAGE = "data:image/png;base64,AAAA"
TOOL = {"name": "look", "description": "Looks.", "parameters": {"type": "object"}}
CALL = {"id": "a", "type": "function", "function": {"name": "look", "arguments": "{}"}}
CHAT = {
    "model": "m",
    "stream": False,
    "stream_options": {"include_usage": True},
    "service_tier": "auto",
    "tools": [{"type": "function", "function": TOOL}],
    "messages": [
        {"role": "user", "content": [{"type": "image_url", "image_url": {"url": IMAGE}}, {"text": "?"}]},
        {"role": "assistant", "content": "So.", "reasoning_details": [{"text": "Hm."}], "tool_calls": [CALL]},
        {"role": "tool", "tool_call_id": "a", "content": "No."},
    ],
}
RESPONSES = {
    "instructions": "Be brief.",
    "tools": [{"type": "function", **TOOL}, {"type": "namespace", "name": "n", "tools": [TOOL]}],
    "input": [
        {"type": "additional_tools", "tools": [TOOL]},
        {"role": "user", "content": [{"type": "input_image", "image_url": IMAGE}], "phase": "final"},
        {"type": "reasoning", "summary": [{"text": "Hm."}], "encrypted_content": "x"},
        {"type": "function_call", "call_id": "a", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "a", "output": [{"type": "input_text", "text": "No."}]},
    ],
}
SOURCE = {"type": "base64", "media_type": "image/png", "data": "AAAA"}
MESSAGES = {
    "system": [{"type": "text", "text": "Be brief."}],
    "tools": [{"name": "look", "input_schema": {}}],
    "messages": [
        {"role": "user", "content": [{"type": "image", "source": SOURCE}]},
        {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm.", "signature": "x"}]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "look", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "No."}]},
    ],
}
MCP = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "tools/call",
    "params": {"name": "find_order", "arguments": {"order": "W1"}, "protocolVersion": "2025-06-18"},
}
ALWAYS = {
    "/mcp": [MCP, MCP | {"method": "initialize"}],
    "/tool": [{"order": "W1"}],
    "/messages/count_tokens": [MESSAGES],
    "/responses/input_tokens": [RESPONSES],
}
ROUTES = {
    "openai/mock": {"/chat/completions": [CHAT], "/responses": [RESPONSES]},
    "anthropic/mock": {"/messages": [MESSAGES]} | ALWAYS,
    "scripted/random": {"/chat/completions": [CHAT]},
}
REPLIES = {
    "models": {"data": []},
    "completions": {"choices": [{"message": {"content": "Hi."}, "finish_reason": "stop"}]},
    "responses": {"object": "response", "status": "completed", "output": []},
    "messages": {"type": "message", "content": [{"type": "text", "text": "Hi."}], "stop_reason": "end_turn"},
}
SENDER = """
    import http.client
    connection = http.client.HTTPConnection(os.environ["OPENAI_BASE_URL"].split("/")[2], timeout=60)
    statuses = []
    for path, body in json.loads(Path(__file__).with_name("requests.json").read_text()):
        connection.request("POST", f"/v1{path}", body.encode("latin-1"))
        response = connection.getresponse()
        statuses.append(f"{path}={response.status}")
        response.read()
    (HOME / "statuses").write_text(" ".join(statuses))
"""


class AnswersAnything(Server):
    async def _handle(self, request):
        await request.read()
        return web.json_response(REPLIES[request.path.rpartition("/")[2]])


def bodies(rng, documents):
    for depth in (400, 900, 5_000):
        yield json.dumps(documents[0]).replace("{}", '{"a":' * depth + "1" + "}" * depth).encode()
        yield json.dumps(documents[0]).replace('"W1"', "[" * depth + "]" * depth).encode()
    for _ in range(EACH):
        data = json.dumps(damaged(rng, rng.choice(documents))).encode()
        if not rng.below(4):
            at = rng.below(len(data))
            extra = rng.choice([noise(rng, 3).encode(), b"\xff", b"\\ud800", b"9" * 5_000, b"e999"])
            data = data[:at] + extra + data[at + rng.below(3) :]
        yield data


@pytest.mark.parametrize("model", ROUTES)
def test_any_request_gets_a_reply_or_a_refusal_and_the_run_can_be_read(tmp_path, model, caplog):
    requests = [
        (path, ("find_order " if path == "/tool" else "") + body.decode("latin-1"))
        for path, documents in ROUTES[model].items()
        for body in bodies(Rng("fuzz", model, path), documents)
    ]
    write_agent(tmp_path / "agent", SENDER).joinpath("requests.json").write_text(json.dumps(requests))
    agent = {"command": ["python3", "-S", "agent/main.py"], "mounts": ["agent"], "max_calls": 100_000}
    agent["env"] = {"OWN_KEY": "made-up-0123456789"}
    with AnswersAnything(None) as server:
        experiment = shop(server, ["own"], train=1, test=0, agent=agent)
        experiment["model"]["name"] = model
        if model == "scripted/random":  # It has no server, and cannot play the shop.
            experiment = with_agent(tmp_path, SENDER, train=1, test=0, agent=agent)
        found = run(experiment, "out")
    assert [record for record in caplog.records if record.exc_info] == []
    assert found.episodes["status"].to_list() == ["ok"], found.episodes["note"][0]
    statuses = Counter(load("out").snapshot("own@last").read("home/statuses").split())
    assert statuses.total() == len(requests)
    assert {status[-3:] for status in statuses} <= {"200", "202", "400"}
    assert all(statuses[f"{path}=200"] > EACH // 4 for path in ROUTES[model])
    assert selfgym("export", "out", "prompts").stdout.count("\n") > EACH // 4
