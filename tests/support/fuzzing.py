"""Everything that reads text from a model or a user, each as a function of that text."""

import copy
import json
import os
import traceback
from collections import Counter
from functools import partial
from pathlib import Path

from selfgym import InputError, Rng, SelfgymError
from selfgym.analysis.load.sources import read_all
from selfgym.core.documents import read_json
from selfgym.core.grade import Transcript
from selfgym.core.messages import Message
from selfgym.experiment.load import read_experiment
from selfgym.games.registry import GAMES, load_game
from selfgym.graders.base import Expected
from selfgym.graders.checks.verdicts import read_verdicts
from selfgym.graders.code.replies import code_in
from selfgym.graders.judge import read_verdict
from selfgym.graders.match.grader import is_match
from selfgym.graders.match.latex import has_only_mathematics
from selfgym.graders.match.matching import matches, matches_choice
from selfgym.learners.ace import Curation
from selfgym.learners.notes import read_notes
from selfgym.learners.replies import read_json as read_learner_reply
from selfgym.learners.tips import read_tips
from selfgym.machines.files import File
from selfgym.models.apis.failures import from_response
from selfgym.replies import FORMATS
from selfgym.tasks.config import TasksConfig
from selfgym.tasks.seagym.index import read_index
from selfgym.tasks.sources import read_sources
from selfgym.tasks.split_files import read_split
from selfgym.tasks.terminal.placement import refusal_by_sandbox
from selfgym.tasks.terminal.task import TerminalTask

PIECES = [
    *("Answer:", "Score:", "answer", "<think>", "</think>", "```", "```bash\n", "**", "\\boxed{"),
    *("the answer is ", "[THINK]", " (a b)", ", since "),
    *("Verdict: ", "Retain:\n", "- ", '{"', '"operations":', "1e9", "nan", "null"),
    *("A:(", "flag ", "X 0 0;", "RUN ", "COPY ", "ENV ", "${", "<<E\n"),
    *"${}[]()<>\"'\\=\n\r \t,;.:/09-aé\0\ufeff_#",
]
SAMPLES = {
    "experiment.toml": 'games = ["trust"]\nlearners = [{ name = "ace" }]\nmodel = "scripted/random"\n',
    "questions.csv": "id,question,answer,choices\n1,Why?,A,\"['x', 'y']\"\n2,How?,B,\"['x', 'z']\"\n",
    "questions.jsonl": '{"question": "Why?", "answer": 1}\n{"question": "?", "answer": "x", "t": ["a"]}\n',
    "questions.json": '[{"question": {"stem": "?", "choices": ["x", "y"]}, "answer": ["A", "B"]}]',
    "questions.ndjson": '{"input": "?", "target_scores": {"x": 1, "y": 0}}',
    "questions.txt": '{"text": "?", "code": "x", "test_list": ["assert 1"]}',
    "scores.csv": "run,task,checkpoint,score\n0,a,0,1\n0,a,3,2.5\n",
    "scores.jsonl": '{"checkpoint": 0, "score": 1}\n{"checkpoint": 3, "score": null}\n',
    "split.json": '{"splits": {"train": ["a", 1], "test": ["b"]}}',
    "index.json": '{"tasks": [{"task_id": "a", "source": {"local_path": "a"}, "attributes": {"k": 1}}]}',
    "task.toml": '[agent]\ntimeout_sec = 5\n[environment]\nmemory = "2G"\nenv = { A = "b" }\n',
    "Dockerfile": 'FROM debian\nARG A=1\nENV B="${A}" C=d\nWORKDIR /app\nCOPY . .\nRUN <<E\nls\nE\n',
}


def _read_task(path):
    """Reads a task whose task.toml or Dockerfile is this file."""
    files = {
        "task.toml": b"",
        "instruction.md": b"Go.",
        "tests/test.sh": b"true",
        "environment/Dockerfile": b"FROM debian",
    }
    files["task.toml" if path.suffix else "environment/Dockerfile"] = path.read_bytes()
    task = TerminalTask.from_files("t", {name: File(data) for name, data in files.items()})
    return refusal_by_sandbox(task), task.environment.has_image and task.environment.source


_FILE_READERS = {
    "experiment": read_experiment,
    "questions": lambda path: read_sources(
        TasksConfig(sources=[path.name], images="send"), path.parent, 0, "x"
    ),
    "scores": lambda path: read_all([path]),
    "split": read_split,
    "index": lambda path: (read_json(path), read_index(path)),
    "task": _read_task,
    "Dockerfile": _read_task,
}


def read_file(path: Path, data: bytes):
    """The message with which a file of this content is refused, or None if it is read."""
    path.write_bytes(data)
    try:
        _FILE_READERS[path.stem](path)
    except InputError as error:
        return str(error)
    return None


def _learner_reply(text):
    try:
        return read_learner_reply(text, Curation)
    except SelfgymError as error:
        return str(error)


