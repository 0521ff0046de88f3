"""MCP servers as a source of tools, and the terminal as a tool."""

import json
import shutil
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from support.leaks import files_holding
from support.players import code_questions
from support.runs import run
from support.server import Server
from support.shops import in_turn, own
from support.terminal import STEPS, evaluation, make_task, step_files, task_with_server
from support.tool_use import calling, prompt_of, results_in, tool_results

from selfgym import InputError, RunStopped

pytestmark = [
    pytest.mark.sandbox,
    pytest.mark.usefixtures("in_tmp_path"),
    pytest.mark.skipif(not find_spec("mcp"), reason="needs the extra mcp"),
]
SMALL = {"command": ["/usr/bin/python3", "-S", str(Path(__file__).parents[1] / "support/small_mcp.py")]}
OFFICIAL = '''
from mcp.server.mcpserver import MCPServer

server = MCPServer("stock")

@server.tool()
def code_of(item: int) -> str:
    """Gives an item's stock code."""
    return f"ZX{item}"

server.run()
'''


def on_questions(server, count=1, **tasks):
    code_questions(Path("q.jsonl"), count)
    return evaluation("q.jsonl", {"name": "openai/mock", "base_url": server.url}, count, **tasks)


@pytest.mark.parametrize("agent", [{}, {"preset": "codex"}])
def test_a_server_from_the_official_sdk_serves_the_built_in_agent_and_a_preset(agent):
    if agent and not shutil.which("codex"):
        pytest.skip("needs codex")
    Path("stock.py").write_text(OFFICIAL)

    def respond(body):
        if tool_results(body):
            return calling(body, f"Answer: {'ZX0' if 'ZX0' in results_in(body)[0] else 'none'}")
        assert "Gives an item's stock code." in json.dumps(body["tools"])
        return calling(body, "", ("code_of", {"item": 0}, *(["mcp__selfgym"] if agent else [])))

    with Server(respond) as server:
        found = run(
            on_questions(server, mcp=[{"command": [sys.executable, "stock.py"]}]) | {"agent": agent}, "out"
        )
    assert found.episodes["score", "tool_calls"].rows() == [(1, 1)]


def test_each_episode_has_its_own_server_which_sees_no_answers_and_repeats_no_secret(tmp_path):
    secret = "k7Qp2Lm9Xw4Rt8Vb3Nc6"
    Path("notes.txt").write_text("Noted.")
    reads = [("read", {"path": name}) for name in ("notes.txt", "q.jsonl")]
    with Server(
        in_turn([("count_up", {}), ("count_up", {}), *reads, ("token", {}), ("other", {})])
    ) as server:
        run(on_questions(server, 2, mcp=[SMALL | {"mounts": ["."], "env": {"SHOP_API_KEY": secret}}]), "out")
    last = [results_in(body) for body in server.requests if tool_results(body)]
    assert [seen[:5] for seen in last] == [["1", "2", "Noted.", "(no output)", "[hidden]"]] * 2
    assert last[0][5].startswith('Error: There is no tool "other".')
    assert files_holding(tmp_path / "out", [secret]) == []


def test_lent_tools_join_an_environments_own_and_endless_calls_end(tmp_path):
    code = "class Own(Base):\n @selfgym.tool\n def mine(self): return 'Mine.'"
    with Server(in_turn([("count_up", {}), ("mine", {}), ("count_up", {})])) as server:
        run(own(tmp_path, server, code, tasks={"mcp": [SMALL]}), "own")
        assert results_in(server.requests[-1]) == ["1", "Mine.", "2"]
        server.respond = lambda body: calling(body, "Answer: ZX0", ("count_up", {}))
        found = run(on_questions(server, mcp=[SMALL], max_steps=3), "endless")
    assert found.episodes["steps", "score", "cut_off"].rows() == [(3, 0, 1)]


@pytest.mark.parametrize(
    ("tool", "words"),
    [("hang", 'did not answer a call of "hang" within 3 s'), ("die", "ended.*Out of order")],
)
def test_a_server_that_hangs_or_dies_leaves_the_episode_missing(tool, words):
    with Server(in_turn([(tool, {})])) as server, pytest.raises(RunStopped, match=words):
        run(on_questions(server, mcp=[SMALL | {"timeout": 3}]), "out")


@pytest.mark.parametrize(
    ("servers", "words"),
    [
        ([{"command": "absent-program"}], 'no program "absent-program"'),
        ([{"command": ["/usr/bin/python3", "-c", "import absent"]}], "No module named 'absent'"),
        ([SMALL, SMALL], 'Two tools are called "count_up"'),
    ],
)
def test_a_server_that_cannot_work_costs_nothing(servers, words):
    with Server(in_turn()) as server, pytest.raises(InputError, match=words):
        run(on_questions(server, mcp=servers), "out")
    assert server.requests == []


@pytest.mark.parametrize("transport", ["stdio", "streamable-http"])
def test_a_terminal_task_lends_its_own_server(tmp_path, transport):
    replies = [
        [("touch", {"path": "/app/done"})],
        "```bash\nls; pkill python3\n```",
        [("count_up", {})],
        "END",
    ]
    with Server(in_turn(*replies)) as server:
        model = {"name": "openai/mock", "base_url": server.url}
        found = run(evaluation(task_with_server(tmp_path / "task", transport), model), "out")
    assert found.episodes["score"].to_list() == [1]
    assert found.steps["observation"][2].startswith("done")
    assert found.steps["observation"][3].startswith("Error: ")


def test_a_terminal_takes_native_calls_through_its_stages(tmp_path):
    def bash(command):
        return ("bash", {"command": command})

    replies = [[bash("x=one"), bash("touch $x; echo made"), ("bash", {})], "Done.", [bash("touch two")] * 5]
    task = make_task(tmp_path / "task", config=STEPS, files=step_files())
    with Server(in_turn(*replies, [bash("touch three")])) as server:
        experiment = evaluation(task, {"name": "openai/mock", "base_url": server.url}, max_steps=4)
        found = run(experiment | {"agent": {"tool_calls": "native"}}, "out")
    seen = results_in(server.requests[-1])
    assert seen[:3] == ["(no output)", "made", 'Error: Give the commands as text, under "command".']
    assert seen[7] == "Error: It was not run, since a limit was met."
    assert "```" not in prompt_of(server.requests[0]).messages[0].content
    assert found.steps["action"].to_list()[-2:] == ["touch three", "END"]
    assert found.episodes["score"].to_list() == [1]


def test_a_server_cannot_read_an_environments_data_and_a_judge_sees_its_calls(tmp_path):
    for name in ("rows.json", "data/more.json", "notes.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(f"Held out. {name}")
    code = "FILES = ['rows.json', 'data/*.json']\n"
    code += "class Own(Base):\n def grade(self): return 'Agent calls: read' in self.transcript()"
    reads = [("read", {"path": name}) for name in ("rows.json", "data/more.json", "notes.txt")]
    with Server(in_turn(reads)) as server:
        found = run(own(tmp_path, server, code, tasks={"mcp": [SMALL | {"mounts": ["."]}]}), "out")
    assert ["Held out." in text for text in results_in(server.requests[-1])] == [False, False, True]
    assert found.episodes["score"].to_list() == [1]
