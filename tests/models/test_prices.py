"""Bills, from replies shaped as the providers' SDKs and docs give them. The servers are scripted.

The expected figures are worked out by hand, from the providers' prices in dollars per million tokens.
"""

import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from anthropic.types.beta import BetaUsage
from openai.types.responses import ResponseUsage
from support.calls import completion, error, serving, talk
from support.runs import games, run, tasks
from support.server import Raw, named_events, sse

import selfgym
from selfgym import InputError, Reply, RunStopped
from selfgym.agents.harbor_usage import trial_charges
from selfgym.analysis.formats import dollars
from selfgym.core.charges import Charge, Usage, total_usage
from selfgym.core.errors import Fault
from selfgym.core.messages import Tool
from selfgym.estimate.forecast import Assumptions, forecast
from selfgym.experiment.load import parse_experiment
from selfgym.experiment.plan import Plan
from selfgym.models import price_list
from selfgym.models.apis.hosted_tools import billed_uses
from selfgym.models.config import ModelConfig
from selfgym.models.prices import Pricing

SAID = {"content": "Answer: 0"}
COUNTS = {"prompt_tokens": 100_000, "completion_tokens": 10_000}
OPUS, HAIKU = "claude-opus-5", "claude-haiku-4-5"  # They cost 5 and 25, and 1 and 5.
STATED = {"price": {"input": 2, "output": 8}}


def chat(usage=None, headers=None, **more):
    return Raw(200, completion(SAID, usage=COUNTS | (usage or {}), **more).body, headers or {})


def part(kind, read, written, **more):
    unused = {"cache_read_input_tokens": 0, "cache_creation_input_tokens": 0}
    return {"type": kind, "input_tokens": read, "output_tokens": written, **unused, **more}


def claude(model=OPUS, blocks=(), stop=None, **usage):
    """A stream, whose start alone has the lifetimes, the speed and the region."""
    usage = {"input_tokens": 100_000, "output_tokens": 10_000} | usage
    BetaUsage.model_validate(usage)
    late = {key: usage.pop(key) for key in ("output_tokens", "iterations", "server_tool_use") if key in usage}
    content = [*blocks, {"type": "text", "text": "Answer: 0"}]
    events = [
        {"type": "message_start", "message": {"model": model, "usage": usage | {"output_tokens": 1}}},
        *(
            {"type": "content_block_start", "index": n, "content_block": each}
            for n, each in enumerate(content)
        ),
        {"type": "message_delta", "delta": stop or {"stop_reason": "end_turn"}, "usage": late},
        {"type": "message_stop"},
    ]
    return Raw(200, named_events(*events))


def fell_back(category):
    attempts = [
        part("message", 100_000, 0, model=OPUS),
        part("fallback_message", 100_000, 10_000, model=HAIKU),
    ]
    block = {"type": "fallback", "trigger": {"type": "refusal", "category": category}}
    return claude(HAIKU, [block], iterations=attempts)


def response_with_long_cache():
    lifetimes = {"ttl_12h_tokens": 60_000, "ttl_30m_tokens": 40_000}
    details = {"cached_tokens": 0, "cache_write_tokens": 100_000, "cache_write_tokens_details": lifetimes}
    usage = {"input_tokens": 100_000, "output_tokens": 10_000, "total_tokens": 110_000}
    usage |= {"input_tokens_details": details, "output_tokens_details": {"reasoning_tokens": 0}}
    ResponseUsage.model_validate(usage)
    output = [{"type": "message", "content": [{"type": "output_text", "text": "Answer: 0"}]}]
    return Raw(200, {"model": "gpt-6-sol", "service_tier": "flex", "output": output, "usage": usage})


def response_with(*items):
    said = {"type": "message", "content": [{"type": "output_text", "text": "Answer: 0"}]}
    usage = {"input_tokens": 100_000, "output_tokens": 10_000}
    return Raw(200, {"model": "gpt-6-sol", "output": [*items, said], "usage": usage})


