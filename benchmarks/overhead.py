"""CPU time per model call, storing everything, beside Inspect AI and a bare aiohttp loop.

pip install inspect-ai openai; python benchmarks/overhead.py

Each plays 64 episodes of 20 steps. Imports and a warm-up are not counted, and the median of 3 is shown.
"""

import argparse
import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import aiohttp
import msgspec
from server import serving

import selfgym

EPISODES, STEPS = 64, 20


class Talk(selfgym.Game):
    max_steps = STEPS

    def rules(self):
        return "Say cheat."

    def observe(self):
        return observation(self.seed, self.steps)

    def actions(self):
        return ["cheat"]

    def play(self, action):
        return selfgym.Outcome(1)


def observation(episode, step):
    return f"This is step {step} of episode {episode}."


def ours(url, system, episodes, folder):
    (folder / "start").mkdir()
    (folder / "start/system.md").write_text(system)
    model = {"name": "openai/mock", "base_url": url, "concurrency": EPISODES, "max_input_tokens": 400_000}
    experiment = {"games": [Talk], "learners": ["frozen"], "model": model, "start": folder / "start"}
    selfgym.run(
        experiment | {"schedule": {"explore_episodes": 0, "eval_episodes": episodes}},
        folder / "run",
        report=False,
    )


def inspect_ai(url, system, episodes, folder):
    from inspect_ai import Task, eval
    from inspect_ai.dataset import Sample
    from inspect_ai.model import ChatMessageSystem, ChatMessageUser, get_model
    from inspect_ai.solver import solver

    @solver
    def converse():
        async def solve(state, generate):
            state.messages = [ChatMessageSystem(content=system)]
            for step in range(STEPS):
                state.messages.append(ChatMessageUser(content=observation(state.sample_id, step)))
                state = await generate(state)
            return state

        return solve

    task = Task(dataset=[Sample(input="unused") for _ in range(episodes)], solver=converse())
    model = get_model("openai-api/mock/mock", base_url=url, api_key="none", memoize=False)
    [log] = eval(task, model=model, log_dir=str(folder), display="none", max_connections=EPISODES)
    assert log.status == "success", log.error


def bare(url, system, episodes, folder):
    async def play(session, episode):
        messages = [{"role": "system", "content": system}]
        for step in range(STEPS):
            messages.append({"role": "user", "content": observation(episode, step)})
            async with session.post(
                f"{url}/chat/completions", data=msgspec.json.encode({"messages": messages})
            ) as response:
                messages.append(msgspec.json.decode(await response.read())["choices"][0]["message"])

    async def main():
        async with aiohttp.ClientSession() as session:
            await asyncio.gather(*(play(session, episode) for episode in range(episodes)))

    asyncio.run(main())


def milliseconds(client, url, system, episodes):
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        client(url, system, episodes, Path(folder))
        return 1000 * (time.process_time() - start) / episodes / STEPS


def system_text(size):
    return "".join(f"Line {number} of what was learned.\n" for number in range(size))[:size]


def median_milliseconds(client, url, size):
    milliseconds(client, url, system_text(size), 2)
    return statistics.median(milliseconds(client, url, system_text(size), EPISODES) for _ in range(3))


def beside_others(url, size):
    """They take turns, so that a change in the machine's speed hits all alike."""
    clients, system = (ours, inspect_ai, bare), system_text(size)
    _, *rounds = (
        [milliseconds(each, url, system, count) for each in clients] for count in (2, *[EPISODES] * 3)
    )
    found = {each.__name__: statistics.median(times) for each, *times in zip(clients, *rounds, strict=True)}
    figures = ", ".join(f"{name} {value:.2f} ms" for name, value in found.items())
    return f"{figures}; {found['inspect_ai'] / found['ours']:.1f} times less"


def beside_checkout(url, size, checkout):
    """Takes turns between the two versions, each in a process of its own."""
    here = Path(__file__).parent
    program = f"import overhead; print(overhead.median_milliseconds(overhead.ours, {url!r}, {size}))"
    times = {checkout: [], here.parent: []}
    for _ in range(3):
        for root, found in times.items():
            variables = os.environ | {"PYTHONPATH": str(root.absolute() / "src")}
            found.append(
                float(subprocess.check_output([sys.executable, "-c", program], cwd=here, env=variables))
            )
    before, after = map(statistics.median, times.values())
    return f"before {before:.2f} ms, after {after:.2f} ms ({after / before - 1:+.0%})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--before", type=Path, help="Compare with this checkout of selfgym instead.")
    checkout = parser.parse_args().before
    with serving("--fixed") as url:
        for size in (2_000, 400_000):
            figures = beside_checkout(url, size, checkout) if checkout else beside_others(url, size)
            print(f"{size // 1000} kB: {figures}", flush=True)
