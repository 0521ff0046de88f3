"""Every request is stored as it was sent, and takes little room."""

import json
import random
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.cli import selfgym
from support.players import wanderer
from support.runs import games, run
from support.server import Server, messages
from support.stored import experiment_file, respond
from support.trial import is_trial

from selfgym import InputError, Message
from selfgym.core.messages import Image, Prompt, Reasoning, Reply, Request, Text, Tool, ToolCall, ToolResult
from selfgym.store.folder import RunFolder
from selfgym.store.prompts import _NEXT_PIECES, Prompts, hash_prompt
from selfgym.store.reader import Reader


def exported(folder, table):
    return [json.loads(line) for line in selfgym("export", folder, table).stdout.splitlines()]


def as_pairs(stored):
    return tuple((message["role"], message["content"]) for message in stored)


@pytest.mark.parametrize("name", ["later", "rollouts"])
def test_the_exported_prompts_are_what_the_server_received(tmp_path, name):
    with Server(respond) as server:
        run(experiment_file(name, server, tmp_path, runs=1), tmp_path / "run")
    rows = [row for row in exported(tmp_path / "run", "prompts") if not is_trial(json.dumps(row).encode())]
    received = Counter(tuple(messages(body)) for body in server.requests)
    assert Counter(as_pairs(row["messages"]) for row in rows) == received
    assert {"agent", "learner"} <= {row["role"] for row in rows}

    in_atif = [
        as_pairs(step["extra"]["messages"])
        for trajectory in exported(tmp_path / "run", "atif")
        for step in trajectory["steps"]
        if step["source"] == "agent"
    ]
    assert in_atif == [as_pairs(row["messages"]) for row in rows if row["role"] == "agent"]


texts = st.lists(st.sampled_from(["", "\n", "\r\n", "\0", "é😀", "a" * 450, "line\n" * 90])).map("".join)
images = st.tuples() | st.tuples(texts)
parts = st.one_of(
    st.builds(Text, texts.filter(bool), st.sampled_from(["", "commentary"])),
    st.builds(Image, texts),
    st.builds(Reasoning, texts, texts, texts),
    st.builds(ToolCall, texts, texts, texts, texts),
    st.builds(ToolResult, texts, texts, images, st.booleans()),
)
roles = st.sampled_from(["system", "developer", "user", "assistant", "tool"])
conversations = st.lists(
    st.builds(Message, roles, texts | st.lists(parts, max_size=3), images), min_size=1, max_size=4
).map(tuple)
offers = st.lists(st.builds(Tool, texts, texts, st.dictionaries(texts, texts, max_size=1)), max_size=2).map(
    tuple
)


def test_any_messages_come_back_as_they_were(tmp_path):
    with RunFolder(tmp_path) as folder:
        prompts = Prompts(folder.database)

        @given(conversations, offers, offers)
        def check(conversation, tools, earlier_tools):
            request = Request(conversation, tools)
            prompt = hash_prompt(request, hash_prompt(Request(conversation[:1], earlier_tools)))
            assert prompt.hash == hash_prompt(request).hash
            for other in (conversation * 2, (*conversation[:-1], Message("user", "Other"), *conversation)):
                assert hash_prompt(request, hash_prompt(Request(other, tools))).hash == prompt.hash
            prompts.save(prompt)
            assert prompts.load(prompt.hash) == Prompt(conversation, tools=tools)
            assert prompts.last_of(prompt.hash)[1].messages == conversation[-1:]

        check()


def test_a_text_that_begins_like_an_earlier_one_gets_the_hash_that_it_would_get_alone():
    luck, lines = (
        random.Random(0),
        ["\n", "a" * 500, "b" * 499 + "\n", "é\ud800\n", "short\n", "other\n" * 30],
    )
    text, requests = "", []
    for _ in range(300):
        text = text[: luck.choice([None, None, luck.randrange(len(text) + 1)])] + "".join(
            luck.choices(lines, k=9)
        )
        requests += [Request((Message("user", each),)) for each in (text, text[: len(text) // 500 * 500])]
    in_turn = [hash_prompt(request).hash for request in requests]
    assert len(_NEXT_PIECES) > 100
    for request, found in zip(requests, in_turn, strict=True):
        _NEXT_PIECES.clear()
        assert hash_prompt(request).hash == found


def test_a_long_history_costs_under_a_kilobyte_a_step_beyond_its_new_text(tmp_path):
    luck = random.Random(0)
    (tmp_path / "start").mkdir()
    notes = "".join(f"Note {luck.getrandbits(200):x}\n" for _ in range(1_000))
    (tmp_path / "start/system.md").write_text(notes)
    with Server(lambda body: wanderer(body, 9)) as server:
        schedule = {"explore_episodes": 30, "eval_every": 30, "eval_episodes": 1}
        found = run(games(server, schedule=schedule, start=tmp_path / "start"), tmp_path / "run")
    sent = [text for body in server.requests for _, text in messages(body)]
    new_text = sum(map(len, {line for text in set(sent) for line in text.splitlines()}))
    assert sum(map(len, sent)) > 50_000 * found.steps.height

    def size_after(sql):
        with closing(sqlite3.connect(tmp_path / "run/run.sqlite", isolation_level=None)) as database:
            database.executescript(f"{sql}; VACUUM")
        return (tmp_path / "run/run.sqlite").stat().st_size

    stored = size_after("") - size_after("DELETE FROM prompt_parts; DELETE FROM long_texts")
    assert 0 < stored <= new_text + 1_000 * found.steps.height


def test_a_damaged_prompt_is_an_error(tmp_path):
    run(games(), tmp_path)
    with closing(sqlite3.connect(tmp_path / "run.sqlite", isolation_level=None)) as database:
        database.execute("UPDATE prompt_parts SET text = 'other' WHERE role = 'assistant'")
    with Reader(tmp_path) as reader, pytest.raises(InputError, match="prompt is damaged"):
        reader.prompts.load(list(reader.prompt_hashes("episode", 1).values())[-1])


class Caller:
    """A scripted plug-in, and no model."""

    PARTS = (
        Reasoning("Hmm.", "messages", '{"type":"thinking","thinking":"Hmm.","signature":"c2ln"}'),
        ToolCall("call_1", "look", '{"at": ', "signed"),
        Text("Answer: cheat, Score: 0.", "final_answer"),
    )

    def complete(self, prompt):
        return Reply(Message("assistant", self.PARTS), input_tokens=3, output_tokens=1)


def test_a_reply_with_calls_and_signed_reasoning_is_stored_whole(tmp_path):
    run(games(model={"name": f"{__file__}:Caller"}, learners=["frozen"]), tmp_path)
    with Reader(tmp_path) as reader:
        reply = reader.replies("episode", 1)["0"]
    assert (reply.message.parts, reply.usage.input_tokens) == (Caller.PARTS, 3)
