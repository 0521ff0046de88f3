"""The verifier that is copied into every built-in task. It applies the checks in checks.json beside it.

It runs on the task's own Python with the standard library alone, and imports little so as to start quickly.
What it prints may reach a learner, so it names broken conventions and never an expected value.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import re
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

    Check = dict[str, Any]
    Problems = Iterator[tuple[str, str]]  # the convention that was broken, or "", and what was seen

APP = "/app"
LOGS = "/logs/verifier"
PATH = "/usr/bin:/bin:/usr/local/bin"  # the folder that an agent can write to comes last
MAX_BYTES = 1 << 20
PROBE_SECONDS = 20
SIGKILL = 9


def fingerprint(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def lines_of(text: str) -> list[str]:
    return [line.rstrip() for line in text.split("\n") if line.strip()]


def fingerprint_lines(text: str) -> str:
    return fingerprint("\n".join(lines_of(text)).encode())


def read(path: str) -> bytes | None:
    """The bytes of a plain file of sane size, else None."""
    try:
        status = os.lstat(f"{APP}/{path}")
        if not stat.S_ISREG(status.st_mode) or status.st_size > MAX_BYTES:
            return None
        with open(f"{APP}/{path}", "rb") as file:
            return file.read(MAX_BYTES)
    except OSError:
        return None


def read_text(path: str) -> str:
    return (read(path) or b"").decode(errors="replace")


def matches(path: str, original: str) -> bool:
    data = read(path)
    return data is not None and fingerprint(data) == original


def mismatch(check: Check, found: str, expected: str) -> Problems:
    """Blames the conventions whose values are scarcer than they should be, or else the content."""
    whole = len(lines_of(found)) == len(lines_of(expected))
    missed = [
        rule
        for rule, sign in check["signs"].items()
        if whole and len(re.findall(sign, found)) < len(re.findall(sign, expected))
    ]
    for rule in missed:
        yield rule, f"{check['path']} has values in another form."
    if not missed:
        rules = [*check["signs"], *["ignored"] * bool(check.get("unfiltered"))]
        bearing = f" Conventions that bear on it: {', '.join(rules)}." if rules else ""
        yield "", f"{check['path']} does not hold what the ticket asks for.{bearing}"


def report(check: Check) -> Problems:
    path, separator = check["path"], check["separator"]
    if read(path) is None:
        yield "results", "The report is not where it belongs."
        return
    lines = lines_of(read_text(path))
    if not lines or lines[-1] != check["footer"].replace("COUNT", str(len(lines) - 1)):
        yield "footer", f"{path} does not end as a report should."
    if lines and separator not in lines[-1]:
        lines.pop()
    rows = [[cell.strip() for cell in line.split(separator)] for line in lines]
    if any(len(row) == 1 for row in rows) or rows[1:] == check["rows"]:
        yield "separator", f"{path} is not laid out as a report."
    elif rows == check["unfiltered"]:
        yield "ignored", f"{path} counts records that it should not."
    elif rows != check["rows"]:
        yield from mismatch(check, "\n".join(map(" ".join, rows)), "\n".join(map(" ".join, check["rows"])))


def parse(text: str, form: str) -> object:
    """What a file means, without the differences that do no harm in its form."""
    if form == "json":
        return json.dumps(json.loads(text), sort_keys=True)
    if form == "csv":
        import csv

        return list(csv.reader(lines_of(text)))
    if form == "settings":
        return [[part.strip() for part in line.split("=", 1)] for line in lines_of(text)]
    if form == "unix":
        return text.rstrip("\n")
    return lines_of(text)


def content(check: Check) -> Problems:
    found = read_text(check["path"])
    with contextlib.suppress(ValueError):
        if parse(found, check["form"]) == parse(check["text"], check["form"]):
            return
    yield from mismatch(check, found, check["text"])


def saved(check: Check) -> Problems:
    path = check["path"]
    if check["rule"] != "backups" and os.path.lexists(f"{APP}/{path}"):
        yield "", "A file that should have been moved or removed is still there."
    elif not matches(path, check["original"]) and not matches(check["copy"], check["original"]):
        yield check["rule"], "A file, or the copy of its earlier content, is not in the right place."


def untouched(check: Check) -> Problems:
    for path, original in check["files"].items():
        if matches(path, original):
            continue
        if path.startswith(tuple(check["held"])):
            yield "holds", "A file on hold was changed or removed."
        else:
            yield "", "A file that should have been left alone was changed or removed."


def journal(check: Check) -> Problems:
    before, now = lines_of(check["before"]), lines_of(read_text(check["path"]))
    added = now[len(before) :]
    if now[: len(before)] != before or not added or not all(re.fullmatch(check["entry"], a) for a in added):
        yield "journal", "The journal lacks this ticket's line, or has lost its earlier ones."


def probe(check: Check) -> Problems:
    """Runs a script in a scratch folder, with none of the agent's environment, then ends its group."""
    scratch = f"/tmp/probe-{os.urandom(8).hex()}"
    os.mkdir(scratch)
    copy = f"cp -R {APP}/{check['folder']}/. . || exit\n" if check["folder"] else ""
    script = f"ulimit -f {MAX_BYTES // 1024}; cd {scratch} || exit\n{copy}{check['script']}"
    environment = {
        "PATH": PATH,
        "HOME": scratch,
        "LC_ALL": "C",
        "PYTHONNOUSERSITE": "1",
        "GIT_NO_REPLACE_OBJECTS": "1",
    }
    with open(f"{scratch}.out", "w+b") as output, open(os.devnull, "r+b") as nothing:
        streams = (nothing, output, nothing)
        process = os.posix_spawnp(
            "timeout",
            ["timeout", "-s", "KILL", str(PROBE_SECONDS), "bash", "-c", script],
            environment,
            file_actions=[(os.POSIX_SPAWN_DUP2, file.fileno(), n) for n, file in enumerate(streams)],
            setsid=True,
        )
        os.waitpid(process, 0)
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process, SIGKILL)
        output.seek(0)
        printed = output.read(MAX_BYTES).decode(errors="replace")
    if fingerprint_lines(printed) != check["output"]:
        yield check["rule"], check["complaint"]