BYOK = {"cost": 0.02, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.4}}
LIFETIMES = {"ephemeral_5m_input_tokens": 50_000, "ephemeral_1h_input_tokens": 150_000}
ANSWER = part("message", 100_000, 10_000)
GEMINI = {"name": "gemini/gemini-3.5-flash"}  # It costs 1.5 and 9.
SOL = {"name": "azure/gpt-6-sol"}  # It costs 2 and 10.
CLAUDE = {"name": f"anthropic/{OPUS}"}
BILLS = {
    "OpenRouter's cost": ({"name": "openrouter/new/model"}, chat({"cost": 0.95}), 0.95),
    "OpenRouter's cost with one's own key": ({"name": "openrouter/new/model"}, chat(BYOK), 0.42),
    "a server's cost before a stated price": ({"name": "openai/m", **STATED}, chat({"cost": 0.95}), 0.95),
    "a gateway's 0 for no price": ({"name": "openai/m", **STATED}, chat({"cost": 0}), 0.28),
    "xAI's ticks": ({"name": "xai/grok-99"}, chat({"cost_in_usd_ticks": 3_700_000_000}), 0.37),
    "Together's cache": (  # It costs 0.3 and 1.2, and 0.06 from the cache.
        {"name": "together/MiniMaxAI/MiniMax-M3"},
        chat({"cached_tokens": 90_000}, model="MiniMaxAI/MiniMax-M3"),
        0.003 + 0.0054 + 0.012,
    ),
    "fast": (CLAUDE, claude(speed="fast"), 1.5),
    "fast was asked for and not given": (
        CLAUDE | {"options": {"speed": "fast"}},
        claude(speed="standard"),
        0.75,
    ),
    "a cache of one hour": (
        CLAUDE,
        claude(cache_creation_input_tokens=200_000, cache_creation=LIFETIMES),
        0.75 + 0.05 * 6.25 + 0.15 * 10,
    ),
    "compaction": (CLAUDE, claude(iterations=[part("compaction", 180_000, 4_000), ANSWER]), 0.75 + 0.9 + 0.1),
    "an advisor": (
        {"name": f"anthropic/{HAIKU}"},
        claude(HAIKU, iterations=[ANSWER, part("advisor_message", 20_000, 2_000, model=OPUS)]),
        0.15 + 0.1 + 0.05,
    ),
    "a fallback after a free refusal": (CLAUDE, fell_back("cyber"), 0.15),
    "a fallback after a billed refusal": (CLAUDE, fell_back("bio"), 0.65),
    "one country, and searches": (
        CLAUDE,
        claude(inference_geo="us", server_tool_use={"web_search_requests": 3, "web_fetch_requests": 1}),
        0.75 * 1.1 + 0.03,
    ),
    "searches at a stated price": (
        CLAUDE | STATED,
        claude(server_tool_use={"web_search_requests": 3, "web_fetch_requests": 0}),
        0.28 + 0.03,
    ),
    "the model that answered": ({"name": "azure/gpt-4.1"}, chat(model="gpt-6-sol-2026-09-01"), 0.3),
    "flex": (SOL | {"flex": True}, chat(service_tier="flex"), 0.15),
    "flex was asked for and not given": (SOL | {"flex": True}, chat(service_tier="default"), 0.3),
    "priority, unasked": (SOL, chat(service_tier="priority"), 0.6),
    "a cache of twelve hours": (SOL | {"api": "responses"}, response_with_long_cache(), 0.12 + 0.05 + 0.05),
    "flex at a stated price": ({"name": "openai/m", "flex": True, **STATED}, chat(service_tier="flex"), 0.14),
    "a stated price of flex": (
        {"name": "openai/m", "options": {"service_tier": "flex"}, **STATED},
        chat(),
        0.28,
    ),
    "Gemini's flex": (GEMINI | {"flex": True}, chat(), 0.12),
    "Gemini's priority, downgraded": (
        GEMINI | {"options": {"service_tier": "priority"}},
        chat(headers={"x-gemini-service-tier": "standard"}),
        0.24,
    ),
    "Groq's usage": (
        {"name": "groq/m", **STATED},
        Raw(200, sse({"choices": [{"delta": SAID, "finish_reason": "stop"}], "x_groq": {"usage": COUNTS}})),
        0.28,
    ),
}


