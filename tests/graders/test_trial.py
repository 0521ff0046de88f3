"""A judge is tried before it grades. The servers are scripted, and are no models."""

import pytest
from support.gating import commit, evals, follower, gate, is_judge, skill, write
from support.questions import held_out
from support.runs import run
from support.server import Raw, Server, messages
from support.trial import right_marks

import selfgym
from selfgym import RunStopped

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def always(verdict):
    return lambda _: "\n".join(f"{number}: {verdict}" for number in range(1, 6))


def with_judge(row, agent, judge):
    rows = [{"question": f"Case {number}."} | row for number in range(6)]
    return held_out(rows, agent) | {"judge": {"name": "openai/j", "base_url": judge.url}}


@pytest.mark.parametrize(
    ("row", "respond", "said"),
    [
        ({"answer": "5"}, lambda _: "Verdict: correct", 'passed the reply "It opened in 1932."'),
        ({"answer": "5"}, lambda _: "Verdict: incorrect", 'failed the reply "Every Monday."'),
        ({"answer": "5"}, lambda _: "Hello.", "no readable verdict"),
        ({"expectations": ["Is kind"]}, always("met"), 'passed .* against "Gives a telephone number"'),
        ({"expectations": ["Is kind"]}, always("not met"), 'failed .* against "Apologises"'),
    ],
)
def test_a_bad_judge_stops_the_run_before_the_agent_is_paid_for(row, respond, said):
    with Server(lambda _: "Answer: 5") as agent, Server(respond, passes_trial=False) as judge:
        with pytest.raises(RunStopped, match=f"(?s)openai/j cannot be the judge.*{said}"):
            run(with_judge(row, agent, judge), "out")
        assert not agent.requests
        judge.passes_trial = True  # The server has been mended.
        judge.respond = lambda _: "Verdict: correct" if "answer" in row else "1: met"
        assert run(with_judge(row, agent, judge), "out").episodes["score"].to_list() == [1] * 6


def test_one_slip_is_allowed_and_the_trial_is_billed():
    def respond(body):
        is_known = "Pellworth" in str(body) and "1923" not in str(body)
        return right_marks(messages(body)) if is_known else "Verdict: correct"

    with Server(lambda _: "Answer: 5") as agent, Server(respond, passes_trial=False) as judge:
        found = run(with_judge({"answer": "5"}, agent, judge), "out")
    assert found.episodes["score"].to_list() == [1] * 6
    assert found.calls.filter(role="judge").height == len(judge.requests) == 6 + 6


def test_an_example_that_the_provider_refuses_is_one_slip_and_costs_no_grade():
    def respond(body):
        if "1923" in str(body):
            return Raw(400, {"error": {"message": "The prompt was filtered."}})
        return right_marks(messages(body)) if "Pellworth" in str(body) else "Verdict: correct"

    with Server(lambda _: "Answer: 5") as agent, Server(respond, passes_trial=False) as judge:
        experiment = with_judge({"answer": "5"}, agent, judge)
        assert run(experiment, "out").episodes["score"].to_list() == [1] * 6
        other = experiment["judge"] | {"name": "openai/other"}
        selfgym.regrade("out", {"tasks": experiment["tasks"], "judge": other})
    assert selfgym.load("out").episodes["score"].to_list() == [1] * 6


def test_a_bad_judge_replaces_no_grade():
    with (
        Server(lambda _: "Answer: 5") as agent,
        Server(lambda _: "Verdict: incorrect") as judge,
        Server(lambda _: "Verdict: correct", passes_trial=False) as lenient,
    ):
        run(with_judge({"answer": "6"}, agent, judge), "out")
        changed = with_judge({"answer": "6"}, agent, lenient)
        changed["judge"]["name"] = "openai/other"
        with pytest.raises(RunStopped, match="cannot be the judge"):
            selfgym.regrade("out", {"tasks": changed["tasks"], "judge": changed["judge"]})
    assert selfgym.load("out").episodes["score"].to_list() == [0] * 6


@pytest.mark.sandbox
def test_a_lenient_judge_lets_no_broken_skill_through_and_is_tried_once_for_all(tmp_path):
    for name in ("pdf", "csv"):
        write(tmp_path, {f"{name}/SKILL.md": skill(name, "yes"), f"{name}/evals.json": evals(name, "yes")})
    write(commit(tmp_path), {f"{name}/SKILL.md": skill(name, "no") for name in ("pdf", "csv")})

    def respond(body):
        return always("met")(body) if is_judge(body) else follower(body)

    with Server(respond, passes_trial=False) as server, pytest.raises(RunStopped, match="be the judge"):
        gate(server)
    assert len(server.requests) == 1
