"""Run by test_ray.py inside a network namespace that has only loopback: three nodes, one of them removed."""

import json
import os
import socket
import sys
import threading
from pathlib import Path

from selfgym import load
from support.agents import NOTE_KEEPER, with_agent
from support.cli import selfgym
from support.containers import BASE, IN_PODMAN
from support.players import clerk, code_questions, wanderer
from support.runs import games, results, run, started, until, written
from support.server import Server
from support.shops import shop, shop_people
from support.soaking import outcome
from support.terminal import evaluation, make_task


def main(folder):
    assert [name for _, name in socket.if_nameindex()] == ["lo"], "Ray must not be started on a real network"
    from ray.cluster_utils import Cluster

    node = {"num_cpus": 1, "object_store_memory": 80_000_000}
    cluster = Cluster(initialize_head=True, head_node_args=node | {"include_dashboard": False})
    try:
        nodes = [cluster.add_node(**node) for _ in range(2)]
        compare(folder, cluster.address, lambda: cluster.remove_node(nodes[0], allow_graceful=False))
    finally:
        cluster.shutdown()
    print("the same")


def compare(folder, address, remove_node):
    import asyncio

    removed = threading.Event()

    async def respond(body):
        while len(server.requests) > 60 and not removed.is_set():
            await asyncio.sleep(0.02)
        return wanderer(body) if "Guess my number" not in str(body) else "Answer: 7, Score: 0"

    own = f"{Path(__file__).parents[2]}/examples/custom_game.py:Guess"
    with Server(respond) as server:
        file = written(
            games(server, games=["trust", "snake", own], learners=["history", "summary"], runs=2),
            folder / "x.toml",
        )
        with started("run", file, "--out", folder / "ray", "--ray", address, "--no-report") as process:
            until(lambda: len(server.requests) > 60, process)
            remove_node()
            removed.set()
            errors = process.communicate()[1]
            assert process.returncode == 0, errors
        paid = len(server.requests)
        assert run(file, folder / "here").calls.height == paid
    assert results(folder / "ray") == results(folder / "here")

    compare_features(folder, address)

    file = written(evaluation("builtin", {"name": "scripted/reference"}, 6, ood={}), folder / "y.toml")
    selfgym("run", file, "--out", folder / "ray-tasks", "--ray", address, "--no-report")
    assert run(file, folder / "here-tasks").episodes["score"].to_list() == [1] * 6
    assert results(folder / "ray-tasks") == results(folder / "here-tasks")

    if "CONTAINERS_CONF" in os.environ:
        task = make_task(folder / "task", base=BASE, dockerfile=f"WORKDIR /app\nENV PLACE={folder.name}")
        experiment = evaluation(task, {"name": "scripted/reference"}, network="off", **IN_PODMAN)
        flags = ["--out", folder / "ray-container", "--ray", address, "--no-report"]
        # Only the nodes have an engine on their PATH.
        selfgym("run", written(experiment, folder / "c.toml"), *flags, env={"PATH": ""})
        assert load(folder / "ray-container").episodes["score"].to_list() == [1]

    if (folder / "model").is_dir():
        learner = {"name": "sft", "feedback": "none", "max_steps": 2}
        short = [{"name": "trust", "options": {"rounds": 2}}]
        model, schedule = (
            {"name": f"local/{folder / 'model'}", "max_output_tokens": 70},
            {"explore_episodes": 2, "eval_episodes": 1},
        )
        file = written(
            games(games=short, learners=[learner], model=model, schedule=schedule), folder / "z.toml"
        )
        flags = ["--out", folder / "ray-local", "--ray", address, "--no-report"]
        imports = selfgym("run", file, *flags, env={"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        assert "selfgym.engine.executors.ray" in imports
        assert "transformers" not in imports, "Only the nodes may load the model."
        found = load(folder / "ray-local")
        assert found.updates["status"].to_list() == ["changed"] * 2
        assert set(found.steps["outcome"]) == {"legal"}


def compare_features(folder, address):
    """A sweep over a world that plays until it has verdicts, graders, a conversation and an outside agent."""
    os.chdir(folder)
    world = {"name": "suppliers", "options": {"size": "tiny"}}
    sweep = games(games=[world], learners=["ideal"], decide={"worth": 0.5})
    sweep["model"] = [{"name": "scripted/reader"}, {"name": "scripted/random"}]
    found = played_both_ways(sweep, "sweep", address)
    assert [row["verdict"] for row in found["stats"]] == ["improved", "no gain"]

    Path("checks.py").write_text("def grade(reply, row):\n    return int(row['id'][1:]) % 2\n")
    code_questions(Path("q.jsonl"), 4)
    coding = {"id": "c", "question": "Write f.", "tests": "assert f() == 1"}
    Path("code.jsonl").write_text(json.dumps(coding))
    sources = [{"path": "q.jsonl", "grader": "checks.py:grade"}, {"path": "code.jsonl", "grader": "code"}]
    with Server(lambda _: "```python\ndef f():\n    return 1\n```") as server:
        graded = evaluation("q.jsonl", {"name": "openai/mock", "base_url": server.url}, 5, sources=sources)
        found = played_both_ways(graded, "graders", address)
    assert sorted(row["score"] for row in found["episodes"]) == [0, 0, 1, 1, 1]

    with Server(shop_people) as server:
        found = played_both_ways(shop(server, ["retrieval"], train=2), "shop", address)
        assert any(
            "Step 1" in body["messages"][0]["content"]
            for body in server.requests[: len(server.requests) // 2]
        )
    assert {row["tool_calls"] for row in found["episodes"]} == {2}

    with Server(clerk) as server:
        found = played_both_ways(with_agent(folder, NOTE_KEEPER, server), "agent", address)
    assert found["stats"][0]["gain"] == 1


def played_both_ways(experiment, name, address):
    file = written(experiment, Path(f"{name}.toml"))
    selfgym("run", file, "--out", f"ray-{name}", "--ray", address, "--no-report")
    run(file, f"here-{name}")
    found = outcome(f"ray-{name}")
    assert found == outcome(f"here-{name}"), name
    return found


if __name__ == "__main__":
    main(Path(sys.argv[1]))
