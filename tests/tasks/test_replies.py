"""Replies to tasks, in the manners of large chat models. A stand-in sends them."""

import pytest
from support.runs import run
from support.server import Server
from support.terminal import evaluation, make_task

APPEND = "```bash\necho hi >> /app/done\n```"
ONCE = 'test "$(cat /app/done)" = hi && echo 1 > /logs/verifier/reward.txt'
END = "Answer: END, Score: 1."


@pytest.mark.sandbox
@pytest.mark.parametrize(
    "replies",
    [
        [f"{APPEND}\nThe file will hold:\n```\nhi\n```\nScore: 1.", END],
        [APPEND, f"Done. I ran:\n{APPEND}\n{END}"],
        [APPEND, f"It now holds:\n```\nhi\n```\n{END}"],
        [f"{APPEND.replace('bash', '')}\n{END}", END],
    ],
)
def test_a_block_that_is_only_shown_is_not_run(tmp_path, replies):
    with Server(lambda body: replies[len(body["messages"]) // 2 - 1]) as server:
        model = {"name": "openai/x", "base_url": server.url}
        found = run(evaluation(make_task(tmp_path / "task", ONCE), model), tmp_path / "run")
    assert found.steps.select("action", "reward").rows() == [("echo hi >> /app/done", None), ("END", 1)]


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
