"""How often two equal sides get `improved` or `harmed` from the whole product, on a provider that changes.

python benchmarks/drift_over_http.py [--trials 30] [--seed 0]

A loopback server answers with an accuracy that follows its count of requests, whatever the prompt says. It is
not a model. A trial takes 100 to 200 requests, so the changes come faster than in `verdicts.py`.
"""

import argparse
import json
import logging
import random
import re
import sys
import tempfile
import time
from collections import Counter
from itertools import accumulate, cycle, islice
from pathlib import Path

import selfgym

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.server import Raw, Server, messages

GOOD, BAD = 0.6, 0.3
STOP = "a stop with a change"


def spells(rng, _):
    """The accuracy halves for a fifth of the time, in spells of about 40 requests."""
    ends = list(accumulate(rng.expovariate(1 / length) for length in islice(cycle((160, 40)), 100)))
    start = rng.uniform(0, 2_000)
    return lambda count: BAD if sum(end < start + count for end in ends) % 2 else GOOD


def steady_drift(*_):
    return lambda count: min(GOOD, BAD + (GOOD - BAD) * count / 100)


def step(_, moment):
    return lambda count: BAD if count < moment else GOOD


DRIFTS = {"spells": spells, "a steady drift": steady_drift, "a step": step, STOP: step}


class Provider:
    def __init__(self, drift, rng):
        moment = rng.randrange(10, 70)
        self._rng = rng
        self._accuracy = DRIFTS[drift](rng, moment)
        self.down_from = moment if drift == STOP else None
        self.answered = 0

    def __call__(self, body):
        if self.answered == self.down_from:
            return Raw(401, {"error": {"message": "The key has expired."}})
        is_right = self._rng.random() < self._accuracy(self.answered)
        self.answered += 1
        number = re.findall(r"item (\d+)", messages(body)[-1][1])[-1]
        return f"Answer: {'ZX' if is_right else 'AB'}{number}"


def experiment_in(folder, url, count):
    rows = ({"question": f"What is the stock code of item {n}?", "answer": f"ZX{n}"} for n in range(count))
    (folder / "q.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return {"model": {"name": "openai/mock", "base_url": url}, "tasks": {"sources": [folder / "q.jsonl"]}}


def ab(folder, url, seed):
    (folder / "b.md").write_text("Keep going.")
    experiment = experiment_in(folder, url, 20) | {"seed": seed}
    options = {"worth": 0.25, "fixed_tasks": True, "report": False}
    return selfgym.ab(experiment, "none", folder / "b.md", folder / "out", **options).verdict


def run(folder, url, seed, test=50, **settings):
    experiment = experiment_in(folder, url, test + 4) | {"seed": seed, "runs": 1, "learners": ["history"]}
    experiment["tasks"] |= {"train": 4, "val": 0, "test": test}
    experiment |= {"schedule": {"batch_size": 4, "replay_tasks": 0}, **settings}
    return selfgym.run(experiment, folder / "out", report=False).stats.filter(view="test")["verdict"].item()


def decided_run(folder, url, seed):
    return run(folder, url, seed, test=100, decide={"worth": 0.25})


DESIGNS = {"`ab`": ab, "`run`": run, "`run` with `[decide]`": decided_run}


def trial(server, design, drift, seed):
    """Returns the verdict, and the number of replies."""
    server.respond = provider = Provider(drift, random.Random(f"{design} {drift} {seed}"))
    with tempfile.TemporaryDirectory() as folder:
        try:
            verdict = DESIGNS[design](Path(folder), server.url, seed)
        except selfgym.RunStopped:
            if provider.down_from is None:
                raise
            provider.down_from = None
            verdict = DESIGNS[design](Path(folder), server.url, seed)
    return verdict, provider.answered


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=30, help="for each design and kind of change")
    parser.add_argument("--seed", type=int, default=0, help="that of the first trial")
    arguments = parser.parse_args()
    logging.getLogger("selfgym").setLevel(logging.ERROR)

    print(f"| | {' | '.join(DRIFTS)} | in all | requests a trial |\n|---|{'--:|' * (len(DRIFTS) + 2)}")
    with Server(None, keep=False) as server:
        for design in DESIGNS:
            wrong, requests = Counter(), 0
            for drift in DRIFTS:
                for seed in range(arguments.seed, arguments.seed + arguments.trials):
                    verdict, answered = trial(server, design, drift, seed)
                    wrong[drift] += verdict in ("improved", "harmed")
                    requests += answered
            trials = arguments.trials * len(DRIFTS)
            cells = [f"{wrong[drift]} of {arguments.trials}" for drift in DRIFTS]
            cells += [f"{wrong.total()} of {trials}", f"{requests / trials:.0f}"]
            print(f"| {design} | {' | '.join(cells)} |", flush=True)
    print(f"\nThat took {time.process_time():.0f} s of CPU.")


if __name__ == "__main__":
    main()
