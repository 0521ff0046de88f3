"""What servers really do, over real HTTP."""

import asyncio
import time
from email.utils import formatdate
from pathlib import Path

import pytest
from support.calls import HELLO, LONG, completion, error, serving, talk
from support.players import wanderer
from support.runs import games, run
from support.server import Raw, Server, messages, sse

from selfgym import InputError, Message, Reply, RunStopped
from selfgym.core.errors import Fault, Overflow, Rejected
from selfgym.core.messages import Request
from selfgym.models.config import ModelConfig, Price
from selfgym.models.prices import Pricing
from selfgym.models.registry import open_model
from selfgym.models.remote import retries
from selfgym.replies import FORMATS


@pytest.mark.parametrize("model", [{}, {"api": "responses"}, {"name": "anthropic/m"}])
def test_a_system_prompt_of_megabytes_arrives_whole(model):
    sent = [("system", "é\0 A note.\n" * 200_000), ("user", "Go\0 on.")]
    with Server(lambda _: "Yes.") as server:
        talk(server, *[Request(tuple(Message(*each) for each in sent))] * 2, **model)
    assert [messages(body) for body in server.requests] == [sent] * 2
    assert server.requests[0].headers["Content-Type"] == "application/json"


@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
@pytest.mark.parametrize("content", [None, ""])
def test_only_reasoning_before_the_limit_is_a_cut_off_reply_and_is_not_retried(field, content):
    with serving(completion({"content": content, field: "Answer: UP"}, "length")) as server:
        [reply] = talk(server)
    assert (reply.text, reply.finish, reply.reasoning, len(server.requests)) == (
        "",
        "length",
        "Answer: UP",
        1,
    )


@pytest.mark.parametrize(
    ("text", "action"), [("Answer: UP</think>Answer: DOWN", "DOWN"), ("<think>Answer: UP", None)]
)
def test_unbalanced_thinking_tags(text, action):
    with serving(text) as server:
        [reply] = talk(server)
    assert (reply.text, FORMATS["action"].parse(reply.text).action) == (text, action)


def test_max_tokens_is_renamed_once_and_remembered():
    with serving(error(400, "Use 'max_completion_tokens' instead of 'max_tokens'."), "ok") as server:
        talk(server, HELLO, HELLO)
    assert [(body.get("max_tokens"), body.get("max_completion_tokens")) for body in server.requests] == [
        (32_000, None),
        (None, 32_000),
        (None, 32_000),
    ]


@pytest.mark.parametrize("setting", ["temperature", "top_p"])
def test_sampling_is_sent_only_if_set_and_a_rejection_names_it(setting):
    with Server(
        lambda body: error(400, f"Unsupported value: '{setting}'") if setting in body else "ok"
    ) as server:
        assert talk(server)[0].text == "ok"
        with pytest.raises(RunStopped, match=f'setting "{setting}"'):
            talk(server, **{setting: 0.5})


@pytest.mark.parametrize(
    "first",
    [
        Raw(200, {"error": {"code": 502, "message": "upstream"}}),
        completion({"content": "half"}, "error"),
        Raw(200, ""),
        Raw(200, sse({"choices": [{"delta": {"content": "half"}}]}), drop=True),
        Raw(200, sse({"choices": [{"delta": {"content": "half"}}]})),
        Raw(502, "<html><body>Bad Gateway</body></html>"),
        error(429, "You exceeded your current quota, please check your plan and billing details.", code=429),
    ],
)
def test_passing_faults_are_retried(first, waits):
    with serving(first, "whole") as server:
        assert talk(server)[0].text == "whole"
    assert len(waits) == 1


@pytest.mark.parametrize(
    ("first", "seconds"),
    [
        (error(429, "slow", {"Retry-After": "7"}), 7),
        (
            error(
                503,
                "slow",
                {"Retry-After": formatdate(1e9 + 9, usegmt=True), "Date": formatdate(1e9, usegmt=True)},
            ),
            9,
        ),
        (error(429, "slow", {"retry-after-ms": "1500", "Retry-After": "2"}), 1.5),
        (Raw(429, [{"error": {"message": "slow", "details": [{"retryDelay": "31s"}]}}]), 31),
        (error(429, "slow", {"Retry-After": "86400"}), retries.LONGEST_ASKED_WAIT),
    ],
)
def test_the_wait_that_a_server_asks_for_with_a_cap_and_jitter(first, seconds, waits):
    with serving(first, "ok") as server:
        talk(server)
    assert seconds < waits[0] <= 1.2 * seconds


