"""CPU time of whole commands, and of the Python interface, on small or large inputs.

python benchmarks/commands.py [--large] [--before CHECKOUT] [--times 7] [CASE...]

The median is shown. Each case first runs once unmeasured, which compiles its bytecode. With --before, the two
checkouts take turns. The loopback server is not a model.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import measuring
import tomli_w
from server import serving

ROOT = Path(__file__).parents[1]
sys.path.append(str(ROOT / "tests"))
from support.gating import commit, skill, write  # noqa: E402

# Each is a line of the shell or of Python. `done` is a finished run, and `new` does not exist yet.
CASES = {
    "help": "selfgym --help",
    "run": "selfgym run four.toml --out new",
    "stats": "selfgym stats done",
    "tables": "selfgym stats done --tables text",
    "compare": "selfgym compare done",
    "report": "selfgym report done",
    "export": "selfgym export done steps --format csv",
    "snapshot": "selfgym snapshot list done",
    "plan": "selfgym plan questions.toml",
    "decide": "selfgym plan questions.toml --set decide.worth=0.1",
    "check": "selfgym check questions.jsonl",
    "ab": "selfgym ab questions.toml none prompt.md --worth 0.1 --out new",
    "dry-run": "selfgym gate --dry-run --model openai/mock",
    "gate": "selfgym gate --config model.toml --out new",
    "improve": f"selfgym improve prompt.md --config {ROOT}/examples/improve/evals.toml --out new",
    "load": "import selfgym; selfgym.load('done').episodes",
    "python": "import selfgym; selfgym.run('four.toml', 'new')",
}
VERDICTS = (0, 3, 4)


def write_inputs(folder, url, is_large):
    """The large run folder has 1,764 episodes of the seven games."""
    questions, skills, cases = (20_000, 20, 50) if is_large else (20, 1, 4)
    model = {"model": {"name": "openai/mock", "base_url": url}}
    small = {"runs": 3, "schedule": {"explore_episodes": 4, "eval_every": 2, "eval_episodes": 5}}
    size = {"preset": "s3gym", "runs": 2} if is_large else {"games": ["trust"], **small}
    schedule = {"explore_episodes": 2, "eval_every": 2, "eval_episodes": 1}
    experiments = {
        "model": model,
        "four": {"games": ["trust"], "learners": ["history"], "schedule": schedule, **model},
        "done": {"learners": ["frozen", "history"], "model": "scripted/random", **size},
        "questions": {"learners": ["history"], "tasks": {"sources": ["questions.jsonl"]}, **model},
    }
    write(folder, {f"{name}.toml": tomli_w.dumps(settings) for name, settings in experiments.items()})
    rows = ({"question": f"What is {n} times 7?", "answer": 7 * n} for n in range(questions))
    write(folder, {"questions.jsonl": "\n".join(map(json.dumps, rows))})
    shutil.copy(ROOT / "examples/improve/prompt.md", folder)
    names = [f"skill-{number}" for number in range(skills)]
    check = {"type": "contains_phrase", "phrase": "cheat"}
    evals = [{"id": id, "prompt": f"Question {id}", "assertions": [check]} for id in range(cases)]
    write(folder, {f"{name}/evals/evals.json": {"skill_name": name, "evals": evals} for name in names})
    commit(write(folder, {f"{name}/SKILL.md": skill(name, "one") for name in names}))
    write(folder, {f"{name}/SKILL.md": skill(name, "two") for name in names})


def cpu_of(line, checkout, folder):
    shutil.rmtree(folder / "new", ignore_errors=True)
    arguments = ["-m", *line.split()] if line.startswith("selfgym") else ["-c", line]
    variables = os.environ | {"PYTHONPATH": str(checkout.resolve() / "src"), "PYTHONDONTWRITEBYTECODE": ""}
    options = {"cwd": folder, "env": variables, "stderr": subprocess.DEVNULL}
    return measuring.python(*arguments, statuses=VERDICTS, **options).cpu


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"Some of: {', '.join(CASES)}.")
    parser.add_argument("--large", action="store_true")
    parser.add_argument("--before", type=Path, help="Measure this checkout of selfgym too.")
    parser.add_argument("--times", type=int, default=7)
    options = parser.parse_args()
    with serving("--fixed") as url, tempfile.TemporaryDirectory() as name:
        checkouts = [ROOT, *filter(None, [options.before])]
        places = [(checkout, Path(name, str(number))) for number, checkout in enumerate(checkouts)]
        for checkout, folder in places:
            write_inputs(folder, url, options.large)
            cpu_of("selfgym run done.toml --out done --no-report", checkout, folder)
        for case in options.cases or CASES:
            turns = [[cpu_of(CASES[case], *place) for place in places] for _ in range(1 + options.times)]
            now, *before = (statistics.median(seconds[1:]) for seconds in zip(*turns, strict=True))
            beside = "".join(f", {now / seconds:.2f} of {seconds:.2f} s before" for seconds in before)
            print(f"{case}: {now:.2f} s{beside}", flush=True)


if __name__ == "__main__":
    main()
