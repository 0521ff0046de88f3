"""Makes and scores reasoning-gym's tasks in a `ForkingWorker`.

Some scorers pass the answer to `eval`, so scoring is asked only of a worker in the sandbox.
"""

import base64
import dataclasses
import pickle
import random
from typing import Any

import numpy as np
import reasoning_gym
from reasoning_gym.factory import DATASETS

scorers: dict[str, Any] = {}


def create(name: str, options: dict[str, Any], seed: int, size: int) -> Any:
    # This process is the generator's alone, and some generators draw from the global state.
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    return reasoning_gym.create_dataset(name, **options, seed=seed, size=size)


def prepare(scorer: list[Any]) -> None:
    name, options = scorer
    scorers[repr(scorer)] = create(name, options, 0, 1)


def answer(request: dict[str, Any]) -> Any:
    if request["verb"] == "list":
        return {
            name: [field.name for field in dataclasses.fields(kind)] for name, (_, kind) in DATASETS.items()
        }
    if request["verb"] == "make":
        dataset = create(request["name"], request["options"], request["seed"], request["size"])
        entries = [dataset[index] for index in range(request["size"])]
        return [
            [entry["question"], entry["answer"], base64.b64encode(pickle.dumps(entry)).decode()]
            for entry in entries
        ]
    entry = pickle.loads(base64.b64decode(request["entry"]))
    scorer = scorers[repr([request["name"], request["options"]])]
    if score(scorer, "no answer at all", entry) >= 1:  # Such a scorer would pass anything.
        return float(str(entry["answer"]).lower() in map(str.lower, request["answers"]))
    return max(score(scorer, text, entry) for text in request["answers"])


def score(scorer: Any, text: str, entry: Any) -> float:
    try:
        return float(scorer.score_answer(text, entry))
    except (Exception, SystemExit):  # Several scorers raise on an answer that they cannot parse.
        return 0.0
