"""Retrieval and voting, seen from the server's side. The servers are scripted, and are no models."""

import json
import re
from collections import Counter

import pytest
from support.cli import selfgym
from support.learning import questions
from support.players import LESSON, clerk, code_questions, last_of, system_of, wanderer
from support.runs import games, results, run, stat, tasks, written
from support.server import Raw, Server

from selfgym import InputError, RunStopped, count_tokens

pytestmark = pytest.mark.usefixtures("in_tmp_path")


def lockers(server, learners, train, test, **model):
    """A test question asks in other words for a code that one train question has."""
    rows = [
        {
            "id": f"a{n}",
            "question": f"What opens locker L{n}? {'It is in the hall. ' * 20}",
            "answer": f"K{n}",
        }
        for n in range(train)
    ]
    asked = range(0, train, train // test)
    rows += [{"id": f"b{n}", "question": f"Give the code of L{n}.", "answer": f"K{n}"} for n in asked]
    split = {"train": [f"a{n}" for n in range(train)], "val": [], "test": [f"b{n}" for n in asked]}
    with open("split.json", "w") as file:
        json.dump(split, file)
    return {
        "learners": [{"feedback": "reference"} | learner for learner in learners],
        "model": {"name": "openai/mock", "base_url": server.url, **model},
        "tasks": {"sources": [rows], "split": "split.json"},
        "schedule": {"batch_size": train // 2, "replay_tasks": 0},
    }


def porter(body):
    """It is right only if its prompt holds the earlier episode on this locker."""
    number = re.search(r"L(\d+)", last_of(body))[1]
    knows = re.search(rf"right answer: K{number}\b", system_of(body))
    return f"Answer: K{number}" if knows else "Answer: none"


def test_retrieval_reaches_the_ceiling_on_a_store_100_times_its_room_where_history_cannot():
    learners = [
        {"name": "retrieval", "k": 2},
        {"name": "history"},
        {"name": "history", "label": "h", "retrieve": 2},
    ]
    with Server(porter, keep=False) as server:
        found = run(lockers(server, learners, 800, 20, max_input_tokens=1_000), "out")
    bank = found.snapshot("retrieval")
    stored = [
        json.loads(line)["text"]
        for path in bank
        if path.endswith(".jsonl")
        for line in bank[path].splitlines()
    ]
    assert len(stored) == 800
    assert sum(map(count_tokens, stored)) > 100 * 1_000
    assert [stat(found, learner=label)["last"] for label in ("retrieval", "h")] == [1, 1]
    assert stat(found, learner="history")["last"] < 0.1
    shown = [json.loads(line) for line in selfgym("export", "out", "retrieved").stdout.splitlines()]
    best = [row for row in shown if row["rank"] == 1 and re.search("retrieval.*/test/", row["episode"])]
    assert len(best) == 20
    assert all(re.findall(r"\d+$", row["episode"]) == re.findall(r"\d+$", row["item"]) for row in best)
    assert "memorised" not in selfgym("stats", "out").stdout


@pytest.mark.model
def test_embeddings_find_an_episode_that_shares_no_word_with_the_task():
    pytest.importorskip("sentence_transformers")
    pairs = [("Feed the puppy.", "My dog is hungry!"), ("Repair the automobile.", "Our car broke down!")]
    pairs += [("Phone the physician.", "I need a doctor!")]
    rows = [
        {"id": f"{kind}{n}", "question": text, "answer": f"K{n}"}
        for n, pair in enumerate(pairs)
        for kind, text in zip("ab", pair, strict=True)
    ]
    with open("split.json", "w") as file:
        json.dump({"train": ["a0", "a1", "a2"], "val": [], "test": ["b0", "b1", "b2"]}, file)
    words = {"name": "retrieval", "k": 1, "feedback": "reference"}
    meaning = words | {"label": "meaning", "embedder": "sentence-transformers/all-MiniLM-L6-v2"}
    with Server(
        lambda body: f"Answer: {''.join(re.findall('right answer: (K.)', system_of(body)))}"
    ) as server:
        experiment = tasks("", server, learners=[words, meaning], schedule={"replay_tasks": 0})
        found = run(experiment | {"tasks": {"sources": [rows], "split": "split.json"}}, "out")
    assert [stat(found, learner=label)["last"] for label in ("retrieval", "meaning")] == [
        pytest.approx(1 / 3),
        1,
    ]


def strategist(body):
    if system_of(body):
        return clerk(body)
    items = " ".join(re.findall(r"item \d+", last_of(body)))
    return json.dumps({"success": True, "strategies": [{"title": "Look", "content": items}]})


@pytest.mark.parametrize("feedback", ["reference", "self"])
def test_nothing_of_a_held_out_task_reaches_a_learner_or_another_task(tmp_path, feedback):
    learners = [{"name": name, "feedback": feedback} for name in ("retrieval", "reasoningbank")]
    with Server(strategist) as server:
        schedule = {"val_every": 1, "epochs": 2}
        found = run(
            tasks(code_questions(tmp_path / "q.jsonl"), server, learners=learners, schedule=schedule), "out"
        )
    train = {task.removeprefix("q") for task in found.episodes.filter(view="train")["task"]}
    learned = "\n".join(system_of(body) or last_of(body) for body in server.requests)
    assert set(re.findall(r"item (\d+)", learned)) == train
    for label in ("retrieval", "reasoningbank"):
        snapshot = found.snapshot(label)
        assert set(re.findall(r"item (\d+)", "".join(map(snapshot.read, snapshot)))) == train
    judged = [body for body in server.requests if last_of(body).startswith("Decide whether")]
    assert len(judged) == (16 if feedback == "self" else 0)


def test_the_new_text_learners_play_games_resume_and_are_planned(tmp_path):
    def respond(body):
        return (
            wanderer(body)
            if system_of(body)
            else strategist(body).replace('"content": ""', '"content": "Go."')
        )

    learners = ["retrieval", "reasoningbank", {"name": "vote", "n": 3}, {"name": "history", "retrieve": 1}]
    with Server(respond) as server:
        experiment = games(server, learners=learners)
        calm = run(experiment, "calm")
        with pytest.raises(RunStopped):
            run(experiment | {"budget": {"tokens": 40_000}}, "out")
        run(experiment, "out")
    assert results("out") == results("calm")
    assert len(server.requests) == 2 * calm.calls.height
    assert set(calm.updates["status"]) == {"changed", "unchanged"}
    planned = selfgym("plan", written(experiment, tmp_path / "e.toml")).stdout
    assert all(name in planned for name in ("retrieval", "reasoningbank", "vote"))
    episodes, calls = map(int, re.search(r"vote, evaluation +(\d+) +(\d+)", planned).groups())
    assert calls == 10 * (2 + 3 * (episodes - 2))  # After checkpoint 0, each step is asked three times.


def test_what_was_given_at_the_start_and_a_retrys_reflection_are_never_ranked_away(tmp_path):
    (tmp_path / "start/memory").mkdir(parents=True)
    (tmp_path / "start/memory/rule.md").write_text(LESSON)

    def respond(body):
        if system_of(body):
            return clerk(body) if "0" in last_of(body) else "Answer: none"
        added = [{"op": "add", "text": f"The stock code of item {n} is what is asked."} for n in range(5)]
        return json.dumps({"lesson": "Look.", "operations": added})

    learners = ["retrieval", {"name": "ace", "retrieve": 1, "rounds": 1}]
    with Server(respond) as server:
        file = code_questions(tmp_path / "q.jsonl")
        found = run(tasks(file, server, learners=learners, start="start"), "out")
    played = [system_of(body) for body in server.requests if system_of(body)]
    assert all(LESSON in text and text.count("[b0") <= 1 for text in played)
    assert all("name its id" in text for text in played if "[b0" in text)
    assert (
        sum("tried this very task" in text for text in played)
        == found.episodes.filter(view="rollout").height
        > 4
    )
    assert "An earlier episode" in selfgym("snapshot", "show", "out", "retrieval").stdout
    assert (
        "+Of its items, it is shown the 4"
        in selfgym("snapshot", "diff", "out", "retrieval@0", "retrieval").stdout
    )


def test_a_start_that_got_no_reply_leaves_no_retrieved_items_to_other_tasks(tmp_path):
    (tmp_path / "start/memory").mkdir(parents=True)
    (tmp_path / "start/state").mkdir()
    (tmp_path / "start/state/retrieval.json").write_text('{"k": 1}')
    for n in range(16):
        (tmp_path / f"start/memory/{n}.md").write_text(f"L{n} has the right answer: K{n}")

    rows = [{"id": f"b{n}", "question": f"Give the code of L{n}.", "answer": f"K{n}"} for n in range(16)]
    sizes = {"sources": [rows], "train": 0, "val": 0, "test": 8}

    def experiment(server, seed):
        return tasks("", server, seed=seed, start="start", tasks=sizes, schedule={"epochs": 0})

    with Server(lambda _: Raw(401, {"error": {"message": "Bad key."}})) as server, pytest.raises(RunStopped):
        run(experiment(server, seed=0), "out")
    with Server(porter) as server:
        assert run(experiment(server, seed=1), "out").episodes["score"].to_list() == [1] * 8


def test_vote_takes_the_majority_and_its_replies_are_costed(tmp_path):
    asked = Counter()

    def respond(body):
        """The first reply to a question is wrong, and the later ones agree in different notations."""
        asked[last_of(body)] += 1
        return f"Answer: {('.5', '7', '0.50', '1/2')[asked[last_of(body)] % 4]}"

    with Server(respond) as server:
        file = questions(tmp_path / "q.jsonl", 40, answer=lambda _: "0.5")
        learner = {"name": "vote", "n": 3}
        found = run(
            tasks(file, server, learners=[learner], tasks={"val": 0}, schedule={"replay_tasks": 0}), "out"
        )
    # The two snapshots take turns at going first, so each gets half of the wrong replies.
    assert [stat(found)[key] for key in ("first", "last", "control")] == [0.5, 1, True]
    assert dict(found.episodes.filter(view="test")["checkpoint", "calls"].rows()) == {0: 1, 8: 3}
    assert set(found.episodes.filter(view="train")["calls"]) == {1}


@pytest.mark.parametrize(
    ("learner", "changes", "words"),
    [
        ({"name": "retrieval", "retrieve": 2}, {}, 'Write "k"'),
        ({"name": "frozen", "retrieve": 2}, {}, "no items of text"),
        ({"name": "ace", "retrieve": 0}, {}, "retrieve"),
        ({"name": "vote"}, {"temperature": 0}, "replies that differ"),
        ({"name": "gepa", "feedback": "none"}, {}, 'cannot be "none"'),
    ],
)
def test_what_cannot_work_is_refused_before_any_call(learner, changes, words):
    with Server(wanderer) as server, pytest.raises(InputError, match=words):
        run(games(server, learners=[learner], model=changes), "out")
    assert not server.requests
