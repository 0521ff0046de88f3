"""Bad input gets one clear message and exit status 2, before any call and with nothing left behind."""

import socket

import pytest
from support.cli import selfgym
from support.players import code_questions, wanderer
from support.runs import games, results, run, tasks, written
from support.server import Raw, Server

from selfgym import InputError
from selfgym.store.folder import RunFolder


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"shedule": {}}, 'unknown key "shedule". Did you mean "schedule"'),
        ({"schedule": {"eval_evry": 3}}, 'Did you mean "eval_every"'),
        ({"games": ["tetriss"]}, 'Did you mean "tetris"'),
        ({"games": [{"name": "snake", "options": {"sise": 9}}]}, 'Did you mean "size"'),
        ({"games": ["trust", "trust"]}, 'two games are called "trust"'),
        ({"learners": ["sumary"]}, 'Did you mean "summary"'),
        ({"learners": [{"name": "history", "feedbak": "self"}]}, 'Did you mean "feedback"'),
        ({"learners": [{"name": "history", "max_tokens": -1}]}, "max_tokens = -1"),
        ({"learners": ["sft"]}, "cannot be trained"),
        ({"learners": ["absent.py:Mine"]}, "there is no file"),
        ({"learners": [{"name": "placebo", "donor": "snak"}]}, 'Did you mean "snake"'),
        ({"learners": [{"name": "command", "command": "no-such-program"}]}, "no program"),
        ({"model": {"name": "gpt-4.1"}}, '"openai/gpt-4.1"'),
        ({"model": {"max_input_tokens": 200}}, "Raise max_input_tokens"),
        ({"schedule": {"epochs": 2}}, "no effect on games"),
        ({"schedule": {"batch_size": 3}}, "multiple of"),
        ({"runs": 0}, "runs = 0"),
        ({"schedule": {"runs": 3}}, "Move it above the first [table]"),
        ({"model": {"price": 2}}, "{ input = …, output = … }"),
        ({"learners": ["mine.py"]}, '"mine.py:ClassName"'),
        ({"runs": 10_000, "schedule": {"explore_episodes": 1_000_000}}, "more than 20,000,000 episodes"),
        ({"preset": "s3gim"}, 'Did you mean "s3gym"'),
        ({"start": "nowhere"}, "there is no folder"),
        ({"start": "."}, "holds nothing"),
    ],
)
def test_a_mistake_in_the_experiment(tmp_path, change, message):
    with Server(wanderer) as server:
        file = written(games(server, **change), tmp_path / "mine.toml")
        with pytest.raises(InputError) as caught:
            run(file, tmp_path / "run")
    assert message in str(caught.value)
    assert "mine.toml" in str(caught.value)
    assert not server.requests
    assert not (tmp_path / "run").exists()


def test_a_missing_key_a_bad_key_and_an_unreachable_server(tmp_path):
    flags = [
        "run",
        "--game",
        "trust",
        "--learner",
        "frozen",
        "--model",
        "openai/x",
        "--out",
        tmp_path / "run",
    ]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = ["--base-url", f"http://127.0.0.1:{closed.getsockname()[1]}/v1"]
        assert "cannot be reached" in selfgym(*flags, *address, status=2).stderr
        assert "MY_KEY" in selfgym(*flags, *address, "--set", "model.api_key_env=MY_KEY", status=2).stderr
    with Server(wanderer, routes={"/v1/models": lambda _: Raw(401, "no")}) as server:
        assert "OPENAI_API_KEY" in selfgym(*flags, "--base-url", server.url, status=2).stderr
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("address", ["local", "auto", "127.0.0.1"])
def test_ray_is_never_asked_to_start_a_cluster(tmp_path, address):
    file = written(games(), tmp_path / "x.toml")
    assert "HOST:PORT" in selfgym("run", file, "--out", tmp_path / "run", "--ray", address, status=2).stderr


def test_someone_elses_report_is_not_overwritten(tmp_path):
    (tmp_path / "report.html").write_text("mine")
    with pytest.raises(InputError, match="would be lost"):
        run(games(), tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_an_experiment_file_as_windows_saves_it(tmp_path, encoding):
    folder = tmp_path / "Mes expériences"
    folder.mkdir()
    code_questions(folder / "questions d'été.jsonl")
    clean = written(tasks("questions d'été.jsonl"), folder / "clean.toml")
    (folder / "saved.toml").write_bytes(clean.read_text().replace("\n", "\r\n").encode(encoding))
    assert results(run(folder / "saved.toml", folder / "a").folder) == results(
        run(clean, folder / "b").folder
    )


def test_a_key_appears_nowhere_even_when_the_server_repeats_it(tmp_path):
    key, password = "sk-proj-4f9a1c77e2b35d08", "hunter2-9000-secret"

    def respond(body):
        if len(server.requests) > 7:
            return Raw(400, {"error": {"message": f"Bad request with {key}"}})
        return f"You sent {key}.\n{wanderer(body)}"

    with Server(respond) as server:
        file = written(
            games(model={"name": "openai/x", "base_url": f"{server.url}?token={password}"}),
            tmp_path / "x.toml",
        )
        done = selfgym("run", file, "--out", tmp_path / "run", status=1, env={"OPENAI_API_KEY": key})
    assert server.requests[0].headers["Authorization"] == f"Bearer {key}"
    exported = [
        selfgym("export", tmp_path / "run", table).stdout for table in ("calls", "episodes", "prompts")
    ]
    texts = [
        done.stdout,
        done.stderr,
        *exported,
        *(p.read_text("latin-1") for p in (tmp_path / "run").iterdir()),
    ]
    assert "[hidden]" in done.stderr
    assert not [text for text in texts if key in text or password in text]


def test_a_scripted_player_can_stand_in_for_the_files_model(tmp_path):
    file = written(
        games(model={"name": "openai/x", "base_url": "http://127.0.0.1:1/v1", "top_p": 0.5}),
        tmp_path / "x.toml",
    )
    assert (
        "scripted player"
        in selfgym("run", file, "--model", "scripted/random", "--out", tmp_path / "run", "--no-report").stdout
    )


def test_a_folder_of_a_run_that_was_killed_at_once_can_be_read_and_resumed(tmp_path):
    with RunFolder(tmp_path):
        pass
    assert "Nothing has been evaluated" in selfgym("stats", tmp_path).stdout
    assert "no results yet" in selfgym("tips", tmp_path, "history", status=2).stderr
    selfgym("report", tmp_path)
    assert run(games(), tmp_path).complete
