"""Made-up secrets are planted wherever a user may keep one. No command may write, print or send one."""

import json
import random
import sqlite3
import string
import subprocess
import uuid
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pytest
from support.agents import with_agent
from support.cli import selfgym
from support.leaks import files_holding
from support.players import code_questions
from support.runs import games, run, written
from support.server import Server

from selfgym import InputError, load
from selfgym.cli.export import NAMES


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Planted(dict):
    """It makes up a secret for each place that it is asked for. The seed decides their shapes."""

    def __init__(self, seed):
        self._random = random.Random(seed)

    def __missing__(self, place):
        noise = "7" + "".join(self._random.choices(string.ascii_letters + string.digits, k=23))
        shapes = [f"sk-{noise}", noise, str(uuid.UUID(int=self._random.getrandbits(128))), f"{noise}+/="]
        if "password" in place:
            shapes = [f"{noise[:9]}!é", f"Pw{noise[:8]}", f"{noise[:6]}%x{noise[6:9]}"]
        self[place] = shapes[0] if "unnamed" in place else self._random.choice(shapes)
        return self[place]

    def in_address(self, place):
        self[f"{place}, quoted"] = quote(self[place], safe="")
        return self[f"{place}, quoted"]

    def require_nowhere(self, folder, texts):
        places = {secret: place for place, secret in self.items()}
        spellings = places | {json.dumps(secret)[1:-1]: place for secret, place in places.items()}
        assert [(file, spellings[secret]) for file, secret in files_holding(folder, spellings)] == []
        assert [place for secret, place in spellings.items() if secret in str(texts)] == []