def _graded(text):
    transcript = Transcript(
        (Message("user", "?"), Message("assistant", text)), FORMATS["answer"].parse(text).action
    )
    return [is_match(transcript, each) for each in (Expected("[1, 2]"), Expected("A", ("x", "y")))]


def _first_step(factory, action):
    return factory.game(0, "explore").step(action)


def text_readers():
    readers = {
        "match": lambda text: (matches(text[:8_000], "1/2"), matches_choice(text[:8_000], "A", ("1", "b"))),
        "graded reply": _graded,
        "code": lambda text: code_in(text, "assert f(1)"),
        "mathematics": lambda text: has_only_mathematics(text[:1_000], "x+1"),
        "judgment": read_verdict,
        "verdicts": lambda text: read_verdicts(text, ["Is polite"]),
        "tips": read_tips,
        "notes": read_notes,
        "learner's JSON": _learner_reply,
        "server's error": lambda text: from_response(400, {}, text.encode()),
    }
    for name, reply_format in FORMATS.items():
        readers[f"reply ({name})"] = reply_format.parse
    for name in GAMES:
        readers[name] = partial(_first_step, load_game(name, Path(), "test"))
    return readers


def noise(rng, most_pieces):
    return "".join(rng.choice(PIECES) for _ in range(rng.below(most_pieces)))


def with_noise(rng, data):
    """The bytes with noise in one to three places."""
    for _ in range(rng.between(1, 3)):
        at = rng.below(len(data) + 1)
        extra = noise(rng, 4).encode() if rng.below(8) else bytes([rng.below(256)])
        data = data[:at] + extra + data[at + rng.choice([0, 0, 1, 5, 30]) :]
    return data


def mutated(rng, sound, values, keys):
    """A copy of a table in which one or two entries, at any depth, are replaced, added or removed."""

    def containers(value):
        if isinstance(value, dict | list):
            yield value
            for item in value.values() if isinstance(value, dict) else value:
                yield from containers(item)

    changed = json.loads(json.dumps(sound))
    for _ in range(rng.between(1, 2)):
        found = list(containers(changed))
        target, value = rng.choice(found), copy.deepcopy(rng.choice(values if rng.below(6) else found))
        places = list(target if isinstance(target, dict) else range(len(target)))
        kind = rng.below(5) if places else 0
        if kind == 0 and isinstance(target, list):
            target.append(value)
        elif kind == 1:
            del target[rng.choice(places)]
        else:
            target[rng.choice(places if kind else keys)] = value
    return changed


class Outcomes:
    """It gives the numbers of the rounds. At its end, some must be read, some refused, and none else."""

    def __init__(self, rounds, refusal=InputError):
        self._rounds, self._refusal = rounds * int(os.environ.get("FUZZ_TIMES", "1")), refusal
        self._counts, self._crashes = Counter(), {}

    def __enter__(self):
        return self

    def __iter__(self):
        return iter(range(self._rounds))

    def attempt(self, read, *arguments, shown):
        try:
            read(*arguments)
            self._counts["read"] += 1
        except self._refusal:
            self._counts["refused"] += 1
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            own = [each for each in frames if "selfgym/" in each.filename]
            place = " < ".join(f"{Path(each.filename).name}:{each.lineno}" for each in own[:-4:-1])
            self._crashes.setdefault(place, f"{place}: {error!r:.200} on {shown!a}")

    def __exit__(self, error, *_):
        if not error:
            assert not self._crashes, "\n".join(self._crashes.values())
            assert len(self._counts) == 2, self._counts


def _valid_texts(name):
    """Texts that the reader of this name accepts. Noise around them reaches more of its code."""
    if name in GAMES:
        game = load_game(name, Path(), "test").game(0, "explore")
        return [game.random_action(Rng(number)) for number in range(3)]
    return {
        "match": ["1/2", "0.5", "(A)"],
        "judgment": ["Verdict: correct", "Verdict: incorrect"],
        "verdicts": ["1: met", "1. Is polite: not met"],
        "tips": ["Retain:\n- Go on.\nAvoid:\n- Walls."],
        "learner's JSON": ['{"operations": [{"op": "add", "text": "Go on."}]}'],
        "server's error": ['{"error": {"message": "Too long", "code": "context_length_exceeded"}}'],
        "reply (command)": ["```bash\nls\n```\nScore: 1"],
    }.get(name, ["Answer: up, Score: 1."])


def read_noise(name):
    """What a reader makes of 300 seeded texts, each result as its repr."""
    reader = text_readers()[name]
    starts = ["", "Answer: ", *_valid_texts(name)]
    rng = Rng("fuzz", name)
    return [repr(reader(rng.choice(starts) + noise(rng, rng.choice([3, 25])))) for _ in range(300)]


if __name__ == "__main__":
    print(json.dumps({name: read_noise(name) for name in text_readers()}))
