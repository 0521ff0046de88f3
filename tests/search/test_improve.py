"""`selfgym improve`: what is sealed, chosen, confirmed and handed over."""

import json
import os
import random
import re
import signal
import subprocess
from pathlib import Path

import pytest
from support.cli import selfgym as command
from support.learning import Student, questions
from support.players import last_of, system_of
from support.runs import started, written
from support.searching import GOOD, PROMPT, Office, config, drafts, improve, is_proposing, items_in, outcomes
from support.server import Raw, Server

import selfgym

pytestmark = pytest.mark.usefixtures("in_tmp_path")
PRICE = {"input": 1_000, "output": 1_000}


def test_a_real_gain_becomes_a_patch_that_git_applies():
    with Server(Office("Be polite.", GOOD)) as server:
        file = written(config(server), Path("evals.toml"))
        done = command("improve", "prompt.md", "--config", file, "--worth", 0.2)
        paid = len(server.requests)
        again = json.loads(command("improve", "prompt.md", "--config", file, "--worth", 0.2, "--json").stdout)
    said = " ".join(done.stdout.split())
    assert "Sealed: 6 tasks" in done.stderr
    assert "Candidate 2 gained +1.00 in the search, and +1.00 on the sealed tasks. It adds 9 tokens." in said
    assert len(server.requests) == paid
    assert (again["verdict"], again["candidates"], again["patch"]) == (
        "improved",
        2,
        "runs/improve/improved.patch",
    )
    assert again["episodes"] == sum(not is_proposing(body) for body in server.requests)
    assert Path("prompt.md").read_text() == PROMPT
    subprocess.run(["git", "apply", again["patch"]], check=True)
    assert Path("prompt.md").read_text() == f"{PROMPT}\n{GOOD}\n"
    assert Path("runs/improve/report.html").exists()
    assert len(selfgym.load("runs/improve").stats) == 1


@pytest.mark.parametrize("cases", [6, 60])
def test_no_sealed_task_is_sent_before_the_winner_is_chosen(cases):
    with Server(Office("Be polite.", GOOD)) as server:
        result = improve(config(server, cases))
    sealed = set(result.sealed)
    first = next(index for index, body in enumerate(server.requests) if items_in(body) & sealed)
    before, after = server.requests[:first], server.requests[first:]
    shown = {item for body in before if is_proposing(body) for item in items_in(body)}
    assert result.passed
    assert len(sealed) == cases // 2
    assert len(shown) == {6: 3, 60: 10}[cases]  # With enough tasks, the race has some of its own.
    assert not any(is_proposing(body) or items_in(body) - sealed for body in after)
    assert len({system_of(body) for body in after}) == 2