def test_concurrency_falls_under_a_rate_limit_and_recovers(waits):
    active, seen = 0, []

    async def respond(body):
        nonlocal active
        if len(server.requests) <= 80:
            return error(429, "slow")
        active += 1
        seen.append(active)
        await asyncio.sleep(0.03)
        active -= 1
        return "ok"

    with Server(respond) as server:
        talk(server, *[HELLO] * 200, together=True, concurrency=12, retries=99)
    assert max(seen[:4]) <= 3
    assert 10 <= max(seen) <= 12


@pytest.mark.parametrize(("limit", "gap"), [({"requests_per_minute": 30}, 2), ({"tokens_per_minute": 60}, 3)])
def test_rate_limits_spread_the_calls(limit, gap, waits):
    with serving("ok") as server:
        talk(server, *[HELLO] * 4, together=True, **limit)
    assert [round(wait) for wait in waits] == [gap, 2 * gap, 3 * gap]


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (error(429, "You exceeded your current quota", code="insufficient_quota"), "Add credit"),
        (error(429, "No", code="project_spend_limit_exceeded"), "Add credit"),
        (error(429, "No", code="credit_balance_exhausted"), "Add credit"),
        (error(401, "Incorrect API key"), "OPENAI_API_KEY"),
        (error(404, "The model does not exist"), '"name"'),
    ],
)
def test_some_errors_stop_the_run_at_once(reply, words):
    with serving(reply) as server, pytest.raises(RunStopped, match=words):
        talk(server)
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "body",
    [
        [{"error": {"message": "Something odd"}}],
        {"message": "Something odd"},
        {"detail": "Something odd"},
        "<html><style>p{}</style><h1>Something odd</h1></html>",
    ],
)
def test_any_error_is_readable(body):
    with serving(Raw(400, body)) as server, pytest.raises(Fault, match=r"answered 400: Something odd\.$"):
        talk(server)


def test_an_error_cannot_steer_the_terminal():
    with serving(Raw(400, "Some\x1b[2Jthing")) as server, pytest.raises(Fault, match=r"Some\ufffd\[2Jthing"):
        talk(server)


@pytest.mark.parametrize(
    "reply",
    [
        error(400, "Too much", code="context_length_exceeded"),
        error(400, "prompt is too long: 210000 tokens > 200000 maximum"),
        Raw(400, {"object": "error", "message": "This model's maximum context length is 4096 tokens."}),
        error(
            400, "request (9000 tokens) exceeds the available context size", type="exceed_context_size_error"
        ),
        Raw(400, [{"error": {"message": "The input token count (2000000) exceeds the maximum"}}]),
    ],
)
def test_an_overflow_is_no_answer_and_names_the_setting(reply):
    with serving(reply) as server, pytest.raises(Overflow, match='"max_input_tokens": the run resumes'):
        talk(server)


def test_prompts_are_fitted_to_the_window_that_a_server_states(tmp_path):
    from support.players import wanderer
    from support.runs import games, run

    listing = {"/v1/models": lambda _: Raw(200, {"data": [{"id": "mock", "max_model_len": 3_000}]})}
    with Server(wanderer, routes=listing) as server:
        found = run(games(server, schedule={"explore_episodes": 20, "eval_every": 20}), tmp_path)
    assert 1_000 < found.calls["input_tokens"].max() < 2_250


def test_usage_is_unknown_rather_than_zero_and_counts_thinking():
    usage = {
        "prompt_tokens": 10,
        "completion_tokens": 2,
        "total_tokens": 50,
        "prompt_tokens_details": {"cached_tokens": 4},
    }
    with serving(
        completion({"content": "a"}),
        completion({"content": "b"}, usage=usage, model="m-2025", provider="Acme"),
    ) as server:
        unknown, known = talk(server, HELLO, HELLO)
    assert (
        unknown.usage.input_tokens,
        unknown.usage.output_tokens,
        Pricing(ModelConfig(name="openai/m", price=Price(input=1, output=1))).of_reply(unknown),
    ) == (
        None,
        None,
        None,
    )
    assert (
        known.usage.input_tokens,
        known.usage.cached_tokens,
        known.usage.output_tokens,
        known.model,
        known.provider,
    ) == (
        10,
        4,
        40,
        "m-2025",
        "Acme",
    )


