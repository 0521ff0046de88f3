"""The runs that are soaked. Each is a function that writes its files into the current folder.

It returns the command's words. The players behind the server are scripted, and give the same reply to the
same prompt.
"""

import json
import re
import zlib
from pathlib import Path

from support.agents import NOTE_KEEPER, with_agent
from support.containers import BASE, IN_PODMAN
from support.gating import commit, evals, follower, is_judge, write
from support.gating import skill as skill_text
from support.learning import Student, lesson, questions, skill, writer
from support.players import clerk, code_questions, last_of, order_from_anyone, page_of, system_of, wanderer
from support.runs import games, tasks, written
from support.searching import is_proposing
from support.shops import shop, shop_people
from support.stored import respond as play_and_learn
from support.stored import typist
from support.terminal import make_task
from support.tool_use import calling, prompt_of

PATIENT = {"concurrency": 4, "retries": 30}


def _run(experiment):
    models = experiment["model"] if isinstance(experiment["model"], list) else [experiment["model"]]
    for model in [*models, experiment.get("user", {})]:
        model.update(PATIENT)
    return ["run", written(experiment, Path("experiment.toml"))]


def _model(server):
    return {"name": "openai/mock", "base_url": server.url, "price": {"input": 1, "output": 4}} | PATIENT


def _games(server):
    return _run(games(server, games=["trust", "snake"], learners=["history", "summary", "retrieval"]))


def _worlds(server):
    world = {"name": "suppliers", "options": {"size": "tiny", "change_at": 2}}
    return _run(games(server, games=[world], learners=["ideal", "summary"]))


def _gated_learners(server):
    learners = [{"name": "tfgrpo", "group_size": 2, "gate": 1}, {"name": "summary", "gate": 1}]
    source = code_questions(Path("q.jsonl")).absolute()
    return _run(tasks(source, server, learners=learners, schedule={"val_every": 1}))


def _sweep(server):
    experiment = games(server, sweep={"schedule.batch_size": [1, 2]})
    models = [experiment["model"] | {"name": f"openai/{name}"} for name in ("small", "large")]
    return _run(experiment | {"model": models})


def _decide(server):
    learners = [writer("good", skill(0.9)), writer("idle", "Keep going.")]
    return _run(lesson(Path.cwd(), server, learners, test=150, decide={"worth": 0.2}))


def _ab(server):
    Path("a.md").write_text(skill(0.4))
    Path("b.md").write_text(skill(0.8))
    experiment = {"model": _model(server), "tasks": {"sources": [str(questions(Path("q.jsonl"), 200))]}}
    return ["ab", written(experiment, Path("experiment.toml")), "a.md", "b.md", "--worth", 0.2]


def _outside_agent(server):
    experiment = with_agent(Path.cwd(), NOTE_KEEPER, server, train=4, test=4)
    experiment["schedule"]["batch_size"] = 2
    return _run(experiment)


def _containers(server, train=4, test=4):
    for number in range(train + test):
        make_task(Path(f"tasks/t{number}"), base=BASE)
    sizes = {"sources": ["tasks"], "train": train, "val": 0, "test": test, "concurrency": 2} | IN_PODMAN
    schedule = {"batch_size": 2, "epochs": 1, "replay_tasks": 0}
    return _run({"model": _model(server), "learners": ["summary"], "tasks": sizes, "schedule": schedule})


def _conversations(server):
    experiment = shop(server, ["summary", "history"], train=6, test=8)
    experiment["schedule"]["batch_size"] = 3
    return _run(experiment)


def _in_world(body):
    if system_of(body):
        return order_from_anyone(body)
    return page_of(body, f"Supplier {_luck(last_of(body)) % 9} is good.")


def _in_shop(body):
    if system_of(body):
        return shop_people(body)
    return page_of(body, f"The remedy for a lamp is {('repair', 'replace')[_luck(last_of(body)) % 2]}.")


def _cases(name, count, *words):
    """Every third case comes with a file."""
    found = evals(name, *words, cases=count)
    for case in found["evals"][::3]:
        case["files"] = [{"path": "order.txt", "content": f"Order {case['id']}"}]
    return {f"{name}/evals/evals.json": found}


def _gate(server):
    """One skill is reworded, one is broken, and one is new."""
    files = {f"{name}/SKILL.md": skill_text(name, "apple", "mango") for name in ("fruit", "juice")}
    commit(
        write(Path.cwd(), files | _cases("fruit", 3, "apple", "mango") | _cases("juice", 3, "apple", "mango"))
    )
    changes = {
        "fruit/SKILL.md": skill_text("fruit", "mango", "apple"),
        "juice/SKILL.md": skill_text("juice", "apple"),
        "cars/SKILL.md": skill_text("cars", "wheel", "door"),
    }
    write(Path.cwd(), changes | _cases("cars", 4, "wheel", "door"))
    return ["gate", "--config", written({"model": _model(server)}, Path("gate.toml")), "--worth", 0.3]


def _improve(server):
    files = {"fruit/SKILL.md": skill_text("fruit", "apple")} | _cases("fruit", 8, "apple", "mango", "lime")
    commit(write(Path.cwd(), files))
    file = written({"model": _model(server)}, Path("improve.toml"))
    return ["improve", "fruit", "--config", file, "--worth", 0.25, "--candidates", 5]


def forgetful_follower(body):
    """It reads a case's file, forgets one saying in eight, and proposes useless and useful lines in turn."""
    if is_proposing(body):
        lines = ["Be kind.", "Say: mango", "Be quick.", "Say: lime"]
        untried = [line for line in lines if line not in last_of(body).partition("# E")[0]]
        return json.dumps({"edits": [{"op": "append", "text": line} for line in untried[:1]]})
    messages = prompt_of(body).messages
    if is_judge(body) or messages[-1].role == "user":
        return follower(body)
    if len(messages) == 4 and "Question 1 " in messages[1].content:
        return calling(body, "", ("bash", {"command": "cat order.txt | tee seen.txt"}))
    said = "\n".join(each.content for each in messages)
    sayings = re.findall(r"Say: (.*)", said)
    return calling(body, " ".join(each for each in sayings if _luck(each + said) % 8) or "No idea.")


def _luck(text):
    return zlib.crc32(text.encode()) >> 8


RUNS = {
    "games": (_games, wanderer),
    "worlds": (_worlds, _in_world),
    "gated learners": (_gated_learners, play_and_learn),
    "sweep": (_sweep, wanderer),
    "decide": (_decide, Student()),
    "ab": (_ab, Student()),
    "outside agent": (_outside_agent, clerk),
    "containers": (_containers, typist),
    "conversations": (_conversations, _in_shop),
    "gate": (_gate, forgetful_follower),
    "improve": (_improve, forgetful_follower),
}
