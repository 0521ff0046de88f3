"""Seeded noise for what an outside agent sends, for a prompt's template, and for the sides of `ab`."""

import json
import subprocess
from contextlib import suppress
from urllib.request import urlopen

import pytest
from support.agents import with_agent
from support.fuzzing import noise
from support.runs import run
from support.server import Raw, Server

from selfgym import InputError, Rng
from selfgym.agents.outside.proxy.calls import APIS
from selfgym.core.answer_keys import AnswerKeys
from selfgym.core.flat_messages import flat_messages
from selfgym.models.apis.failures import Failure
from selfgym.skills.sides import Sides
from selfgym.tasks.config import TasksConfig
from selfgym.tasks.sources import read_sources

API_WORDS = [
    *("messages", "input", "system", "instructions", "tools", "stream", "stream_options", "include_usage"),
    *("role", "user", "assistant", "content", "text", "type", "tool_result", "tool_use", "function_call"),
    *("output", "tool_calls", "function", "name", "arguments", "index", "choices", "delta", "message"),
    *("item", "content_block", "partial_json", "usage", "finish_reason", "response", "web_search"),
    *("response.completed", "response.output_item.done", "message_start", "message_delta", "\ud800"),
]
TEMPLATE_PIECES = ["{", "}", "{{", "}}", ".", "0", "7", "²", "body", "parts", "text", " ", "\n", "9" * 190]
SIDE_PIECES = [
    *("git:", "git:main:", "main", "HEAD", ":", "/", "./", "skills", "a.md", "SKILL.md", "--all", "^", "~1"),
    *("@{", "}", "*", " ", "\n", "é", "\udcff", "none", "x" * 300, "..", "@"),
]


def any_json(rng, depth):
    kind = rng.below(6 if depth else 2)
    if kind == 0:
        return rng.choice(API_WORDS)
    if kind == 1:
        return rng.choice([None, True, 0, -1, 1.5, 10**30, "", [], {}, noise(rng, 4)])
    if kind == 2:
        return [any_json(rng, depth - 1) for _ in range(rng.below(4))]
    return any_object(rng, depth)


def any_object(rng, depth):
    return {rng.choice(API_WORDS): any_json(rng, depth - 1) for _ in range(rng.below(14))}


def damaged(rng, value):
    """A copy in which about one part in twenty is replaced by noise."""
    if not rng.below(20):
        return any_json(rng, 2)
    if isinstance(value, dict):
        return {key: damaged(rng, item) for key, item in value.items()}
    return [damaged(rng, item) for item in value] if isinstance(value, list) else value


