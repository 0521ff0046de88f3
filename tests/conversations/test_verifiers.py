"""Task sets of our own, on the real package verifiers."""

import importlib
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.fuzzing import Outcomes, mutated
from support.runs import run
from support.server import Server
from support.shops import in_turn
from support.tool_use import calling, input_tokens, prompt_of, results_in

from selfgym import InputError, Rng
from selfgym.tasks.config import TasksConfig
from selfgym.tasks.suite import load_tasks

pytestmark = [
    pytest.mark.usefixtures("in_tmp_path"),
    pytest.mark.skipif(not find_spec("verifiers"), reason="needs the extra verifiers"),
]
TASK_SET = """
import verifiers.v1 as vf

class Data(vf.TaskData):
    word: str

class Task(vf.Task[Data]):
    @vf.reward(weight=0.75)
    async def says_word(self, trace) -> float:
        return float(self.data.word in trace.last_reply)
{more}
class Words(vf.Taskset[Task]):
    def load(self):
        for word in ("one", "two"):
            yield Task(Data(prompt=f"Say {{word}}.", system_prompt="Obey.", word=word), self.config.task)

__all__ = ["Words"]
"""
JUDGED = """
    @vf.reward(weight=0.25)
    async def pleases(self, trace) -> float:
        return float((await vf.Judge().complete(f"Judge: {trace.last_reply}")).text == "yes")
"""
WITH_TOOL = """
    @classmethod
    def toolsets(cls, config):
        return [Tools(vf.ToolsetConfig())]

class Tools(vf.Toolset[vf.ToolsetConfig]):
    TOOL_PREFIX = "words"

    @vf.tool
    def double(self, word: str) -> str:
        '''Doubles a word.'''
        return word * 2

if __name__ == "__main__":
    Tools.run()
"""
RUNS_PROGRAMS = """
    @vf.reward
    async def runs(self, trace, runtime) -> float:
        return float((await runtime.run(["true"], {})).exit_code == 0)
"""


def on(name, more, server, **options):
    Path(f"{name}.py").write_text(TASK_SET.format(more=more))
    return {
        "learners": ["frozen"],
        "model": {"name": "openai/mock", "base_url": server.url},
        "tasks": {"sources": [{"path": f"verifiers/{name}", "options": options}], "train": 0},
        "schedule": {"epochs": 0},
    }


def test_rewards_are_weighted_and_the_judge_is_ours_and_billed():
    with Server(lambda body: calling(body, "yes" if "Judge:" in str(body) else "one")) as server:
        found = run(on("judged_words", JUDGED, server), "out")
    assert sorted(found.episodes["task", "score"].rows()) == [("0", 1), ("1", 0.25)]
    assert dict(found.calls.group_by("role").len().rows()) == {"agent": 2, "judge": 2}
    assert found.calls["input_tokens"].sum() == sum(map(input_tokens, server.requests))
    assert [message.content[:4] for message in prompt_of(server.requests[0]).messages] == ["Obey", "Say "]


def test_its_tools_are_called_and_endless_calls_end(monkeypatch, tmp_path):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    calls = [("words_double", {"word": "a"}), ("words_double", "{"), ("other", {})]
    with Server(in_turn(calls, "one")) as server:
        experiment = on("words_with_tool", WITH_TOOL, server, limit=1)
        assert run(experiment, "out").episodes["score", "tool_calls"].rows() == [(0.75, 3)]
        assert [text[:5] for text in results_in(server.requests[-1])] == ["aa", "Error", "Error"]
        server.respond = lambda body: calling(body, "", calls[0])
        experiment["tasks"]["max_steps"] = 3
        assert run(experiment, "endless").episodes["score", "steps"].rows() == [(0, 3)]


def test_a_simulated_user_is_ours_and_its_instructions_stay_with_it():
    def respond(body):
        if body["model"] == "mock":
            return "one"
        return "###DONE###" if "one" in body["messages"][-1]["content"] else "Hello."

    with Server(respond) as server:
        experiment = on(
            "words_with_user", "", server, limit=1, env={"id": "user-sim", "done_marker": "###DONE###"}
        )
        found = run(experiment | {"user": {"name": "openai/user", "base_url": server.url}}, "out")
    assert found.episodes["score"].to_list() == [0.75]
    assert found.calls["role"].to_list() == ["user", "agent", "user"]
    assert ["Say one" in str(body) for body in server.requests] == [True, False, True]


def test_programs_run_only_where_the_user_has_said():
    with Server(in_turn("one")) as server:
        with pytest.raises(InputError, match="It runs programs"):
            run(on("running_words", RUNS_PROGRAMS, server), "out")
        assert server.requests == []
        found = run(
            on("running_words", RUNS_PROGRAMS, server, limit=1, runtime={"type": "subprocess"}), "out"
        )
    assert found.episodes["score"].to_list() == [1.75]


def test_damaged_options_and_rows_are_read_or_refused():
    def read(name, options):
        config = TasksConfig(sources=[{"path": f"verifiers/{name}", "options": options}], train=0)
        suite = load_tasks(config, Path.cwd(), 0, "x.toml")
        return [suite.info(task) for task in suite.splits["test"]]

    rows = [{"prompt": "Say one.", "word": "one", "name": "a"}, {"prompt": "Say two.", "word": "two"}]
    sound = {"rows": rows, "limit": 2, "runtime": {"type": "subprocess"}, "env": {"agent": {"max_turns": 2}}}
    values = [None, True, -1, 0, 1.5, "", "a", "a\nb", "\ud800", "x" * 300, [], {}, [{"role": "user"}]]
    keys, rng = ["idx", "name", "system_prompt", "split", "user", "image"], Rng("fuzz", "verifiers")
    with Outcomes(40) as outcomes:
        for number in outcomes:
            given = mutated(rng, sound, values, keys)
            loading = f"return [Task(Data(**row), self.config.task) for row in {given.get('rows')!a}]\n"
            code = TASK_SET.format(more="").partition("for word")[0]
            Path(f"words_{number}.py").write_text(f"{code}{loading}__all__ = ['Words']")
            importlib.invalidate_caches()
            options = {key: value for key, value in given.items() if key != "rows"}
            outcomes.attempt(read, f"words_{number}", options, shown=given)
