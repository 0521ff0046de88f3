"""The presets, each against the real program if it is on the PATH. The model is a scripted stand-in."""

import json
import re
import shutil

import pytest
from support.players import code_questions
from support.runs import run
from support.server import Server
from support.terminal import make_task
from support.tool_use import input_tokens, reply, shell_tool, tool_results

from selfgym.agents.outside.presets import PRESETS
from selfgym.store.reader import Reader

pytestmark = pytest.mark.sandbox
LESSON = "Stock codes start with the letters ZX"
SKILL = "---\nname: shelves\ndescription: How the shelves are numbered\n---\nCount from the door.\n"


def worker(preset):
    """Writes a lesson to the agent's memory, uses it on questions, and does a terminal task."""
    memory = PRESETS[preset].instructions or "notes.md"

    def respond(body):
        text = json.dumps(body)
        if shell_tool(body) is None:
            return reply(body, "A title")
        if tool_results(body) == 0:
            write = f"mkdir -p $(dirname ~/{memory}); echo '{LESSON}.' > ~/{memory}"
            work = write if "item 0" in text else "cat ~/notes.md"  # Item 0 is the train question.
            return reply(body, "I will look.", "touch done" if "Make the file done" in text else work)
        number = (re.findall(r"item (\d+)", text) or [0])[-1]
        answer = f"Answer: {'ZX' if LESSON in text else 'AB'}{number}, Score: 1."
        return reply(
            body, answer, "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT" if preset == "mini-swe-agent" else None
        )

    return respond


@pytest.mark.parametrize("preset", PRESETS)
def test_it_answers_a_question_does_a_task_and_reads_what_it_has_learned(preset, tmp_path):
    if not shutil.which(PRESETS[preset].command[0]):
        pytest.skip(f"needs {preset}")
    make_task(tmp_path / "tasks/touch")
    code_questions(tmp_path / "q.jsonl", 2)
    (tmp_path / "split.json").write_text(json.dumps({"train": ["q0"], "test": ["q1", "touch"]}))
    skill = tmp_path / "home" / (PRESETS[preset].skills or "skills") / "shelves/SKILL.md"
    skill.parent.mkdir(parents=True)
    skill.write_text(SKILL)
    with Server(worker(preset)) as server:
        experiment = {
            "learners": ["own"],
            "model": {
                "name": "anthropic/mock" if preset == "claude-code" else "openai/mock",
                "base_url": server.url,
            },
            "agent": {"preset": preset, "home": str(tmp_path / "home"), "timeout": 120},
            "tasks": {
                "sources": [str(tmp_path / "q.jsonl"), str(tmp_path / "tasks")],
                "split": str(tmp_path / "split.json"),
            },
            "schedule": {"replay_tasks": 0},
        }
        found = run(experiment, tmp_path / "out")
    tested = found.episodes.filter(view="test").sort("checkpoint", "task")
    assert tested["task", "status", "score"].rows() == [
        ("q1", "ok", 0),
        ("touch", "ok", 1),
        ("q1", "ok", 1),
        ("touch", "ok", 1),
    ]
    assert found.calls["input_tokens"].sum() == sum(map(input_tokens, server.requests))
    assert "touch done" in found.steps["action"]
    assert any("shelves" in json.dumps(body) for body in server.requests) == bool(PRESETS[preset].skills)

    with Reader(tmp_path / "out") as reader:
        assert list(reader.manifest.reached.popitem()[1].items()) == [
            (f"home/{PRESETS[preset].instructions or 'notes.md'}", pytest.approx(0.75, abs=0.25))
        ]
        assert not reader.manifest.agent_warnings