@pytest.mark.sandbox
@pytest.mark.parametrize("model", ["openai/mock", "anthropic/mock"])
def test_the_proxy_answers_or_refuses_any_request(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = Rng("fuzz", model)
    paths = ["/chat/completions", "/responses", "/messages", "/messages/count_tokens", "/models", "/game"]
    turns = [
        {"role": any_json(rng, 1), **any_object(rng, 3), "content": any_json(rng, 3)} for _ in range(150)
    ]
    bodies = [any_object(rng, 3) | {rng.choice(["messages", "input"]): [turn]} for turn in turns]
    requests = [(rng.choice(paths), body if rng.below(10) else any_json(rng, 1)) for body in bodies]
    parts = [{"type": "text", "text": "Hello"}, {"type": "tool_result", "content": [{"text": "Done"}]}]
    talk = [{"role": "user", "content": parts}, {"role": "assistant", "content": "Hello"}]
    sound = {"model": "m", "system": "Be brief.", "messages": talk, "input": talk, "max_tokens": 9}
    requests += [(rng.choice(paths[:3]), damaged(rng, sound)) for _ in range(150)]
    code = """
        requests = json.loads(Path("agent/requests.json").read_text())
        print(sorted({post(path, body)[0] for path, body in requests}))
    """
    reply = {"choices": [{"message": {"content": "Yes."}, "finish_reason": "stop"}], "status": "completed"}
    reply |= {"type": "message", "content": [{"type": "text", "text": "Yes."}], "stop_reason": "end_turn"}
    reply |= {"object": "response", "output": [{"type": "message", "content": [{"text": "Yes."}]}]}
    with Server(lambda _: Raw(200, reply), keep=False) as server:
        experiment = with_agent(tmp_path, code, server, train=0, test=1, agent={"max_calls": 300})
        experiment["model"]["name"] = model
        (tmp_path / "agent/requests.json").write_text(json.dumps(requests))
        found = run(experiment, tmp_path / "out")
    assert found.steps["reply"].str.strip_chars().to_list() == ["[200, 400, 404]"]
    assert found.calls.height > 20


def sound_events(path):
    body = {"model": "m", "stream": True, "messages": [], "stream_options": {"include_usage": True}}
    with Server(lambda _: "Yes.") as server, urlopen(server.url + path, json.dumps(body).encode()) as stream:
        events = [json.loads(line[5:]) for line in stream if line.startswith(b"data: {")]
    call = {"name": "look", "arguments": "{}"}
    return [
        {"choices": [{"delta": {"tool_calls": [{"index": 0, "function": call}]}}]},
        {"type": "response.output_item.done", "item": {"type": "function_call", **call}},
        {"type": "content_block_start", "index": 1, "content_block": {"type": "tool_use", "name": "look"}},
        {"type": "content_block_delta", "index": 1, "delta": {"partial_json": "{}"}},
        *events,
    ]


@pytest.mark.parametrize("path", APIS)
def test_damaged_events_from_a_server_make_a_reply_that_can_be_stored_or_a_failure(path):
    rng = Rng("fuzz", path)
    events = sound_events(path)
    texts = set()
    for _ in range(500):
        reader = APIS[path].reader(None, offers_tools=True)
        with suppress(Failure):
            for event in events:
                event = {key: damaged(rng, value) for key, value in event.items()}
                reader.take(event)
        texts.add(json.dumps(flat_messages([reader.reply().message]), ensure_ascii=False).encode())
    assert len(texts) > 20


def test_a_template_is_filled_or_refused_by_the_files_name(tmp_path):
    rng = Rng("fuzz", "template")
    row = {"body": "{body} {{", "parts": [{"text": "One"}, {"text": "Two"}], "answer": "SECRET"}
    (tmp_path / "q.jsonl").write_text(f"{json.dumps(row)}\n{json.dumps(row | {'body': 'Another'})}\n")
    filled, refusals = 0, []
    for _ in range(400):
        inner = "".join(rng.choice(TEMPLATE_PIECES) for _ in range(rng.below(5)))
        prompt = rng.choice(["{body}", "{parts.", "{parts.0.text}", "{"]) + inner + rng.choice(["", "}"])
        config = TasksConfig(sources=[{"path": "q.jsonl", "prompt": prompt}])
        try:
            read_sources(config, tmp_path, 0, "x")
            filled += 1
        except InputError as error:
            refusals.append(str(error))
    assert filled > 50 < len(refusals)
    assert [message for message in refusals if "q.jsonl" not in message or "SECRET" in message] == []


def test_a_side_is_read_or_refused_and_never_changes_the_repository(tmp_path, monkeypatch):
    (tmp_path / "skills/codes").mkdir(parents=True)
    monkeypatch.chdir(tmp_path)
    for name in ("a.md", "skills/codes/SKILL.md"):
        (tmp_path / name).write_text("Be brief.")
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for command in (["init", "-b", "main"], ["add", "."], [*identity, "commit", "-m", "First"]):
        subprocess.run(["git", *command], check=True, capture_output=True)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    rng = Rng("fuzz", "sides")
    read, refused = 0, 0
    for _ in range(400):
        start = rng.choice(["git:", "git:main:", "git:main:skills", "skills", "a.md", "x"])
        try:
            Sides(AnswerKeys(), tmp_path).read(
                start + "".join(rng.choice(SIDE_PIECES) for _ in range(rng.below(4))), has_terminal=False
            )
            read += 1
        except InputError:
            refused += 1
    assert read > 20 < refused
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before
