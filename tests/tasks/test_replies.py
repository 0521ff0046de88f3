"""Replies to tasks, in the manners of large chat models. A stand-in sends them."""

import json
import re
from contextlib import nullcontext

import pytest
from support.players import last_of
from support.runs import run
from support.server import Raw, Server
from support.terminal import attempt, evaluation, make_task

from selfgym import InputError, RunStopped
from selfgym.graders.judge import read_verdict
from selfgym.replies import FORMATS

APPEND = "```bash\necho hi >> /app/done\n```"
ONCE = 'test "$(cat /app/done)" = hi && echo 1 > /logs/verifier/reward.txt'
END = "Answer: END, Score: 1."


@pytest.mark.sandbox
@pytest.mark.parametrize(
    "replies",
    [
        [f"{APPEND}\nThe file will hold:\n```\nhi\n```\nScore: 1.", END],
        [APPEND, f"Done. I ran:\n{APPEND}\n{END}", END],
        [APPEND, f"To clean up later:\n```bash\nrm /app/done\n```\n{END}", END],
        [f"{APPEND.replace('bash', '')}\n{END}", END],
    ],
)
def test_a_block_that_is_only_shown_is_not_run(tmp_path, replies):
    with Server(lambda body: replies[len(body["messages"]) // 2 - 1]) as server:
        model = {"name": "openai/x", "base_url": server.url}
        found = run(evaluation(make_task(tmp_path / "task", ONCE), model), tmp_path / "run")
    played = found.steps.drop_nulls("action").select("action", "reward").rows()
    assert played == [("echo hi >> /app/done", None), ("END", 1)]


@pytest.mark.sandbox
def test_the_last_block_runs_the_reasoning_stays_and_a_closing_summary_ends_the_task(tmp_path):
    replies = [
        f"I must NOT run this.\n```bash\ntouch /app/copy\n```\nInstead:\n{APPEND}\nScore: 1/M",
        f"It now holds:\n```\nhi\n```\n{END}",
    ]
    with Server(lambda body: replies[len(body["messages"]) // 2 - 1]) as server:
        task = make_task(tmp_path / "task", f"test ! -f /app/copy && {ONCE}")
        found = run(evaluation(task, {"name": "openai/x", "base_url": server.url}), tmp_path / "run")
    assert found.steps["self_score", "reward"].rows() == [(None, None), (1, 1)]
    assert server.requests[1]["messages"][2]["content"].startswith("I must NOT run this.\nInstead:\n```")
    assert "Only the last block of your reply was run" in last_of(server.requests[1])


@pytest.mark.sandbox
@pytest.mark.parametrize("has_run_both", [False, True])
def test_episodes_in_which_every_block_ran_are_not_mixed_with_new_ones(tmp_path, monkeypatch, has_run_both):
    replies = [f"```bash\nls\n```\n{APPEND}", END]
    with Server(lambda body: replies[len(body["messages"]) // 2 - 1]) as server:
        experiment = evaluation(make_task(tmp_path / "task"), {"name": "openai/x", "base_url": server.url})
        with monkeypatch.context() as earlier_release:
            earlier_release.setattr("selfgym.graders.base.GRADING_VERSION", 2)
            if has_run_both:
                parse = FORMATS["command"].parse
                earlier_release.setattr(
                    FORMATS["command"],
                    "parse",
                    lambda text, **options: parse(text.replace("```\n```bash\n", ""), **options),
                )
            run(experiment, tmp_path / "run")
        with pytest.raises(InputError, match="ran every shell block") if has_run_both else nullcontext():
            run(experiment | {"runs": 2}, tmp_path / "run")
    assert len(server.requests) == (2 if has_run_both else 4)


@pytest.mark.parametrize(
    ("reply", "read"),
    [
        ("END", ("END", None)),
        ("**END**\nScore: 0.5.", ("END", 0.5)),
        ("cat > x <<END\nhi\nEND", (None, None)),
        ("END\nis what I will send once the tests pass.", (None, None)),
    ],
)
def test_a_reply_that_is_only_the_word_end_ends_the_task_as_the_feedback_says(reply, read):
    assert FORMATS["command"].parse(reply, follows_action=True)[:2] == read


def test_commands_between_tags_that_copy_the_instructions_are_a_block_unless_one_is_fenced():
    tagged = "<COMMANDS>\ncd /app\nls\n</COMMANDS>"
    assert FORMATS["command"].parse(f"{tagged}\n{END}").action == "cd /app\nls"
    written = f"cat > x <<EOF\n{tagged}\nEOF"
    assert FORMATS["command"].parse(f"```bash\n{written}\n```").action == written


def test_a_command_in_a_bare_fence_before_the_end_is_not_dropped_unasked():
    assert (
        FORMATS["command"].parse(f"The fix:\n```\nsed -i s/a/b/ x\n```\n{END}", follows_action=True).action
        is None
    )


@pytest.mark.sandbox
def test_commands_run_as_they_were_written(tmp_path):
    commands = [
        "cat > notes.md <<'EOF'\n```\n<think>x</think>\n```\nEOF\ncat notes.md",
        "set -o pipefail; mkdir sub",
        "seq 100000 | head -1 && echo ok",
        "set -e; cd sub; false",
    ]
    _, seen = attempt(tmp_path, commands)
    assert "```\n<think>x</think>\n```" in seen[0]
    assert "ok" in seen[2]
    assert ["The shell exited" in text for text in seen] == [False, False, False, True]


@pytest.mark.sandbox
@pytest.mark.parametrize(("folder", "calls"), [("$(mktemp -d)", 4), ("/tmp/same", 3)])
def test_a_resumed_episode_is_asked_again_where_the_output_differs(tmp_path, folder, calls):
    stops = [Raw(401, {"error": {"message": "Incorrect API key"}})]

    def respond(body):
        step = len(body["messages"]) // 2 - 1
        if step == 0:
            return f"```bash\nd={folder}; mkdir -p $d; touch $d/done; echo $d\n```"
        if step == 1:
            return f"```bash\ncp {re.search(r'/tmp/[a-zA-Z0-9.]+', last_of(body))[0]}/done /app\n```"
        return stops.pop() if stops else END

    with Server(respond) as server:
        experiment = evaluation(make_task(tmp_path / "task"), {"name": "openai/x", "base_url": server.url})
        with pytest.raises(RunStopped):
            run(experiment, tmp_path / "run")
        assert run(experiment, tmp_path / "run").episodes.select("score", "calls").rows() == [(1, calls)]


@pytest.mark.parametrize("text", ["\\", "}", "C:\\", "x** y", "O -"])
def test_an_answer_that_looks_like_dress_is_kept(text):
    assert FORMATS["answer"].parse(f"Answer: {text}, Score: 1.").action == text


@pytest.mark.parametrize("answer", ["B", "(B) Paris", "Paris", "b)", "C"])
def test_options_that_a_question_lists_itself_are_picked_by_letter_or_text(tmp_path, answer):
    lines, row = "A. Rome\nB. Paris\nC. Oslo", "(A) Rome (B) Paris (C) Oslo"
    pairs = [(lines, "Paris"), (lines, "B. Paris"), (row, "(B)"), (row, "Paris"), ("a) Rome\nb) Paris", "b")]
    rows = [
        {"question": f"City {n}?\n{options}", "answer": right} for n, (options, right) in enumerate(pairs)
    ]
    (tmp_path / "q.json").write_text(json.dumps(rows))
    with Server(lambda body: f"Answer: {answer}, Score: 1.") as server:
        model = {"name": "openai/x", "base_url": server.url}
        found = run(evaluation(tmp_path / "q.json", model, len(rows)), tmp_path / "run")
    assert found.episodes["score"].to_list() == [answer != "C"] * len(rows)


def test_a_bare_word_does_not_overturn_the_judges_verdict():
    assert read_verdict("Verdict: incorrect\nThe reference answer is:\nYes") is None


def test_an_answer_line_is_read_through_its_dress(tmp_path):
    replies = [
        "Answer: <42>, Score: 0.9.",
        r"Final Answer: The final answer is $\boxed{42}$.",
        "Answer: 42, Score: 0.9.\n\n**Final Answer:** The final answer is 42",
        r"\boxed{\text{Answer: } 42, \text{ Score: } 1}",
        r"$$\text{Answer: } 42, \quad \text{Score: } 1$$",
        "Answer: **42** apples, Score: 0.9",
        "Answer: 42 — Score: 0.9",
        "Answer: 42, Confidence Score: 0.9",
        "Answer: <42, Score: 0.9.",
        "Answer: 42** 2, Score: 0.9.",
    ]
    rows = "".join(f"{number},{number},42\n" for number in range(len(replies)))
    (tmp_path / "q.csv").write_text(f"id,question,answer\n{rows}")
    with Server(lambda body: replies[int(body["messages"][-1]["content"])]) as server:
        model = {"name": "openai/x", "base_url": server.url}
        found = run(evaluation(tmp_path / "q.csv", model, len(replies)), tmp_path / "run")
    assert found.episodes["score"].to_list() == [1] * 8 + [0] * 2