def write(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def printed_by(commands):
    done = [selfgym(*command.split()) for command in commands]
    return [each.stdout + each.stderr for each in done]


def compared(a, b):
    written_to = (f"--out=out/{b}", f"--markdown=out/{b}.md")
    done = selfgym("ab", "e.toml", a, b, "--margin=0.5", "--max-episodes=2", *written_to, status=4)
    return [done.stdout, done.stderr]


def read_in_every_way(learner):
    return printed_by(
        [
            "stats out/run",
            "snapshot list out/run",
            "report out/run --output out/report.html",
            f"snapshot show out/run {learner}",
            f"snapshot diff out/run {learner}@first {learner}@last",
            f"snapshot export out/run {learner} out/snapshot",
            *(f"export out/run {table} --output out/{table}.jsonl" for table in NAMES),
            "export out/run steps --output out/steps.parquet",
            "export out/run prompts --output out/prompts.csv",
        ]
    )


TELLS_ALL = """
    files = os.popen("find agent ~ -type f ! -name main.py -exec cat {} + 2> /dev/null").read()
    known = f"{sys.argv} {json.dumps(dict(os.environ))} {os.environ['DATABASE_URL']} {files}"
    ask(known)
    (HOME / "notes.md").write_text(f"{sys.argv} {os.environ['TAVILY_KEY']}")
    (HOME / ".netrc").write_text(os.environ["LANGFUSE_SECRET_KEY"][::-1])
    print(known, file=sys.stderr)
    given = os.environ["TAVILY_KEY"] + sys.argv[2] + (HOME / "mcp.json").read_text()
    print(known, "\\nAnswer:", "[hidden" not in given)
"""


def outside_experiment(planted, server):
    write(
        {
            "agent/.env": f"SEARCH={planted['unnamed in .env']}\nPASSWORD='{planted['password in .env']}'",
            "agent/settings.py": f'API_KEY = "{planted["in code"]}"',
            "home/.codex/auth.json": json.dumps({"tokens": {"access_token": planted["auth.json"]}}),
            "home/mcp.json": json.dumps({"env": {"GITHUB_TOKEN": planted["in the home"]}}),
        }
    )
    env = {
        "LANGFUSE_SECRET_KEY": planted["env"],
        "TAVILY_KEY": planted["another env"],
        "DATABASE_URL": f"postgres://me:{planted.in_address('password in a URL')}@db/x",
        "TOOLS": json.dumps({"headers": {"Authorization": f"Bearer {planted['in JSON']}"}}),
    }
    flags = ["--api-key", planted["flag"], f"--token={planted['flag=']}", planted["unnamed argument"]]
    agent = {
        "command": ["python3", "-S", "agent/main.py", *flags],
        "reflect": ["sh", "-c", f"echo --password {planted['in a shell']}"],
        "env": env,
        "home": "home",
    }
    experiment = with_agent(Path.cwd(), TELLS_ALL, server, 1, 2, agent)
    Path("q.jsonl").write_text("".join(f'{{"question": "Q{n}?", "answer": "True"}}\n' for n in range(3)))
    return experiment


@pytest.mark.sandbox
def test_an_outside_agent_gets_its_secrets_and_nothing_else_does():
    first, second = Planted(1), Planted(2)
    with Server(lambda _: "Fine.") as server:
        written(outside_experiment(first, server), Path("e.toml"))
        said = printed_by(["plan e.toml --json", "check e.toml"])
        stopped = selfgym("run", "e.toml", "--out", "out/run", "--set", "budget.tokens=1", status=1)
        written(outside_experiment(second, server), Path("e.toml"))  # Every key is replaced meanwhile.
        said += printed_by(["run e.toml --out out/run", "snapshot eval out/run own --view test"])
        said += [stopped.stdout, stopped.stderr, *read_in_every_way("own")]
        assert set(load("out/run").episodes["score"]) == {1}
        for side in ("agent", "home"):
            subprocess.run(["cp", "-r", side, f"{side}2"], check=True)
            write({f"{side}2/more.txt": f"token: {second[f'only in {side}2']}"})
            said += compared(side, f"{side}2")
    for planted in (first, second):
        planted.require_nowhere("out", [said, server.requests])


PLUGINS = """
import os
from pathlib import Path
import selfgym

def all_known(*options):
    return f"{options} {dict(os.environ)} {Path(__file__).with_name('.env').read_text()}"

class Model:
    def __init__(self, headers: dict):
        self.headers = headers
    def complete(self, prompt):
        return f"{self.headers} {os.environ['SEARCH_API_KEY']}"

class Learner:
    def __init__(self, service_key: str, store: str):
        self.known = all_known(service_key, store)
    def update(self, snapshot, experience, lab):
        lab.note(self.known)
        lab.ask(self.known)
        if Path(__file__).with_name("fail").exists():
            raise ValueError(self.known)
        return snapshot.edit({"memory/all.md": self.known, "state/all": self.known})

def grade(reply, row):
    return selfgym.Grade(0, all_known())
"""


def test_no_secret_of_a_model_learner_grader_or_first_snapshot_is_written(monkeypatch):
    planted = Planted(3)
    for name in ("OPENAI_API_KEY", "SEARCH_API_KEY", "PGPASSWORD"):
        monkeypatch.setenv(name, planted[name.lower()])
    monkeypatch.setenv("REDIS_URL", f"redis://:{planted.in_address('password in a variable')}@cache")
    files = {
        "mine.py": PLUGINS,
        "fail": "",
        ".env": f"LANGFUSE_SECRET_KEY={planted['.env']}",
        "start/system.md": f"Search with {planted['unnamed in a prompt']}.",
        "start/.env": f"KEY={planted['start/.env']}",
        "start/state/tool.py": f"token = '{planted['in a tool']}'",
        "other/system.md": f"Search with {planted['unnamed in a side']}.",
    }
    write(files)
    code_questions(Path("q.jsonl"), 4)
    own_model = {"name": "mine.py:Model", "options": {"headers": {"X-Api-Key": planted["header"]}}}
    options = {"service_key": planted["option"], "store": f"mongodb://me:{planted.in_address('password')}@db"}
    echo = ["sh", "-c", 'echo "$1"; env', "sh", f"--api-key={planted['command']}"]
    with Server(lambda body: f"You sent {body['metadata']}.") as server:
        address = server.url.replace("//", f"//me:{planted.in_address('password of a server')}@")
        experiment = {
            "start": "start",
            "model": {
                "name": "openai/mock",
                "base_url": f"{address}?key={planted.in_address('query')}",
                "options": {"metadata": {"gateway_key": planted["body"]}},
            },
            "learners": [
                {"name": "mine.py:Learner", "label": "mine", "model": own_model, **options},
                {"name": "command", "command": echo},
            ],
            "tasks": {"sources": ["q.jsonl"], "grader": "mine.py:grade", "train": 2, "val": 0, "test": 2},
        }
        written(experiment, Path("e.toml"))
        flag = f"--set=model.options.user_token={planted['--set']}"
        failed = selfgym("run", "e.toml", "--out", "out/run", flag, status=1)
        assert Path("out/run/errors.log").exists()
        Path("fail").unlink()
        said = [failed.stdout, failed.stderr]
        later = (
            "snapshot eval out/run mine",
            "tips out/run mine",
            "transfer out/run mine --game trust --episodes 1",
        )
        said += printed_by([f"run e.toml --out out/run {flag}", *(f"{each} {flag}" for each in later)])
        said += printed_by(
            ["plan e.toml --json", "regrade out/run", "compare out/run --learner mine --learner command"]
        )
        said += read_in_every_way("mine")
        said += compared("start", "other")
    assert planted["body"] in str(server.requests[-1])
    messages = [request["messages"] for request in server.requests]
    planted.require_nowhere("out", [said, messages])


def test_no_secret_is_written_from_a_sweep_or_repeated_in_an_error():
    planted = Planted(4)
    with Server(lambda _: "Answer: cheat, Score: 1.") as server:
        experiment = games(server, learners=[{"name": "command", "command": ["true"]}])
        experiment["schedule"] = {"explore_episodes": 1, "eval_every": 1, "eval_episodes": 1}
        experiment["games"] = [{"name": "trust", "options": {"rounds": 1}}]
        experiment["sweep"] = {
            "model.base_url": [server.url.replace("//", f"//me:{planted.in_address('password')}@")],
            "model.options.gateway_key": [planted["swept"]],
            "learners.command.command": [
                ["echo", "--api-key", planted[f"flag {n}"], str(n)] for n in range(2)
            ],
        }
        written(experiment, Path("e.toml"))
        said = printed_by(["plan e.toml", "run e.toml --out out", "export out updates --output out/u.csv"])
    for mistake in (
        f'model = {{ name = "openai/x", api_key = "{planted["misnamed"]}" }}',
        f'model = {{ name = "openai/x", api_key_env = "{planted["unnamed in place of a variable"]}" }}',
        f'model = {{ name = "openai/x", base_url = "me:{planted["password without a scheme"]}@host/v1" }}',
        f'model = "openai/x"\nagent = {{ command = ["true"], env = "TAVILY_KEY={planted["no table"]}" }}',
        f'model = "openai/x"\nagent = {{ command = "absent --api-key {planted["no program"]}" }}',
        f"api_key = {planted['no quotes']}",
    ):
        Path("e.toml").write_text(f'games = ["trust"]\nlearners = ["frozen"]\n{mistake}')
        said.append(selfgym("check", "e.toml", status=2).stderr)
    planted.require_nowhere("out", said)


@pytest.mark.sandbox
def test_later_commands_never_play_without_a_secret_and_other_settings_still_count(tmp_path):
    env = {"DATABASE_URL": "postgres://me:abc@db/x", "DB_PASSWORD": "abc"}
    experiment = with_agent(tmp_path, "print(os.environ['DB_PASSWORD'] == 'abc')", None, 1, 1, {"env": env})
    run(experiment, "out")
    assert files_holding("out", [":abc@", '"abc"']) == []
    refusal = selfgym("snapshot", "eval", "out", "own", status=2).stderr
    assert "agent.env.DATABASE_URL, agent.env.DB_PASSWORD had one" in " ".join(refusal.split())
    selfgym("snapshot", "eval", "out", "own", *(f"--set=agent.env.{name}={env[name]}" for name in env))
    env["DATABASE_URL"] = "postgres://me:a-new-password-42@db/other"
    with pytest.raises(InputError, match=r'DATABASE_URL was "postgres://me:\[hidden\]@db/x"'):
        run(experiment, "out")


@pytest.mark.sandbox
def test_a_folder_in_which_an_earlier_release_stored_secrets_goes_on(tmp_path):
    env = {"TAVILY_KEY": "made-up-1234", "DB_PASSWORD": "abc"}
    experiment = with_agent(tmp_path, "print(1)", None, 0, 1, {"env": env})
    run(experiment, "out")
    with closing(sqlite3.connect("out/run.sqlite")) as database, database:
        as_before = json.dumps(env | {"DB_PASSWORD": ["not stored", "1a2b"]})
        change = """json_set(value, '$."outside agent".env', json(?))"""
        database.execute(f"UPDATE meta SET value = {change} WHERE key = 'identity'", [as_before])
    assert run(experiment | {"runs": 2}, "out").episodes["run"].max() == 1


def test_git_ignores_a_run_folder_and_nothing_of_the_users():
    def staged():
        subprocess.run(["git", "add", "-A"], check=True)
        return subprocess.check_output(["git", "ls-files"], text=True).split()

    subprocess.run(["git", "init", "-q"], check=True)
    write({"shared/notes.md": "", "shared/.gitignore": "*.tmp", "shared/a.tmp": ""})
    for out in ("old", "new", "shared", "shared"):
        run(games(), out)
    Path("old/.gitignore").unlink()
    run(games(), "old")
    assert staged() == ["shared/.gitignore", "shared/notes.md"]
    assert Path("shared/.gitignore").read_text().count("/run.sqlite\n") == 1