@pytest.fixture
def questions(tmp_path):
    (tmp_path / "q.csv").write_text(
        "question,answer\n" + "".join(f"What is {n} times 0?,0\n" for n in range(5))
    )

    def experiment(server, model, **changes):
        model = {"base_url": server.url, "concurrency": 1, **model}
        sizes = {"train": 0, "val": 0, "test": 5}
        return tasks(tmp_path / "q.csv", model=model, tasks=sizes, schedule={"epochs": 0}, **changes)

    return experiment


def bills(folder):
    return selfgym.load(folder).calls["usd"].to_list()


@pytest.mark.parametrize(("model", "reply", "usd"), BILLS.values(), ids=BILLS)
def test_a_call_is_billed_by_its_reply_and_the_budget_stops_on_that(model, reply, usd, questions, tmp_path):
    with serving(reply) as server, pytest.raises(RunStopped, match="is spent"):
        run(questions(server, model, budget={"usd": 1.01 * usd}), tmp_path / "run")
    assert bills(tmp_path / "run") == pytest.approx([usd] * 2)


def test_a_refusal_before_any_output_is_free_in_most_categories():
    stops = [{"stop_reason": "refusal", "stop_details": {"category": name}} for name in ("cyber", "bio")]
    with serving(*(claude(stop=stop, output_tokens=0) for stop in stops)) as server:
        replies = [*talk(server, **CLAUDE), *talk(server, **CLAUDE)]
    assert [Pricing(ModelConfig(**CLAUDE)).of_reply(reply) for reply in replies] == [0, 0.5]


def test_each_attempt_is_priced_by_its_own_length(waits):
    usage = {"prompt_tokens": 200_000, "completion_tokens": 0}  # Above 272,000, the rate would be twice this.
    with serving(completion(SAID, "error", usage=usage), chat(usage)) as server:
        [reply] = talk(server, **SOL)
    assert Pricing(ModelConfig(**SOL, base_url=server.url)).of_reply(reply) == pytest.approx(0.8)


@pytest.mark.parametrize(
    ("when", "usd"),
    [
        ("2027-01-04 07", 0.042),
        ("2027-01-04 12", 0.021),
        ("2027-01-02 07", 0.021),  # A Saturday.
        ("2026-10-06 07", 0.021),  # A Tuesday in the week of the National Day.
        ("2026-10-10 07", 0.021),  # The Saturday on which China made up for that.
    ],
)
def test_deepseek_is_cheap_outside_the_busy_hours_of_working_days(when, usd):
    pricing = Pricing(ModelConfig(name="deepseek/deepseek-flash"))
    reply = Reply("", input_tokens=100_000, output_tokens=10_000)
    assert pricing.of_reply(reply, datetime.fromisoformat(when).replace(tzinfo=UTC)) == pytest.approx(usd)
    assert pricing.estimate(reply.usage) == pytest.approx(0.042)


@pytest.mark.parametrize(
    ("name", "address", "asked", "usd"),
    [
        ("ollama/gemma4:31b", None, "", 0),
        ("ollama/gemma4:cloud", None, "", None),
        ("ollama/gpt-oss:120b-cloud", None, "", None),
        ("ollama/gemma4:31b", None, "gemma4:cloud", None),
        ("ollama/gemma4:31b", "https://ollama.com", "", None),
        ("openai/gemma4:31b", "https://ollama.com/v1", "", None),
        ("vllm/word-cloud", None, "", 0),
    ],
)
def test_ollamas_cloud_is_not_taken_for_free(name, address, asked, usd):
    reply = Reply("", charges=(Charge(Usage(input_tokens=9, output_tokens=9), asked=asked),))
    assert Pricing(ModelConfig(name=name, base_url=address)).of_reply(reply) == usd


def test_a_stated_price_corrects_stored_calls_by_their_own_tiers_and_models(questions, tmp_path):
    advised = claude(iterations=[ANSWER, part("advisor_message", 100_000, 0, model=HAIKU)])
    with serving(claude(speed="fast"), advised, claude()) as server:
        run(questions(server, CLAUDE), tmp_path / "run")
        run(questions(server, CLAUDE | STATED), tmp_path / "run")
    assert sorted(bills(tmp_path / "run")) == pytest.approx([0.28] * 3 + [0.38, 0.56])


