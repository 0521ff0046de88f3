"""No answer of a provider strands a run or overspends its budget, and an error's advice works in place."""

import asyncio

import pytest
from support.players import LESSON, clerk, code_questions, last_of, system_of, wanderer
from support.runs import games, results, run, started, stat, tasks, until, written
from support.server import Raw, Server, messages

from selfgym import InputError, RunStopped

BAD_REQUEST = Raw(400, {"error": {"message": "Bad request."}})
OVERFLOW = Raw(400, {"error": {"code": "context_length_exceeded", "message": "Too long."}})


class Taught:
    def update(self, snapshot, experience, lab):
        return snapshot.remember("system.md", LESSON, [experience.trajectories[0].episode])


@pytest.fixture
def questions(tmp_path):
    return code_questions(tmp_path / "q.jsonl", 32)


def first_train_task(questions, folder):
    return run(tasks(questions), folder).episodes.filter(view="train", checkpoint=0)["task"][0]


def failing_on(task, failure):
    def respond(body):
        if f"item {task[1:]}?" in last_of(body):
            return failure
        return "OK" if "connection test" in last_of(body) else clerk(body)

    return respond


def test_a_question_that_is_always_rejected_is_named_and_the_run_ends_with_verdicts(
    tmp_path, questions, caplog
):
    task = first_train_task(questions, tmp_path / "dry")
    with Server(failing_on(task, BAD_REQUEST)) as server:
        found = run(tasks(questions, server, learners=[f"{__file__}:Taught"]), tmp_path / "run")
    assert found.complete
    assert found.episodes.filter(status="ungraded").select("task", "score").unique().rows() == [(task, None)]
    assert f'"{task}" is left ungraded' in caplog.text
    assert stat(found)["verdict"] == "improved"
    assert stat(found, view="replay")["missing"] > 0


def test_a_question_that_always_breaks_the_server_is_given_up_at_the_third_start(tmp_path, questions):
    task = first_train_task(questions, tmp_path / "dry")
    with Server(failing_on(task, Raw(500))) as server:
        experiment = tasks(questions, server, model={"retries": 0}, schedule={"replay_tasks": 0})
        for _ in range(2):
            with pytest.raises(RunStopped, match=f"such as {task}"):
                run(experiment, tmp_path / "run")
        assert run(experiment, tmp_path / "run").episodes.filter(status="ungraded")["task"].to_list() == [
            task
        ]


def test_a_learners_request_that_is_always_rejected_fails_only_its_update(tmp_path):
    def respond(body):
        return wanderer(body) if system_of(body) or "connection test" in last_of(body) else BAD_REQUEST

    with Server(respond) as server:
        found = run(games(server, learners=["summary"]), tmp_path)
    assert found.complete
    assert set(found.updates["status"]) == {"failed"}
    assert "Bad request" in found.updates["note"][0]


def test_a_server_that_rejects_everything_stops_the_run_at_once_and_nothing_is_given_up(tmp_path, questions):
    with Server(lambda body: BAD_REQUEST) as server:
        experiment = tasks(questions, server, model={"concurrency": 4}, runs=5)
        for _ in range(4):
            server.requests.clear()
            with pytest.raises(RunStopped, match="Bad request"):
                run(experiment, tmp_path / "run")
            assert len(server.requests) <= 3 * 4
        server.respond = clerk
        assert set(run(experiment, tmp_path / "run").episodes["status"]) == {"ok"}


class Billing:
    """Counts its own bill at a dollar for 20,000 tokens, and leaves the usage out of some replies."""

    def __init__(self, silent_every):
        self.silent_every = silent_every
        self.charges = []

    def __call__(self, body):
        text = wanderer(body)
        read = sum(len(content) for _, content in messages(body)) // 4
        written = len(text) // 4
        self.charges.append((read + written) / 20_000)
        answer = {"choices": [{"message": {"content": text}, "finish_reason": "stop"}]}
        if len(self.charges) % self.silent_every:
            answer["usage"] = {"prompt_tokens": read, "completion_tokens": written}
        return Raw(200, answer)


def with_a_dollar(server):
    model = {"concurrency": 2, "stream": False, "price": {"input": 50, "output": 50}}
    return games(server, runs=20, model=model, budget={"usd": 1})