def test_prices_come_from_the_file_or_the_library_and_count_cached_tokens_once():
    reply = Reply("", input_tokens=1_000_000, cached_tokens=600_000, output_tokens=100_000)
    assert Pricing(ModelConfig(name="openai/gpt-4.1")).of_reply(reply) == pytest.approx(0.8 + 0.3 + 0.8)
    assert (
        Pricing(ModelConfig(name="openai/gpt-4.1", base_url="http://127.0.0.1:1/v1")).of_reply(reply) is None
    )
    stated = ModelConfig(name="openai/gpt-4.1", price=Price(input=1, output=10, cached=0))
    assert Pricing(stated).of_reply(reply) == pytest.approx(1.4)


def test_a_lone_surrogate_is_replaced_both_ways():
    with serving(
        Raw(200, '{"choices": [{"message": {"content": "a\\ud835b"}, "finish_reason": "stop"}]}')
    ) as server:
        [reply] = talk(server, Request((Message("user", "x\ud835"),)))
    assert (reply.text, messages(server.requests[0])[0][1]) == ("a\ufffdb", "x\ufffd")


@pytest.mark.parametrize(
    "reply",
    [
        completion({"content": None, "refusal": "No."}),
        completion({"content": ""}, "content_filter"),
        error(400, "Filtered", code="content_filter"),
        error(400, "Flagged", code="cyber_policy"),
        error(400, "Flagged", code="bio_policy"),
    ],
)
def test_a_refusal_is_a_named_outcome(reply):
    with serving(reply) as server:
        assert talk(server)[0].finish == "refusal"
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    "reply",
    [
        error(400, "Could not finish the message because max_tokens or model output limit was reached."),
        completion({"content": "again and again"}, "repetition"),
    ],
)
def test_other_ways_to_say_that_a_reply_was_cut_off(reply):
    with serving(reply) as server:
        [cut_off] = talk(server)
    assert (cut_off.finish, cut_off.usage.output_tokens, len(server.requests)) == ("length", None, 1)


@pytest.mark.parametrize(
    ("reason", "expected"),
    [("pause_turn", ("half", "length")), ("schema_enforcement_failed", ("whole", "stop"))],
)
def test_a_message_that_is_unfinished_or_to_be_discarded_is_not_taken_as_an_answer(reason, expected, waits):
    first = Raw(200, {"content": [{"type": "text", "text": "half"}], "stop_reason": reason})
    with serving(first, "whole") as server:
        [reply] = talk(server, name="anthropic/m")
    assert (reply.text, reply.finish) == expected


def test_the_header_x_should_retry_overrules_the_status(waits):
    with serving(error(400, "Once more", {"x-should-retry": "true"}), "ok") as server:
        assert talk(server)[0].text == "ok"
    with serving(error(500, "Never", {"x-should-retry": "false"}), "ok") as server, pytest.raises(Fault):
        talk(server)


def test_a_server_that_keeps_asking_for_no_wait_gets_backoff(waits):
    with serving(*[error(503, "Busy", {"Retry-After": "0"})] * 4, "ok") as server:
        talk(server)
    assert [wait > 0 for wait in waits] == [False, False, False, True]


def test_an_image_for_a_text_model_on_llama_cpp_is_rejected_although_the_status_is_500(waits):
    with serving(error(500, "image input is not supported - hint: …")) as server, pytest.raises(Rejected):
        talk(server)


def test_a_stream_may_outlast_the_timeout_but_silence_may_not(waits):
    async def trickle():
        for _ in range(6):
            yield sse({"choices": [{"delta": {"content": "a"}}]})
            await asyncio.sleep(0.25)
        yield sse({"choices": [{"delta": {}, "finish_reason": "stop"}]}, "[DONE]")

    with Server(
        lambda body: asyncio.sleep(60) if len(server.requests) == 1 else Raw(200, trickle())
    ) as server:
        assert talk(server, timeout=1)[0].text == "aaaaaa"
    assert [body["stream"] for body in server.requests] == [True, True]


@pytest.mark.parametrize("drop", [False, True])
@pytest.mark.parametrize("encrypted", [False, True])
def test_a_long_stream_that_is_read_at_intervals_loses_nothing(
    drop, encrypted, tls, certificate, monkeypatch
):
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    words = [f"{number} " for number in range(300)]

    async def trickle():
        for word in words:
            yield sse({"choices": [{"delta": {"content": word}}]})
            await asyncio.sleep(0.001)
        usage = {"prompt_tokens": 7, "completion_tokens": 300}
        yield sse({"choices": [{"delta": {}, "finish_reason": "stop"}], "usage": usage}, "[DONE]")

    with Server(lambda _: Raw(200, trickle(), drop=drop), tls=tls if encrypted else None) as server:
        replies = talk(server, HELLO, HELLO)
    assert [(reply.text, reply.usage.output_tokens) for reply in replies] == [("".join(words), 300)] * 2
    assert len(server.requests) == 2