def test_related_tasks_are_sealed_together():
    with Server(Office(GOOD)) as server:
        settings = config(server)
        questions(Path("q.jsonl"), 12, shelf=lambda number: f"s{number // 4}")
        settings["tasks"]["cluster"] = "shelf"
        sealed = improve(settings).sealed
    assert len(sealed) == 4 * len({int(task[1:]) // 4 for task in sealed}) == 8


class Memoriser:
    def __init__(self, later: str = ""):
        self.later = later

    async def update(self, snapshot, experience, lab):
        if experience.update and self.later:
            return snapshot.edit({"system.md": self.later})
        return snapshot.edit({"memory/seen.md": " ".join(each.task for each in experience.trajectories)})


def test_a_winner_that_has_only_memorised_is_not_handed_over():
    def respond(body):
        number = re.findall(r"item (\d+)", last_of(body))[-1]
        is_known = f"q{number}" in system_of(body).split()
        return f"Answer: {'ZX' if is_known else 'AB'}{number}"

    with Server(respond) as server:
        Path("run").mkdir()
        Path("run/improved.patch").write_text("from an earlier search")
        result = improve(config(server), learner=Memoriser, apply=True, report=True)
    assert (outcomes(result)[0], result.gain, result.verdict) == ("fitted", 0, "no gain")
    assert result.search_gain >= 0.5
    assert (result.patch, result.applied, Path("prompt.md").read_text()) == (None, False, PROMPT)
    assert not Path("run/improved.patch").exists()


def test_on_a_small_suite_memorising_does_not_displace_a_real_gain():
    class Slow(Student):
        def __call__(self, body):
            [task] = items_in(last_of(body))
            return f"Answer: ZX{task[1:]}" if task in system_of(body).split() else super().__call__(body)

    with Server(Slow(0)) as server:
        result = improve(
            config(server), learner={"name": Memoriser, "later": "Answer with an accuracy of 0.9."}
        )
    assert outcomes(result)[:2] == ["fitted", "led"]
    assert result.passed


@pytest.mark.parametrize("is_sealed", [True, False])
def test_a_gain_that_breaks_one_case_is_not_handed_over(is_sealed):
    victim = ["none"]

    def respond(body):
        number = re.findall(r"item (\d+)", last_of(body))[-1]
        is_right = (GOOD in system_of(body)) != (f"q{number}" == victim[0])
        return f"Answer: {'ZX' if is_right else 'AB'}{number}"

    with Server(respond) as server:
        settings = config(server)
        sealed = improve(settings, out="first", learner=drafts(GOOD), candidates=1).sealed
        victim[0] = next(f"q{number}" for number in range(12) if (f"q{number}" in sealed) == is_sealed)
        result = improve(settings, learner=drafts(GOOD), candidates=1)
    assert result.patch is None
    if is_sealed:
        assert (result.verdict, result.broken) == ("harmed", [{"task": victim[0], "check": None}])
        assert result.gain > 0.6
    else:
        assert outcomes(result) == ["broke"]
        assert f"broke the task {victim[0]}" in result.proposals[0]["why"]


def test_a_named_check_is_guarded_on_sealed_tasks_that_the_gain_did_not_need():
    with Server(lambda body: "new" if GOOD in system_of(body) else "old") as server:
        settings = config(server)

        def search(victim):
            settings["tasks"] = {
                "sources": [
                    {
                        "path": f"{Path(__file__).parents[1]}/support/desk.py:Desk",
                        "options": {"victim": victim},
                    }
                ]
            }
            return improve(settings, out=f"run-{victim}", learner=drafts(GOOD), candidates=1)

        sound = search("none")
        last = re.search(r"Ticket (t\d+)", last_of(server.requests[-1]))[1]
        broken = search(last)
    assert (sound.verdict, sound.tasks) == ("improved", 40)
    assert (broken.verdict, broken.broken) == ("harmed", [{"task": last, "check": "polite"}])


def test_it_stops_at_the_ceiling_and_asks_no_proposer():
    with Server(Office(GOOD, accuracy=1)) as server:
        file = written(config(server), Path("evals.toml"))
        done = command("improve", "prompt.md", "--config", file, status=3)
    assert "is at the ceiling" in done.stdout
    assert len(server.requests) < 50
    assert not any(map(is_proposing, server.requests))


def test_a_search_without_a_winner_goes_on_when_it_may_try_more():
    with Server(Student(0)) as server:
        settings, learner = config(server), drafts("Be polite.", "Be polite. ", PROMPT, GOOD)
        first = improve(settings, learner=learner, candidates=3)
        assert not items_in(server.requests) & set(first.sealed)
        second = improve(settings, learner=learner, candidates=4)
    assert (first.verdict, first.reason, first.patch) == ("no gain", "candidates", None)
    assert outcomes(second) == ["lost", "repeat", "unchanged", "led"]
    assert second.episodes == len(server.requests)


@pytest.mark.parametrize(("cases", "verdict"), [(6, "inconclusive"), (60, "improved")])
def test_the_claim_about_new_tasks_needs_enough_sealed_ones(cases, verdict):
    with Server(Student(0)) as server:
        result = improve(config(server, cases), learner=drafts(GOOD), candidates=1, fixed_tasks=False)
    assert (result.verdict, result.fixed_tasks, bool(result.patch)) == (verdict, False, verdict == "improved")


def test_a_cap_is_not_blamed_where_sealed_tasks_are_lacking():
    with Server(Student(0.35)) as server:
        limits = {"candidates": 1, "fixed_tasks": False, "max_episodes": 150}
        result = improve(config(server, 100), learner=drafts("Answer with an accuracy of 0.6."), **limits)
    assert result.reason == "cap"
    assert f"until {result.tasks_needed} are sealed" in result.advice
    assert "--max-episodes" not in result.advice


def test_a_second_search_needs_more_evidence():
    with Server(Student(0)) as server:
        settings = config(server, 8)
        first, second = (improve(settings, learner=drafts(text)) for text in (GOOD, f"{GOOD} Please."))
    assert first.sealed == second.sealed
    assert second.repeats > first.repeats
    assert "Please" in Path("run/improved.patch").read_text()


def test_the_summary_tells_replies_that_became_readable_from_better_answers():
    def respond(body):
        number = int(re.findall(r"item (\d+)", last_of(body))[-1])
        return f"Answer: ZX{number}" if GOOD in system_of(body) else "" if number % 2 else "Answer: AB"

    with Server(respond) as server:
        result = improve(config(server), learner=drafts(GOOD))
    share = sum(int(task[1:]) % 2 for task in result.sealed) / 6
    assert 0 < share < 1
    assert (result.gain, result.readable_gain) == (1, pytest.approx(share))


@pytest.mark.parametrize("learner", ["skillopt", "gepa"])
@pytest.mark.parametrize("budget", [{"max_episodes": 160}, {"usd": 25}])
def test_the_budget_covers_everything_and_leaves_enough_to_confirm(learner, budget):
    office = Office(
        *(f"Answer with an accuracy of 0.{digit}." for digit in (8, 81, 82, 83, 84, 85)), accuracy=0
    )

    def respond(body):
        is_reflecting = "```" in last_of(body)
        return f"```\n{office.lines[len(last_of(body)) % 6]}\n```" if is_reflecting else office(body)

    with Server(respond) as server:
        result = improve(config(server, 60, price=PRICE), learner=learner, **budget)
    assert result.passed
    assert result.episodes <= budget.get("max_episodes", 1e9)
    assert result.usd <= budget.get("usd", 1e9)
    assert result.usd == pytest.approx(selfgym.load("run").calls["usd"].sum())


def test_a_confirmation_stops_at_what_the_search_has_left_of_the_budget():
    def respond(body):
        is_confirming = items_in(body) & sealed
        return ("Let me think. " * 100 if is_confirming else "") + Student(0)(body)

    sealed = set()
    with Server(respond) as server:
        settings = config(server, price=PRICE, concurrency=1)
        sealed.update(improve(settings, out="first", learner=drafts(GOOD)).sealed)
        with pytest.raises(selfgym.RunStopped, match=r"budget of \$10 is spent"):
            improve(settings, learner=drafts(GOOD), usd=10)
        calls = selfgym.load("run").calls["usd"]
        assert 10 <= calls.sum() <= 10 + calls.max()
        assert not Path("run/improved.patch").exists()
        assert improve(settings, learner=drafts(GOOD), usd=100).passed


def test_killed_at_random_moments_it_ends_with_the_same_patch():
    office = Office(
        "Be polite.", *(f"Answer with an accuracy of 0.{digit}." for digit in (7, 6, 9)), accuracy=0.1
    )
    running, moments = [], set()

    def respond(body):
        if len(server.requests) in moments:
            os.kill(running[-1].pid, signal.SIGKILL)
        return office(body)

    with Server(respond) as server:
        settings = config(server, 60, concurrency=4)
        whole = improve(settings, out="whole", max_episodes=400)
        calls = len(server.requests)
        moments |= {*random.Random(0).sample(range(calls + 1, 2 * calls - 40), 3), 2 * calls - 10}
        arguments = ("--config", written(settings, Path("evals.toml")), "--worth", 0.2, "--max-episodes", 400)
        while not running or running[-1].returncode:
            running.append(started("improve", "prompt.md", *arguments, "--json", "--no-report"))
            with running[-1] as process:
                printed, errors = process.communicate()
            assert process.returncode in (0, -signal.SIGKILL), errors
    assert len(running) == 5
    assert json.loads(printed)["proposals"] == whole.proposals
    assert Path("runs/improve/improved.patch").read_bytes() == Path(whole.patch).read_bytes()
    assert len(server.requests) <= 2 * calls + 4 * 8


def test_apply_writes_the_file_as_it_was_laid_out():
    with Server(Office(GOOD)) as server:
        settings = config(server)
        Path("prompt.md").write_bytes("\ufeffHelp with\r\nstock codes.".encode())
        Path("prompt.md").chmod(0o640)
        assert improve(settings, apply=True).applied
    assert Path("prompt.md").read_bytes() == f"\ufeffHelp with\r\nstock codes.\r\n\r\n{GOOD}".encode()
    assert Path("prompt.md").stat().st_mode & 0o777 == 0o640


@pytest.mark.parametrize("during", [True, False])
def test_apply_refuses_a_file_that_was_edited_meanwhile(during):
    def respond(body):
        if during:
            Path("prompt.md").write_text("My own edit.")
        assert "My own edit." not in system_of(body)
        return Student(0)(body)

    with Server(respond) as server:
        settings = config(server)
        if not during:
            improve(settings, learner=drafts(GOOD))
            Path("prompt.md").write_text("My own edit.")
        with pytest.raises(selfgym.InputError, match=r"prompt\.md was edited .* nothing is applied"):
            improve(settings, learner=drafts(GOOD), apply=True)
    assert Path("prompt.md").read_text() == "My own edit."
    assert GOOD in Path("run/improved.patch").read_text()


@pytest.mark.parametrize(
    ("cases", "options", "message"),
    [
        (1, {}, "none is left to search on. Add cases"),
        (5, {}, "at least 6 cases"),
        (12, {"max_episodes": 30}, "too small to confirm anything.*--max-episodes to at least 64"),
        (12, {"usd": 0.5}, "too small to confirm anything.*Raise --usd"),
        (12, {"learner": "retrieval"}, "a patch cannot hold"),
        (12, {"learner": {"name": "editor", "command": "no-such-program"}}, "no program"),
        (12, {"path": "."}, "has no SKILL.md"),
        (12, {"path": "q.jsonl"}, "holds tasks or their answers"),
    ],
)
def test_bad_input_is_refused_before_any_call(cases, options, message):
    with Server(Student()) as server, pytest.raises(selfgym.InputError, match=message):
        improve(config(server, cases, price=PRICE), **options)
    assert not server.requests
    assert not Path("run").exists()


def test_a_proposer_that_writes_nonsense_is_given_up_and_one_that_is_down_resumes():
    reply = [Raw(401, {"error": {"message": "No such key."}})]
    with Server(lambda body: reply[0] if is_proposing(body) else Student(0)(body)) as server:
        settings = config(server)
        with pytest.raises(selfgym.RunStopped, match="No such key"):
            improve(settings)
        reply[0] = "I would rather not."
        file = written(settings, Path("evals.toml"))
        done = command("improve", "prompt.md", "--config", file, "--out", "run", "--worth", 0.2, status=4)
    said = " ".join(done.stdout.split())
    assert "nothing that could be tested" in said
    assert "It holds no JSON object" in said
    assert "Of 8 proposals, 8 failed." in said


def test_the_example_runs():
    example = Path(__file__).parents[2] / "examples/improve"
    result = selfgym.improve(example / "prompt.md", example / "evals.toml", report=False)
    assert "+A stock code is ZX" in Path(result.patch).read_text()
