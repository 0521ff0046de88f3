"""Seeded noise for all of a terminal task's files, and for what comes back from its machine."""

import json
import math

import pytest
import tomli_w
from support.fuzzing import noise
from support.fuzzing_evals import damaged

from selfgym import InputError, Rng, Snapshot
from selfgym.agents.outside.home import Home, parse_listing
from selfgym.agents.outside.home_folders import write_home
from selfgym.core.errors import UnusableReply
from selfgym.machines.files import File
from selfgym.machines.resources import Resources
from selfgym.tasks.config import TasksConfig
from selfgym.tasks.terminal.images import images_of
from selfgym.tasks.terminal.placement import Unplayable, place, refusal_by_sandbox
from selfgym.tasks.terminal.reward import Scoring, combined, read_verdict
from selfgym.tasks.terminal.task import TerminalTask
from selfgym.tasks.terminal.workspace import resources_of

EACH = 300
CHECK = {"command": "true", "interval_sec": 1, "retries": 2, "start_period_sec": 1, "timeout_sec": 1}
MACHINE = {"workdir": "/app", "cpus": 1.5, "memory": "2G", "storage_mb": 9, "env": {"A": "${B:-c}"}}
VERIFIER = {"user": "root", "environment": MACHINE, "collect": [{"command": "true", "user": "0"}]}
CONFIG = {
    "task": {"name": "t"},
    "metadata": {"tags": ["a"], "more": {"level": 1}},
    "agent": {"timeout_sec": 5, "network_mode": "public"},
    "environment": MACHINE | {"healthcheck": CHECK, "mcp_servers": [{"transport": "stdio", "command": "x"}]},
    "artifacts": ["/a", {"source": "b", "exclude": ["*.c"]}],
    "steps": [{"name": "one", "min_reward": {"a": 1}, "verifier": VERIFIER, "healthcheck": CHECK}],
}
DOCKERFILE = [
    *("# syntax=docker/dockerfile:1", "ARG BASE=debian", "FROM --platform=linux/amd64 $BASE AS one"),
    *('ENV A="${BASE:-x} y" B=\\\n  c', "ENV C d e", "WORKDIR /app/$B", 'SHELL ["bash", "-c"]', "USER root"),
    *("COPY --chmod=755 a.txt *.tar ./", 'ADD ["b.tar", "/opt"]', "COPY <<-E /note\n\t$A\n\tE"),
    *("RUN --mount=type=cache,from=one <<'E'\n#!/bin/sh\nE", 'RUN ["true"]', 'ENTRYPOINT ["sh"]'),
]
WORDS = [
    "--from=",
    "--x",
    "[]",
    '[""]',
    '["\\u0000"]',
    '["\\ud800"]',
    "$A$A$A",
    "${A:+$A}",
    '""',
    "**/",
    "!",
    "[",
]
FILES = {
    "steps/one/instruction.md": "Go.",
    "tests/test.sh": "true",
    "environment/a.txt": "",
    "environment/b.tar": "\x1f\x8b",
    "environment/.dockerignore": "**/*.md\n!a*",
    "environment/Dockerfile": "\n".join(DOCKERFILE),
    "task.toml": tomli_w.dumps(CONFIG),
}


def with_noise(rng, text):
    for _ in range(rng.between(1, 3)):
        at = rng.below(len(text) + 1)
        extra = rng.choice([noise(rng, 4), rng.choice(WORDS)])
        end = rng.choice([at, at + 1, at + 5, (text + "\n").index("\n", at)])
        text = text[:at] + extra + text[end:]
    return text


def damaged_toml(rng):
    while True:
        try:
            return tomli_w.dumps(damaged(rng, CONFIG)).encode().decode()
        except (TypeError, AttributeError, ValueError):  # TOML cannot hold this.
            continue