def test_an_oversized_reply_is_refused():
    with serving("x" * 4_000_001) as server, pytest.raises(Fault, match="past the limit"):
        talk(server)


def test_more_than_a_hundred_calls_can_be_in_flight():
    async def respond(body):
        deadline = time.monotonic() + 60
        while len(server.requests) < 150 and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        return str(len(server.requests))

    with Server(respond) as server:
        assert {reply.text for reply in talk(server, *[HELLO] * 150, together=True, concurrency=150)} == {
            "150"
        }


def test_one_request_warms_a_new_prefix_before_the_rest_fan_out():
    async def respond(body):
        await asyncio.sleep(0.2)
        return str(len(server.requests))

    with Server(respond) as server:
        replies = talk(
            server, *[Request((Message("system", LONG), Message("user", "Go")))] * 5, together=True
        )
    assert replies[0].text == "1"
    assert len({body["prompt_cache_key"] for body in server.requests}) == 1


def test_recent_openai_models_get_cache_breakpoints():
    with serving("ok") as server:
        talk(server, Request((Message("system", LONG), Message("user", "Go"))), name="openai/gpt-5.6")
    assert server.requests[0]["messages"][0]["content"][-1]["prompt_cache_breakpoint"]
    assert messages(server.requests[0])[0][1] == LONG


@pytest.mark.parametrize("stream", [True, False])
def test_the_messages_api(monkeypatch, stream):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-test-0123")
    usage = {
        "input_tokens": 5,
        "cache_read_input_tokens": 100,
        "cache_creation_input_tokens": 20,
        "output_tokens": 3,
    }
    cached = Raw(
        200, {"content": [{"type": "text", "text": "b"}], "stop_reason": "max_tokens", "usage": usage}
    )
    request = Request((Message("system", LONG), Message("user", "Look", ("data:image/png;base64,AAAA",))))
    with serving("first reply", cached) as server:
        first, second = talk(server, request, request, name="anthropic/claude", stream=stream)
    body = server.requests[0]
    assert (body.path, body.headers["x-api-key"], first.text) == (
        "/v1/messages",
        "sk-ant-test-0123",
        "first reply",
    )
    assert body["system"][-1]["cache_control"] == {"type": "ephemeral"}
    assert body["messages"][0]["content"][0]["source"] == {
        "type": "base64",
        "media_type": "image/png",
        "data": "AAAA",
    }
    assert (
        second.usage.input_tokens,
        second.usage.cached_tokens,
        second.usage.cache_write_tokens,
        second.finish,
    ) == (
        125,
        100,
        20,
        "length",
    )


def test_rate_limits_space_calls_out(waits):
    with serving("Hello") as server:
        talk(server, *[HELLO] * 4, together=True, requests_per_minute=1)
    assert waits == pytest.approx([60, 120, 180], abs=5)


@pytest.mark.parametrize(
    ("listing", "window"),
    [
        ({"id": "m", "owned_by": "vllm", "max_model_len": 8_192}, 8_192),
        ({"id": "m.gguf", "owned_by": "llamacpp"}, 2_048),
        ({"id": "other", "context_length": 8_192}, None),
    ],
)
def test_the_window_is_the_one_that_the_server_states(listing, window):
    async def check():
        return await open_model(ModelConfig(name="openai/m", base_url=server.url), Path(), "test").check()

    properties = {"default_generation_settings": {"n_ctx": 2_048}}
    routes = {"/v1/models": lambda _: Raw(200, {"data": [listing]}), "/props": lambda _: Raw(200, properties)}
    with serving("Hello", routes=routes) as server:
        assert asyncio.run(check()) == window


def test_a_run_does_not_move_to_the_provider_when_the_variable_of_its_address_is_unset(tmp_path, monkeypatch):
    """No key is set, so nothing could reach the provider in any case."""
    experiment = games(model={"name": "openai/m"})
    with Server(wanderer) as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        run(experiment, tmp_path)
        monkeypatch.delenv("OPENAI_BASE_URL")
        with pytest.raises(InputError, match="OPENAI_BASE_URL, which is not set now"):
            run(experiment | {"runs": 2}, tmp_path)
        assert run(games(model={"name": "openai/m", "base_url": server.url}, runs=2), tmp_path).complete
