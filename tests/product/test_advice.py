"""What the command tells a user who has made a usual mistake, or asks a usual question."""

import asyncio
import json
import re
import threading

import pytest
from support.agents import with_agent
from support.cli import selfgym
from support.players import LESSON, clerk, code_questions, system_of, wanderer
from support.runs import games, piped, run, stat, tasks, written
from support.server import Raw, Server
from support.terminal import evaluation, make_task

from selfgym import InputError, RunStopped, check_learner
from selfgym.analysis.load.run_folder import read_run
from selfgym.analysis.metrics.self_scores import judgment

ENDS = {"schedule": {"batch_size": 8, "replay_tasks": 0}}


def told(*arguments, **options):
    done = selfgym(*arguments, **options)
    return " ".join((done.stdout + done.stderr).split())


def test_an_evaluation_alone_shows_its_score(tmp_path):
    with Server(lambda body: clerk(body, lucky="item 1" in str(body))) as server:
        model = {"name": "openai/x", "base_url": server.url}
        found = run(evaluation(code_questions(tmp_path / "q.jsonl", 22), model, 22), tmp_path / "run")
    row = stat(found)
    assert (row["first"], row["tasks"], row["gain"]) == (0.5, 22, None)
    assert (row["first_low"], row["first_high"]) == pytest.approx(
        (0.2822, 0.7178), abs=1e-4
    )  # Clopper-Pearson
    assert "It scored 0.500 (95% interval 0.282 to 0.718), over 22 tasks" in told("stats", found.folder)


def test_a_mistyped_model_does_not_block_the_folder(tmp_path):
    def respond(body):
        return (
            wanderer(body) if body["model"] == "mock" else Raw(404, {"error": {"message": "No such model"}})
        )

    with Server(respond) as server:
        with pytest.raises(RunStopped, match="Once that is dealt with"):
            run(games(server, model={"name": "openai/mokc"}), tmp_path)
        assert run(games(server), tmp_path).complete
        with pytest.raises(InputError, match="different experiment"):
            run(games(server, model={"name": "openai/mokc"}), tmp_path)


def test_a_spent_budget_is_foreseen_and_the_count_of_episodes_holds(tmp_path):
    with Server(wanderer) as server:
        experiment = games(server, runs=3, budget={"tokens": 40_000}, model={"concurrency": 1})
        file = written(experiment, tmp_path / "x.toml")
        assert re.search(r"budget.tokens covers about [\d.]+% of this", told("plan", file))
        for _ in range(2):
            with pytest.raises(RunStopped) as stop:
                run(file, tmp_path / "run")
            rows = map(json.loads, selfgym("export", tmp_path / "run", "episodes").stdout.splitlines())
            assert f"\n{sum(row['status'] == 'ok' for row in rows)} of 30 episodes are done" in str(
                stop.value
            )


def test_an_outage_is_shown_while_it_lasts(tmp_path):
    outage = [True]
    with Server(
        lambda body: Raw(503, "Gone fishing", {"Retry-After": "0.5"}) if outage else wanderer(body)
    ) as server:
        file = written(games(server, model={"retries": 1_000}), tmp_path / "x.toml")
        with piped("run", file, "--out", tmp_path / "run", "--no-report") as process:
            shown = next(line for line in process.stderr if "Retrying" in line)
            outage.clear()
            process.communicate()
    assert "503: Gone fishing" in shown
    assert process.returncode == 0


def test_a_model_that_reports_no_usage_is_not_said_to_have_used_none(tmp_path):
    line_was_shown = threading.Event()

    async def respond(body):
        while len(server.requests) > 3 and not line_was_shown.is_set():
            await asyncio.sleep(0.01)
        return Raw(200, {"choices": [{"message": {"content": wanderer(body)}, "finish_reason": "stop"}]})

    with Server(respond) as server:
        experiment = games(server, model={"stream": False}, schedule={"explore_episodes": 2})
        file = written(experiment, tmp_path / "x.toml")
        with piped("run", file, "--out", tmp_path / "run", "--no-report") as process:
            progress = next(line for line in process.stderr if " episodes" in line)
            line_was_shown.set()
            summary, _ = process.communicate()
    assert "tokens" not in progress
    assert process.returncode == 0
    assert re.search(r"history +– +no calls +– ", summary)


