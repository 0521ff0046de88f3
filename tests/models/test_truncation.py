"""A server that silently drops the oldest messages, as Ollama does, is told apart from honest ones."""

import asyncio
import itertools

import pytest
from support.calls import APIS, LONG, completion, serving, talk
from support.server import Raw, Server, messages

from selfgym import Message, RunStopped
from selfgym.core.messages import Request
from selfgym.models.config import ModelConfig
from selfgym.models.registry import open_model

WINDOW = 4_096
TASK = "Find the file that holds the password. " * 10
OLLAMA_ROUTES = {
    "/v1/models": lambda _: Raw(200, {"data": [{"id": "m:latest", "owned_by": "library"}]}),
    "/api/ps": lambda _: Raw(200, {"models": [{"name": "m:latest", "context_length": WINDOW}]}),
}


def tokens(turns):
    return sum(len(text) // 3 + 4 for _, text in turns)


def counted_reply(body, text, count):
    if body.path.endswith("/completions"):
        return completion({"content": text}, usage={"prompt_tokens": count, "completion_tokens": 1})
    content = [{"type": "text", "text": text}]
    usage = {"input_tokens": count, "output_tokens": 1}
    if body.path.endswith("/messages"):
        return Raw(200, {"content": content, "stop_reason": "end_turn", "usage": usage})
    return Raw(
        200, {"status": "completed", "output": [{"type": "message", "content": content}], "usage": usage}
    )


def like_ollama(body):
    """Keeps the system message and as many of the latest messages as fit, and says if the task was lost."""
    system, *turns = messages(body)
    while turns[1:] and tokens([system, *turns]) > WINDOW:
        del turns[0]
    has_task = any(TASK in text for _, text in turns)
    return counted_reply(body, "saw the task" if has_task else "lost", tokens([system, *turns]))


def conversation(outputs):
    """The requests of an episode in which a terminal prints these outputs."""
    turns = [Message("system", "Use the terminal."), Message("user", TASK)]
    requests = [Request(tuple(turns))]
    for output in outputs:
        turns += [Message("assistant", "ls -l"), Message("user", output)]
        requests.append(Request(tuple(turns)))
    return requests


def listings(*line_counts):
    return ["-rw-r--r-- 1 root 4096 notes.txt\n" * lines for lines in line_counts]


def replies_until_stopped(server, requests, tmp_path, **settings):
    async def send_all():
        model = open_model(ModelConfig(base_url=server.url, **settings), tmp_path, "test")
        await model.check()
        try:
            for request in requests:
                texts.append((await model.complete(request)).text)
        finally:
            await model.close()

    texts = []
    with pytest.raises(RunStopped, match=r'OLLAMA_CONTEXT_LENGTH.*"max_input_tokens"') as stop:
        asyncio.run(send_all())
    assert stop.value.spent.usage.input_tokens > 0
    return texts


@pytest.mark.parametrize("api", APIS.values(), ids=APIS)
@pytest.mark.parametrize("routes", [OLLAMA_ROUTES, {}], ids=["Ollama", "behind a gateway"])
@pytest.mark.parametrize("lines", [3, 20, 45])
def test_the_run_stops_at_the_first_prompt_that_lost_its_start(api, routes, lines, tmp_path):
    requests = conversation(listings(*[lines] * (400 // lines + 2)))
    fitting = [r for r in requests if tokens((m.role, m.content) for m in r.messages) <= WINDOW]
    with Server(like_ollama, routes=routes) as server:
        texts = replies_until_stopped(server, requests, tmp_path, **api)
    assert texts == ["saw the task"] * len(fitting)


def test_after_a_resume_the_very_first_call_to_ollama_is_checked(tmp_path):
    last = conversation(listings(*[20] * 19))[-1]
    with Server(like_ollama, routes=OLLAMA_ROUTES) as server:
        assert replies_until_stopped(server, [last], tmp_path, name="openai/m") == []


def test_one_long_message_that_is_cut_is_noticed_too(tmp_path):
    def cut_in_the_middle(body):
        count = tokens(messages(body))
        return counted_reply(body, "ok", count if count <= WINDOW else WINDOW // 2)

    requests = [Request((Message("user", text),)) for text in (TASK, LONG)]
    with Server(cut_in_the_middle) as server:
        assert replies_until_stopped(server, requests, tmp_path, name="openai/m") == ["ok"]


@pytest.mark.parametrize("listed", [{}, {"context_length": 128_000}], ids=["no window", "a wrong window"])
def test_behind_a_gateway_the_very_first_call_is_checked(tmp_path, listed):
    last = conversation(listings(*[20] * 60))[-1]
    routes = {"/v1/models": lambda _: Raw(200, {"data": [{"id": "m", **listed}]})}
    with Server(like_ollama, routes=routes) as server:
        assert replies_until_stopped(server, [last], tmp_path, name="openai/m") == []


def test_a_server_that_gives_every_prompt_one_count_is_tested_once():
    with serving(completion({"content": "ok"}, usage={"prompt_tokens": 2048})) as server:
        talk(server, *[Request((Message("user", LONG),))] * 3)
    assert len(server.requests) == 3 + 2


def _without_cached_messages(body):
    """As old versions of Ollama count: only the latest turn is new, unless the start has changed."""
    turns = messages(body)
    return tokens(turns[-2:] if turns[1] == ("user", TASK) else turns)


@pytest.mark.parametrize(
    ("count", "most_tests"),
    [
        (lambda body: tokens(messages(body)), 0),
        (lambda body: 1_000, 0),
        (lambda body: sum(len(text.split()) for _, text in messages(body)), 5),
        (_without_cached_messages, 5),
    ],
    ids=["by characters", "always the same", "by words", "without what is cached"],
)
def test_a_server_that_reads_everything_is_never_stopped(count, most_tests):
    outputs = itertools.chain(listings(5, 90, 1, 200), ["-" * 9_000, "", "你好" * 900], listings(*[30] * 20))
    requests = conversation(outputs)
    with Server(lambda body: counted_reply(body, "ok", count(body))) as server:
        replies = talk(server, *requests)
    assert len(server.requests) - len(requests) <= most_tests
    assert sum(reply.usage.input_tokens for reply in replies) == sum(map(count, server.requests))
