"""Tool calls through chat templates. The networks are tiny and random, and the templates are our own."""

import json
from types import SimpleNamespace

import pytest
from support.cli import selfgym
from support.runs import run
from support.shops import own
from support.tiny import byte_tokenizer, tiny_model

from selfgym.core.messages import Message, Text, Tool, ToolCall, ToolResult

pytest.importorskip("torch")
pytestmark = pytest.mark.usefixtures("in_tmp_path")
TOOLS = (Tool("add", "Adds.", {"type": "object", "properties": {"a": {"type": "integer"}}}),)


def template(offer="", call=None):
    each = "{% for each in message.tool_calls or [] %}{% set call = each.function %}"
    calls = f"{each}{call}{{% endfor %}}" if call else ""
    return (
        f"{{% if tools %}}{offer}{{% endif %}}{{% for message in messages %}}[{{{{ message.role }}}}]"
        f"{{{{ message.content }}}}{calls}<|im_end|>{{% endfor %}}"
        "{% if add_generation_prompt %}[assistant]{% endif %}"
    )


LISTED, TAGGED = "Tools: {{ tools | tojson }}", "<tool_call>{{ call | tojson }}</tool_call>"
ONLY_ONE = "{% if not loop.first %}{{ raise_exception('One call.') }}{% endif %}"
TEMPLATES = {
    "tags": (template(LISTED, TAGGED), "[tool]7", "Tools: ["),
    "bare JSON": (template(LISTED, ONLY_ONE + "{{ call | tojson }}"), "[tool]7", "Tools: ["),
    "asks for tags": (template(f"{LISTED} Use <tool_call>."), "<tool_response>\n7", "Tools: ["),
    "cannot be read": (template(LISTED, "{{ call.name }}!"), "<tool_response>\n7", "# Tools"),
    "no tools": (template(), "<tool_response>\n7", "# Tools"),
}


@pytest.mark.parametrize("name", TEMPLATES)
def test_a_call_that_is_trained_is_read_back_and_shown_again(name):
    from selfgym.models.local.chat import Chat

    written, result, offer = TEMPLATES[name]
    tokenizer = byte_tokenizer(written)
    tokenizer.add_special_tokens({"additional_special_tokens": ["<tool_call>", "</tool_call>"]})
    chat = Chat("tiny", SimpleNamespace(generation_config=SimpleNamespace(eos_token_id=None)), tokenizer, {})
    call = ToolCall("first", "add", '{"a": 6}')
    said = [Message("system", "Count."), Message("user", "Six?"), Message("assistant", [call])]
    prompt, reply = chat.example(said, TOOLS, finished=True, shaped=False)
    assert prompt == chat.prompt(said[:2], TOOLS, shaped=False)[0]
    assert reply.count(tokenizer.eos_token_id) == 1
    [read] = chat.tool_calls.read(reply[:-1], prompt, TOOLS, 0).parts
    assert (read.name, read.arguments) == (call.name, call.arguments)

    later = chat.prompt([*said, Message("tool", [ToolResult("first", "7")])], TOOLS, shaped=False)[0]
    assert later[: len(prompt) + len(reply)] == prompt + reply
    assert result in tokenizer.decode(later)
    assert offer in tokenizer.decode(prompt)
    twice = [Message("assistant", [call, call]), Message("tool", [ToolResult("first", "7")] * 2)]
    assert tokenizer.decode(chat.prompt([*said[:2], *twice], TOOLS, shaped=False)[0]).count('{"a": 6}') == 2
    for text in ("Seven.", '{"name": "Ada", "arguments": {}}', "<think><tool_call></think>Seven."):
        assert chat.tool_calls.read(chat.encode(text), prompt, TOOLS, 0).parts == (Text(text),)
    # With thinking off, the prompt has closed the thought, so a stray tag cannot make the call part of it.
    stray = chat.encode('<tool_call>{"name": "add", "arguments": {}}</tool_call></think>It is 7.')
    assert chat.tool_calls.read(stray, prompt + chat.encode("<think>\n\n</think>\n"), TOOLS, 0).tool_calls
    assert not chat.tool_calls.read(stray, prompt + chat.encode("<think>\n"), TOOLS, 0).tool_calls


TEACHER = """
from msgspec.structs import replace
from selfgym.core.messages import Message, ToolCall
from selfgym.core.training import Recipe
from selfgym.core.traits import LearnerTraits
from selfgym.learners.weights import with_adapter

class Teacher:
    traits = LearnerTraits(trains=True)

    async def update(self, snapshot, experience, lab):
        played = experience.trajectories[0].turns[0].example
        reply = Message("assistant", [ToolCall("1", "go", "{}")])
        example = replace(played, messages=(*played.messages[:-1], reply), finished=True)
        return with_adapter(snapshot, await lab.train(snapshot, [example], Recipe(32, 0.02, 150, 1)), [])
"""


def test_sft_teaches_a_network_the_calls_of_its_episodes(tmp_path):
    """A random network calls nothing, so it is first taught one call. sft then gets its episodes."""
    code = """
    class Own(Base):
        max_steps = 2
        @classmethod
        def tasks(cls):
            return [{"id": "a", "split": "train"}, {"id": "b", "split": "test"}]
        @selfgym.tool
        def go(self):
            self.has_gone = True
        def grade(self):
            return hasattr(self, "has_gone")
    """
    (tmp_path / "teacher.py").write_text(TEACHER)
    model = tiny_model(tmp_path / "model", template=TEMPLATES["tags"][0]) | {
        "max_output_tokens": 70,
        "temperature": 0,
    }
    taught = {"name": "teacher.py:Teacher"}
    experiment = own(
        tmp_path, None, code, model=model, learners=[taught], schedule={"replay_tasks": 0}, tasks={"train": 1}
    )
    found = run(experiment, "taught")
    assert found.episodes.filter(view="test").sort("checkpoint")["score"].to_list() == [0, 1]

    selfgym("snapshot", "export", "taught", "Teacher", "start")
    learners = [{"name": "sft", "max_steps": 1}]
    found = run(experiment | {"start": "start", "learners": learners}, "out")
    first, *_ = map(json.loads, found.snapshot("sft").read("examples/0000001.jsonl").splitlines())
    assert (first["tools"][0]["name"], first["messages"][-1]["parts"][-1]["name"]) == ("go", "go")
    assert found.updates["status"].to_list() == ["changed"]