def test_a_repeated_flag_keeps_its_last_value_with_a_warning(tmp_path):
    done = selfgym(
        *("plan", "--game", "trust", "--game", "snake", "--learner", "frozen"),
        *("--model", "scripted/reference", "--model=scripted/random", "--runs", 2, "--set", "runs=3"),
    )
    assert "3 runs of frozen on trust, snake, with scripted/random" in done.stdout
    assert done.stderr.splitlines() == [
        "Warning: --model was given 2 times. Only the last one counts.",
        "Warning: runs was given 2 times. Where they differ, the last --set counts.",
    ]
    in_a_group = selfgym("import", "seagym", "none.json", "-o", "a", "--output", "b", cwd=tmp_path, status=2)
    assert "--output was given 2 times" in in_a_group.stderr


def test_unusable_replies_and_failed_updates_come_with_their_cause(tmp_path):
    with Server(lambda body: "I would rather not.") as server:
        found = run(games(server, learners=["summary"]), tmp_path)
    printed = told("stats", tmp_path)
    assert (
        "4 of 4 updates of summary failed, and changed nothing. Most often: The reply has no tips" in printed
    )
    assert 'One that was unreadable ends: "I would rather not."' in printed
    assert stat(found)["detectable_gain"] is None


def test_a_loss_that_comes_from_the_form_of_the_replies_is_said_to(tmp_path):
    def respond(body):
        return "I would rather not." if "Past episodes" in system_of(body) else clerk(body, lucky=True)

    with Server(respond) as server:
        run(
            tasks(code_questions(tmp_path / "q.jsonl"), server, learners=["history"]) | ENDS, tmp_path / "out"
        )
    assert "no legal action went from 0% to 100% for history on q" in told("stats", tmp_path / "out")


@pytest.mark.sandbox
@pytest.mark.usefixtures("in_tmp_path")
def test_an_agent_whose_memory_is_not_in_its_home_is_told_so_at_once_and_how_to_go_on(tmp_path, caplog):
    code = "open('notes.txt', 'a').write(task); print(ask(task))"
    with Server(clerk) as server:
        found = run(with_agent(tmp_path, code, server, 1, 2, decide={"worth": 0.1}), tmp_path / "out")
    assert "first batch has left its home as it was" in caplog.text
    [own] = found.stats.filter(learner="own", view="test").to_dicts()
    assert not own["uses_verifier"]
    assert "selfgym ab FILE DIR:own@first DIR:own@last --worth 0.1" in own["advice"]


@pytest.mark.sandbox
def test_an_ungraded_task_is_named_and_not_called_unplayed(tmp_path):
    make_task(tmp_path / "tasks" / "sound")
    make_task(tmp_path / "tasks" / "mute", test="true")
    run(evaluation(tmp_path / "tasks", {"name": "scripted/reference"}, 2), tmp_path / "run")
    printed = told("stats", tmp_path / "run")
    assert (
        "could not be graded, which is final. None counts as 0. On mute: The tests wrote no reward" in printed
    )
    assert "not yet played" not in printed