def test_a_newer_model_is_priced_from_the_current_list_and_no_other_fetches_it(
    questions, tmp_path, monkeypatch
):
    newer = {"id": "claude-9", "match": {"equals": "claude-9"}, "prices": {"input_mtok": 3, "output_mtok": 7}}
    listed = [{"id": "anthropic", "name": "Anthropic", "api_pattern": "none", "models": [newer]}]
    monkeypatch.setattr(price_list, "_fetched", {})
    with serving(claude("claude-9"), routes={"/v1/prices": lambda _: Raw(200, listed)}) as server:
        experiment = questions(server, {"name": "anthropic/claude-9"}, budget={"usd": 0.5})
        with pytest.raises(InputError, match="needs the price"):
            run(experiment, tmp_path / "run")
        monkeypatch.setenv("SELFGYM_PRICES_URL", f"{server.url}/prices")
        assert Pricing(ModelConfig(**CLAUDE)).can_keep_budget()
        assert not server.others
        with pytest.raises(RunStopped, match="is spent"):
            run(experiment, tmp_path / "run")
    assert bills(tmp_path / "run") == pytest.approx([0.37] * 2)


def test_a_budget_stops_when_a_cost_is_not_reported_after_all(questions, tmp_path):
    with serving(chat()) as server, pytest.raises(RunStopped, match="price is not known"):
        run(questions(server, {"name": "openrouter/new/model"}, budget={"usd": 5}), tmp_path / "run")
    assert bills(tmp_path / "run") == [None]


RUNS_CODE = {"type": "server_tool_use", "id": "1", "name": "bash_code_execution", "input": {}}
HOSTED_SHELL = {"type": "shell_call", "environment": {"type": "container_reference", "container_id": "c"}}
RESPONSES = SOL | {"api": "responses"}


@pytest.mark.parametrize(
    ("model", "reply", "tool"),
    [
        (CLAUDE, claude(blocks=[RUNS_CODE]), "code_execution"),
        (RESPONSES, response_with({"type": "code_interpreter_call"}), "code_execution"),
        (RESPONSES, response_with(HOSTED_SHELL), "code_execution"),
        (RESPONSES, response_with({"type": "image_generation_call"}), "image_generation"),
        (SOL, chat(model="gpt-5-search-api"), "web_search"),
        (
            {"name": "groq/m", **STATED},
            completion(SAID | {"executed_tools": [{"index": 0, "type": "python"}]}, usage=COUNTS),
            "code_execution",
        ),
    ],
)
def test_an_unknown_fee_stops_a_budget_in_every_start_until_it_is_stated(
    model, reply, tool, questions, tmp_path
):
    with serving(reply) as server:
        for _ in range(2):
            with pytest.raises(RunStopped, match=f"tools = {{ {tool} = … }}"):
                run(questions(server, model, budget={"usd": 5}), tmp_path / "run")
            assert bills(tmp_path / "run") == [None]
        price = {"price": STATED["price"] | {"tools": {tool: 0.5}}}
        run(questions(server, model | price, budget={"usd": 5}), tmp_path / "run")
    assert bills(tmp_path / "run") == pytest.approx([0.78] * 5)


def test_searches_of_files_have_their_listed_fee_and_an_agents_own_shell_has_none():
    own_shell = {"type": "shell_call", "environment": {"type": "local"}}
    with serving(response_with(own_shell, *[{"type": "file_search_call"}] * 2)) as server:
        [reply] = talk(server, name="openai/gpt-6-sol", api="responses")
    assert Pricing(ModelConfig(name="openai/gpt-6-sol")).of_reply(reply) == pytest.approx(0.3 + 0.005)


@pytest.mark.parametrize(("version", "billed"), [("20250305", {"code_execution": 1}), ("20260209", {})])
def test_code_is_free_beside_anthropics_newer_search(version, billed):
    assert billed_uses({"code_execution": 1}, [Tool("web_search", type=f"web_search_{version}")]) == billed


