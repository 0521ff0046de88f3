"""CPU time for a tool call, storing everything, beside Inspect AI. And the time of tools that sleep.

pip install inspect-ai openai; python benchmarks/tool_calls.py

Each plays 64 episodes of 19 replies with one call, and a last reply. The time includes the model's call.
"""

import statistics
import tempfile
import time
from pathlib import Path

from overhead import EPISODES, STEPS, milliseconds
from server import serving

import selfgym

RULES, QUESTION, SLEEP_SECONDS = "Use your tools.", "Add up all that you can.", 5


class Adding(selfgym.Environment):
    rules = RULES

    def __init__(self, sleep: float = 0):
        self.sleep = sleep

    @classmethod
    def tasks(cls, count: int):
        return [{"id": number} for number in range(count)]

    def start(self):
        return QUESTION

    @selfgym.tool
    def add(self, a: int, b: int) -> int:
        """Adds two numbers."""
        if self.sleep:
            time.sleep(self.sleep)
        return a + b

    def grade(self):
        return 1


def ours(url, system, episodes, folder, **options):
    source = {"path": "__main__:Adding", "options": {"count": episodes, **options}}
    experiment = {"learners": ["frozen"], "model": {"name": "openai/mock", "base_url": url}}
    experiment |= {"tasks": {"sources": [source], "train": 0}, "schedule": {"epochs": 0}}
    return selfgym.run(experiment, folder / "run", report=False)


def inspect_ai(url, system, episodes, folder):
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import get_model
    from inspect_ai.solver import generate, system_message, use_tools
    from inspect_ai.tool import tool

    @tool
    def add():
        async def execute(a: int, b: int) -> int:
            """Adds two numbers.

            Args:
                a: One.
                b: The other.
            """
            return a + b

        return execute

    solvers = [system_message(RULES), use_tools(add()), generate()]
    task = Task(dataset=[Sample(input=QUESTION) for _ in range(episodes)], solver=solvers)
    model = get_model("openai-api/mock/mock", base_url=url, api_key="none", memoize=False)
    [log] = eval(task, model=model, log_dir=str(folder), display="none", max_connections=EPISODES)
    assert log.status == "success", log.error


def seconds_asleep(url, episodes):
    with tempfile.TemporaryDirectory() as folder:
        start = time.monotonic()
        ours(url, "", episodes, Path(folder), sleep=SLEEP_SECONDS)
        return time.monotonic() - start


if __name__ == "__main__":
    with serving("--calls", STEPS - 1) as url:
        for client in (ours, inspect_ai):
            milliseconds(client, url, "", 2)
            median = statistics.median(milliseconds(client, url, "", EPISODES) for _ in range(3))
            print(f"{client.__name__}: {median:.2f} ms", flush=True)
    with serving("--calls", 1) as url:
        for episodes in (1, EPISODES):
            print(
                f"{episodes} whose tool sleeps for {SLEEP_SECONDS} s: {seconds_asleep(url, episodes):.2f} s"
            )