def refusal_of(files):
    """It asks for all that is worked out from a task before its machine starts."""
    try:
        task = TerminalTask.from_files("t", {name: File(text.encode()) for name, text in files.items()})
    except InputError as error:
        return str(error)
    _ = task.attributes, task.digest, task.has_solution, task.instruction
    if not (refusal := refusal_by_sandbox(task)):
        for blueprint in task.blueprints:
            json.dumps(blueprint.stand_in.variables, ensure_ascii=False).encode()
            " ".join(
                word for step in blueprint.stand_in.steps for word in getattr(step, "command", ())
            ).encode()
    if not isinstance(placement := place(task, TasksConfig(sources=["t"], machine="podman")), Unplayable):
        assert [needed.blueprint.source.name for needed in images_of(task, placement)]
        assert 0 < resources_of(task.blueprints).share_of(Resources(2, 1 << 33)) <= 1
    return refusal and refusal.message


@pytest.mark.parametrize("name", ["task.toml", "environment/Dockerfile", "environment/.dockerignore"])
def test_a_damaged_task_is_read_or_refused_by_name(name):
    rng = Rng("fuzz", name)
    assert refusal_of(FILES) is None
    texts = [damaged_toml(rng) if name == "task.toml" else with_noise(rng, FILES[name]) for _ in range(EACH)]
    refusals = [refusal_of(FILES | {name: text}) for text in texts]
    assert {bool(refusal) for refusal in refusals} == {True, False}
    assert [text[:200] for text in filter(None, refusals) if len(text) > 2_000] == []


@pytest.mark.parametrize(
    ("lines", "said"),
    [
        ("FROM --platform=x", "line 2: 'FROM --platform=x' is not a whole"),
        ("COPY --chmod=755", "line 2: 'COPY --chmod=755' is not a whole"),
        ("RUN true\n" * 3_000, "has over 2,000 instructions"),
        (
            f"ENV A={'a' * 50_000}\nENV B={'$A' * 50_000}",
            "line 3 of environment/Dockerfile, the variables grow",
        ),
        (f"ARG A={'a' * 50_000}\nARG {' '.join(f'B{n}=$A.' for n in range(20_000))}", "the variables grow"),
        (f"ENV A={'a' * 50_000}\nCOPY <<E /a\n{'$A' * 50_000}\nE", "the here-document grows"),
    ],
    ids=["only a flag", "only a mode", "too long", "a value", "many values", "a here-document"],
)
def test_a_dockerfile_that_is_cut_short_or_would_fill_the_memory_is_refused(lines, said):
    assert said in refusal_of(FILES | {"environment/Dockerfile": f"FROM debian\n{lines}"})


def test_any_reward_file_gives_a_finite_score_or_a_note():
    rng, scores = Rng("fuzz", "rewards"), set()
    odd = ["9" * 400, "9" * 5_000, "1e999", "-0.0", "true", "[" * 5_000, "1_0", "٣", "1e100"]
    for _ in range(EACH):
        documents = [json.dumps(damaged(rng, {"reward": 1, "checks_passed": 0.5})), with_noise(rng, "0.5")]
        documents += [rng.choice(odd), f'{{"reward": {rng.choice(odd)}, "checks_passed": {rng.choice(odd)}}}']
        names = ("reward.json", "reward.txt")
        verdicts = [read_verdict(rng.choice(names), rng.choice(documents)) for _ in range(rng.between(1, 2))]
        verdicts = verdicts if verdicts[0].reaches({"reward": 0}) else verdicts[:1]
        scoring = Scoring(score_transform=rng.choice(["identity", "binary_threshold"]))
        grade = scoring.grade(combined(verdicts, "mean"))
        assert grade.note.encode() if grade.score is None else math.isfinite(grade.score)
        scores.add(grade.score)
    assert {None, 0, 1} <= scores


def test_any_listing_of_a_home_is_refused_or_can_be_written_within_its_folder(tmp_path):
    entries = [["a/b", "program", 2], ["c", "link", "a"], ["d/e", "folder", None], ["f", "file", 1]]
    rng, kept = Rng("fuzz", "homes"), 0
    for number in range(EACH):
        listing = json.dumps(damaged(rng, [entries, ["a/b"]])).encode() + b"\nabc"
        try:
            snapshot = Home().updated(parse_listing(listing, Home())).into(Snapshot())
        except UnusableReply:
            continue
        (folder := tmp_path / str(number)).mkdir()
        write_home(Home.of(snapshot), folder)
        kept += 1
    assert EACH // 20 < kept == len(list(tmp_path.iterdir()))