@pytest.mark.parametrize(("piece", "pause"), [(b" " * 1_000_000, 0), (b" ", 0.02)], ids=["huge", "slow"])
def test_a_list_of_prices_that_never_ends_is_given_up(piece, pause, monkeypatch, caplog):
    class Endless(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            with suppress(OSError):
                while self.wfile.write(piece):
                    time.sleep(pause)

    monkeypatch.setattr(price_list, "_fetched", {})
    monkeypatch.setattr(price_list, "_MOST_SECONDS", 0.3 if pause else 60)
    with HTTPServer(("127.0.0.1", 0), Endless) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        monkeypatch.setenv("SELFGYM_PRICES_URL", f"http://127.0.0.1:{server.server_port}")
        assert not Pricing(ModelConfig(name="anthropic/claude-9")).can_keep_budget()
    assert ("TimeoutError" if pause else "OverflowError") in caplog.text


def used(read, written, usd=None):
    return {"n_input_tokens": read, "n_cache_tokens": 0, "n_output_tokens": written, "cost_usd": usd}


SMALL = "claude-haiku-5-5"  # It costs 0.1 and 0.5, and five times that for a prompt of over 100,000 tokens.
STEPS = [{"metrics": {"prompt_tokens": read, "completion_tokens": 0}} for read in (80_000, 80_000, 140_000)]
TWO_MODELS = {"model_usage": {SMALL: used(300_000, 0, 0.04), f"anthropic/{OPUS}": used(100_000, 0, 0.6)}}


@pytest.mark.parametrize(
    ("result", "steps", "settings", "usd"),
    [
        (used(300_000, 0, 0.11), [], {}, 0.11),
        (used(300_000, 0), [], {}, 0.03),
        (used(300_000, 0, 0.0), STEPS, {}, 0.016 + 0.07),
        (used(400_000, 0) | TWO_MODELS, [], {}, 0.64),
        (used(400_000, 0, 0.64) | TWO_MODELS, [], STATED, 0.6 + 0.6),
        (used(400_000, 0) | {"model_usage": {OPUS: used(100_000, 0)}}, [], {}, 0.5 + 0.03),
        ({}, [], {}, None),
    ],
)
def test_a_trial_of_harbors_is_not_priced_as_one_long_call(result, steps, settings, usd):
    charges = tuple(trial_charges(result, steps))
    reply = Reply("", usage=total_usage(charge.usage for charge in charges), charges=charges)
    assert reply.usage.input_tokens == result.get("n_input_tokens")
    assert Pricing(ModelConfig(name=f"anthropic/{SMALL}", **settings)).of_reply(reply) == pytest.approx(usd)


def test_plan_shows_what_flex_saves(tmp_path):
    def planned(**settings):
        experiment = games(model={"name": "openai/gpt-6-sol", **settings}, schedule={"eval_episodes": 20})
        return forecast([Plan(*parse_experiment(experiment, tmp_path, "test"))], Assumptions())

    standard, flex = planned(), planned(flex=True)
    assert flex.total.usd == pytest.approx(standard.total.usd / 2)
    saving = dollars(flex.total.usd)
    assert any(
        f"Add flex = true to the model's table to save about {saving}." in note for note in standard.notes
    )
    assert any(f"flex tier saves about {saving}," in note for note in flex.notes)
    assert not Pricing(ModelConfig(name="openai/gpt-4.1")).offers_flex


@pytest.mark.parametrize(("name", "status"), [("openai/m", 429), ("gemini/m", 503)])
def test_flex_waits_an_hour_for_room_and_no_longer(name, status, waits):
    full = error(status, "Resource unavailable")
    with serving(*[full] * 20, "ok") as server:
        assert talk(server, name=name, flex=True)[0].text == "ok"
    assert server.requests[0]["service_tier"] == "flex"
    assert server.requests[0].headers.get("X-Server-Timeout") == ("900" if status == 503 else None)
    waits.clear()
    with serving(full) as server, pytest.raises(Fault, match='remove "flex"'):
        talk(server, name=name, flex=True)
    assert 3_600 < sum(waits) < 4_200