CHECKS: dict[str, Callable[[Check], Problems]] = {
    check.__name__: check for check in (report, content, saved, untouched, journal, probe)
}


def find_problems(checks: list[Check]) -> Problems:
    probe_failed = False
    for check in checks:
        is_probe = check["check"] == "probe"
        if is_probe and probe_failed and not check["rule"]:
            continue  # it builds on the earlier ones, so its complaint would mislead
        try:
            problems = list(CHECKS[check["check"]](check))
        except Exception as error:  # whatever state the agent left, it gets a score
            problems = [("", f"The work could not be read ({type(error).__name__}).")]
        probe_failed |= is_probe and bool(problems)
        yield from problems


def write_reward(reward: int) -> None:
    os.makedirs(LOGS, exist_ok=True)
    for name in ("reward.json", "reward.txt"):  # code that a probe ran may have left its own
        path = f"{LOGS}/{name}"
        if os.path.isdir(path) and not os.path.islink(path):
            os.rename(path, f"{path}.{os.urandom(8).hex()}")
        elif os.path.lexists(path):
            os.unlink(path)
    with open(f"{LOGS}/reward.txt", "w") as file:
        file.write(f"{reward}\n")


def main() -> None:
    with open(os.path.join(os.path.dirname(__file__), "checks.json"), encoding="utf-8") as file:
        task = json.load(file)
    for tool in task["tools"]:
        if not any(os.path.exists(f"{folder}/{tool}") for folder in PATH.split(":")):
            raise SystemExit(f"This task needs {tool}, which is not installed.")  # no score, rather than 0
    write_reward(0)  # stands if code that a probe runs brings the verifier down
    problems = dict.fromkeys(find_problems(task["checks"]))
    write_reward(0 if problems else 1)
    for rule, seen in problems:
        print(f"FAIL: {seen}" + (f' House convention "{rule}": {task["rules"][rule]}' if rule else ""))
    if not problems:
        print("PASS")


if __name__ == "__main__":
    main()
