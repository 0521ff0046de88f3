"""Options, images, splits and Dockerfiles in the forms that data sets really have."""

import json

import pytest
from support.players import code_questions
from support.runs import run, tasks
from support.terminal import attempt, evaluation

from selfgym import InputError

REFERENCE = {"name": "scripted/reference"}


@pytest.mark.parametrize(
    ("row", "source"),
    [
        ({"choices": ["red", "blue"], "answer": "blue"}, {}),
        ({"choices": ["red", "blue"], "answer": 1}, {"first_choice": 0}),
        ({"choices": ["red", "blue"], "answer": 2}, {"first_choice": 1}),
        ({"choices": {"text": ["red", "blue"], "label": ["1", "2"]}, "answer": "2"}, {}),
        ({"choices": [{"label": "A", "text": "red"}, {"label": "B", "text": "blue"}], "answer": "B"}, {}),
        ({"choices": {"A": "red", "B": "blue"}, "answer": "(b)"}, {}),
        ({"options": "A) red B) blue", "answer": "B"}, {}),
        ({"Option 1": "red", "Option 2": "blue", "answer": "Blue."}, {}),
    ],
)
def test_options_in_each_usual_form(tmp_path, row, source):
    (file := tmp_path / "q.json").write_text(json.dumps([{"question": "Which?", **row}]))
    experiment = evaluation(file, REFERENCE)
    experiment["tasks"]["sources"] = [{"path": str(file), **source}]
    steps = run(experiment, tmp_path / "run").steps
    assert steps.select("observation", "action", "reward").rows() == [("Which?\n\nA. red\nB. blue", "B", 1)]


def test_an_answer_by_position_is_not_guessed(tmp_path):
    (file := tmp_path / "q.json").write_text('[{"question": "Which?", "choices": ["x", "y"], "answer": 1}]')
    with pytest.raises(InputError, match="first_choice"):
        run(evaluation(file, REFERENCE), tmp_path / "run")


@pytest.mark.parametrize(("content", "words"), [(b"text", "not a PNG"), (None, "There is no file")])
def test_an_image_beside_the_file_is_checked_before_any_call(tmp_path, content, words):
    (file := tmp_path / "q.csv").write_text("question,answer,image\nWhat?,dot,pictures\\a.png\n")
    (picture := tmp_path / "pictures" / "a.png").parent.mkdir()
    if content:
        picture.write_bytes(content)
    with pytest.raises(InputError, match=f"line 2: .*{words}"):
        run(evaluation(file, REFERENCE, images="send"), tmp_path / "run")
    picture.write_bytes(b"\x89PNG")
    assert run(evaluation(file, REFERENCE, images="send"), tmp_path / "run").complete


def test_a_filter_takes_ood_from_a_split_files_test_and_never_from_its_train(tmp_path):
    experiment = tasks(code_questions(tmp_path / "q.jsonl", 13))
    experiment["tasks"] = {"sources": [str(tmp_path / "q.jsonl")], "split": str(tmp_path / "split.json")}
    experiment["tasks"]["ood"] = {"shelf": "far"}
    (tmp_path / "split.json").write_text('{"train": ["q1", "q0"], "test": ["q2", "q6"]}')
    with pytest.raises(InputError, match='matches "q0"'):
        run(experiment, tmp_path / "run")
    (tmp_path / "split.json").write_text('{"train": ["q1"], "test": ["q2", "q6"]}')
    episodes = run(experiment, tmp_path / "run").episodes
    played = {view: set(episodes.filter(view=view)["task"]) for view in ("train", "test", "ood")}
    assert played == {"train": {"q1"}, "test": {"q2"}, "ood": {"q0", "q6", "q12"}}


@pytest.mark.sandbox
def test_ignored_files_here_documents_an_entrypoint_and_a_health_check(tmp_path):
    (context := tmp_path / "task/environment").mkdir(parents=True)
    for name, text in {".dockerignore": "**/*.log\n!keep.log\n", "a.log": "", "keep.log": ""}.items():
        (context / name).write_text(text)
    dockerfile = """WORKDIR /app
ARG WHO=you
COPY *.log ./
COPY <<END hello.txt
hello ${WHO:-nobody}
END
RUN <<END
#!/usr/bin/python3
open("sum.txt", "w").write(str(1 + 2))
END
ENTRYPOINT ["sh", "-c", "sleep 0.3; touch /tmp/up"]"""
    config = '[environment.healthcheck]\ncommand = "test -f /tmp/up"\ninterval_sec = 0.1\nretries = 300\n'
    commands = ["ls . /tmp/up; cat *.txt"]
    _, seen = attempt(tmp_path, commands, {"machine": "sandbox"}, dockerfile=dockerfile, config=config)
    assert seen == ["/tmp/up\n\n.:\nhello.txt\nkeep.log\nsum.txt\nhello you\n3"]


@pytest.mark.sandbox
@pytest.mark.parametrize(("key", "score"), [("reward", None), ("style", 0.25)])
def test_one_of_several_rewards_must_be_named(tmp_path, key, score):
    test = """echo '{"right": 1, "style": 0.25}' > /logs/verifier/reward.json"""
    episode, _ = attempt(tmp_path, [], tasks={"reward": key}, test=test)
    assert episode["score"] == score
    assert ("one of: right, style" in episode["note"]) == (score is None)