@pytest.mark.parametrize(
    ("method", "status", "words"),
    [
        ('def update(s, old, new, lab): return old.edit({"lesson.md": "Go"})', 1, "never reads lesson.md"),
        (
            'async def update(s, old, new, lab): return old.edit({"system.md": f"{lab.ask(HINT)}"})',
            1,
            "await",
        ),
        ("def update(s, old, new, lab): return new.episodes", 1, "(mine.py, line 3; see errors.log)"),
        (
            "def update(s, old, new, lab): old.remember('system.md', HINT, []); return old",
            0,
            "any gain is noise",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore:coroutine")
def test_a_learners_usual_mistakes(tmp_path, monkeypatch, method, status, words):
    (tmp_path / "neighbour.py").write_text("HINT = 'Go'")
    (tmp_path / "mine.py").write_text(source := f"from neighbour import HINT\nclass Mine:\n    {method}\n")
    file = written(games(learners=["mine.py:Mine"]), tmp_path / "x.toml")
    assert words in told("run", file, "--out", tmp_path / "run", "--no-report", status=status)
    monkeypatch.syspath_prepend(tmp_path)
    exec(source, names := {})
    with pytest.raises(InputError, match="has mistakes"):
        check_learner(names["Mine"])


def test_from_an_improved_verdict_to_a_judged_snapshot_without_the_learners_code(tmp_path):
    source = f"class Mine:\n    def update(s, old, new, lab): return old.edit({{'system.md': {LESSON!r}}})\n"
    (tmp_path / "mine.py").write_text(source)
    with Server(clerk) as server:
        file = written(
            tasks(code_questions(tmp_path / "q.jsonl"), server, learners=["mine.py:Mine"]),
            tmp_path / "x.toml",
        )
        assert "selfgym snapshot list run Mine" in told(
            "run", file, "--out", "run", "--no-report", cwd=tmp_path
        )
        (tmp_path / "mine.py").unlink()
        assert re.search(r"Mine/q/0@0 .* 0 Mine.*@8 .* 1.00$", told("snapshot", "list", "run", cwd=tmp_path))
        assert "improved" in told("snapshot", "eval", "run", "Mine", cwd=tmp_path)


def test_an_edited_question_file_is_refused_in_words(tmp_path):
    file = code_questions(tmp_path / "q.jsonl", 32)
    run(tasks(file), tmp_path / "run")
    file.write_text(file.read_text().replace('"ZX3"', '"ZX4"'))
    with pytest.raises(InputError, match='1 task changed, or in another split, such as "q3"'):
        run(tasks(file), tmp_path / "run")


def test_changes_of_one_size_do_not_bound_the_interval_of_unbounded_scores(tmp_path):
    rows = "".join(
        f"{x},{task},{score}\n"
        for x, scores in ((0, (5, 9, 20)), (1, (5, 10, 21)))
        for task, score in enumerate(scores)
    )
    (tmp_path / "scores.csv").write_text(f"checkpoint,task,score\n{rows}")
    [row] = json.loads(selfgym("stats", tmp_path / "scores.csv", "--json").stdout)
    assert (row["gain_low"], row["gain_high"]) == pytest.approx((-0.768, 2.101), abs=1e-3)  # the t interval


class Forgetful:
    def __init__(self):
        self.seen, self.cache = [], {}

    def update(self, snapshot, experience, lab):
        self.seen.append(experience.update)
        self.cache[experience.update] = True
        return snapshot.edit({"system.md": str(self.seen)})


def test_state_that_a_resume_would_lose_is_named_once(tmp_path, caplog):
    run(games(learners=[f"{__file__}:Forgetful", "history", "placebo"], runs=2), tmp_path)
    assert caplog.messages == [
        'The learner "Forgetful" changes self.seen, which a resumed run would lose. '
        "Keep it in the snapshot, under state/."
    ]


def test_a_game_that_was_lost_every_time_gets_no_interval_meant_for_pass_and_fail(tmp_path):
    with Server(lambda body: "I would rather not.") as server:
        experiment = games(server, games=["snake"], schedule={"explore_episodes": 0, "eval_episodes": 3})
        row = stat(run(experiment, tmp_path))
    assert (row["first"], row["first_low"], row["first_high"]) == (0, None, None)


def test_an_evaluation_of_many_learners_is_a_table_of_scores(tmp_path):
    learners = [{"name": "frozen", "label": f"copy{number}"} for number in range(7)]
    experiment = evaluation(code_questions(tmp_path / "q.jsonl", 22), {"name": "scripted/reference"}, 22)
    printed = told("stats", run(experiment | {"learners": learners}, tmp_path / "run").folder)
    assert "copy6 on q, test 1.00 0.846 to 1.00" in printed
    assert "inconclusive" not in printed


def test_an_agent_that_always_claims_success_has_no_scaled_error(tmp_path):
    with Server(lambda body: re.sub(r"Score:.*", "Score: 1.", clerk(body, "item 1" in str(body)))) as server:
        found = run(tasks(code_questions(tmp_path / "q.jsonl", 32), server), tmp_path / "run")
    [row] = judgment(read_run(found.folder)).to_dicts()
    assert 0 < row["agreement"] < 1
    assert (row["nmae"], row["mae"]) == (None, pytest.approx(1 - row["agreement"]))
    assert "Self-judging" in told("stats", found.folder, "--tables", "text")


def test_a_placebo_that_helps_is_pointed_out(tmp_path):
    def respond(body):
        if "You get one question" not in system_of(body):
            return wanderer(body)
        return clerk(body, "earlier experience" in system_of(body))

    with Server(respond) as server:
        experiment = tasks(code_questions(tmp_path / "q.jsonl"), server, learners=["placebo"])
        found = run(experiment, tmp_path / "run")
    assert "placebo improved on q with text about something else" in told("stats", found.folder)