@pytest.mark.parametrize("silent_every", [15, 2])
def test_a_budget_holds_over_five_starts_though_replies_lack_usage(tmp_path, silent_every):
    with Server(billing := Billing(silent_every)) as server:
        for _ in range(5):
            with pytest.raises(RunStopped, match=r"budget\.usd"):
                run(with_a_dollar(server), tmp_path)
    assert 0.9 <= sum(billing.charges) <= 1 + 2 * max(billing.charges)


def test_a_budget_counts_the_calls_that_were_in_flight_at_a_kill(tmp_path):
    billing = Billing(silent_every=10**9)

    async def respond(body):
        answer = billing(body)
        if is_hanging:
            await asyncio.sleep(1000)
        return answer

    with Server(respond) as server:
        experiment = with_a_dollar(server)
        experiment["model"]["concurrency"] = 20
        file = written(experiment, tmp_path / "x.toml")
        is_hanging = True
        with started("run", file, "--out", tmp_path / "run") as process:
            until(lambda: len(billing.charges) == 20, process)
            process.kill()
        is_hanging = False
        with pytest.raises(RunStopped, match=r"budget\.usd"):
            run(with_a_dollar(server), tmp_path / "run")
    assert sum(billing.charges) <= 1 + 2 * max(billing.charges)


def test_when_the_judge_gets_more_room_only_the_judge_is_asked_again(tmp_path, questions):
    def judge(body):
        has_room = body.get("max_completion_tokens", body.get("max_tokens")) > 100
        choice = {"message": {"content": "Verdict: correct"}, "finish_reason": "stop"}
        if not has_room and "item 1" in last_of(body):
            choice = {"message": {"content": "Well,"}, "finish_reason": "length"}
        return Raw(200, {"choices": [choice], "usage": {"prompt_tokens": 5, "completion_tokens": 5}})

    with Server(clerk) as server, Server(judge) as judging:
        experiment = tasks(questions, server, schedule={"epochs": 0})
        experiment["judge"] = {"name": "openai/judge", "base_url": judging.url, "max_output_tokens": 100}
        cut_off = run(experiment, tmp_path / "run").episodes.filter(status="ungraded")
        assert "Raise judge.max_output_tokens" in cut_off["note"][0]
        server.requests.clear(), judging.requests.clear()
        experiment["judge"]["max_output_tokens"] = 200
        found = run(experiment, tmp_path / "run")
    assert (len(server.requests), len(judging.requests)) == (0, cut_off.height)
    assert set(found.episodes["score"]) == {1}


def test_a_task_that_always_overflows_takes_three_starts_however_many_epochs_there_are(tmp_path, questions):
    number = first_train_task(questions, tmp_path / "dry").removeprefix("q")
    with Server(lambda body: OVERFLOW if f"item {number}?" in str(body) else "Answer: 1") as server:
        experiment = tasks(questions, server, schedule={"epochs": 3})
        for _ in range(2):
            with pytest.raises(RunStopped):
                run(experiment, tmp_path / "run")
        found = run(experiment, tmp_path / "run")
    assert set(found.episodes.filter(status="ungraded")["task"]) == {f"q{number}"}


def test_after_an_overflow_a_lower_limit_goes_on_in_the_same_folder(tmp_path, questions):
    def small_window(body):
        return OVERFLOW if sum(len(text) for _, text in messages(body)) > 3_000 else clerk(body)

    def with_limit(limit):
        schedule = {"batch_size": 20, "replay_tasks": 0}
        sizes = {"train": 20, "val": 0, "test": 4}
        model = {"max_input_tokens": limit}
        return tasks(questions, server, learners=["history"], tasks=sizes, schedule=schedule, model=model)

    with Server(small_window) as server:
        with pytest.raises(RunStopped, match="max_input_tokens"):
            run(with_limit(100_000), tmp_path / "run")
        server.requests.clear()
        assert run(with_limit(900), tmp_path / "run").complete
        assert len(server.requests) == 2 * 4  # The first snapshot plays again, beside the last.
        run(with_limit(900), tmp_path / "calm")
    assert results(tmp_path / "run") == results(tmp_path / "calm")


def test_a_lower_limit_is_refused_if_a_finished_episode_would_have_differed(tmp_path):
    experiment = games(schedule={"explore_episodes": 8})
    run(experiment, tmp_path)
    before = results(tmp_path)
    experiment["model"]["max_input_tokens"] = 1_500
    with pytest.raises(InputError, match="cannot go on with the lower max_input_tokens"):
        run(experiment, tmp_path)
    assert results(tmp_path) == before
