"""CPU and waiting for a reply that trickles in as 8,000 chunks, beside a bare aiohttp loop.

python benchmarks/trickle.py

A chunk comes every 2 ms. The two clients take turns, and the median of 3 is shown.
"""

import asyncio
import statistics
import time
from pathlib import Path

import aiohttp
from server import serving

from selfgym.core.messages import Message, Request
from selfgym.models.config import ModelConfig
from selfgym.models.registry import open_model

CHUNKS = 8_000


async def ours(url):
    model = open_model(ModelConfig(name="openai/mock", base_url=url), Path(), "[model]")
    reply = await model.complete(Request((Message("user", "Think."),)))
    assert reply.reasoning == " word" * CHUNKS
    await model.close()


async def bare(url):
    """It only receives the bytes, and does not even parse them."""
    async with aiohttp.ClientSession() as session, session.post(f"{url}/chat/completions") as response:
        while await response.content.readany():
            pass


def measure(client, url):
    cpu, wall = time.process_time(), time.perf_counter()
    asyncio.run(client(url))
    return time.process_time() - cpu, time.perf_counter() - wall


if __name__ == "__main__":
    with serving("--chunks", CHUNKS, "--latency", 0.002) as url:
        turns = [(*measure(ours, url), *measure(bare, url)) for _ in range(3)]
    our_cpu, our_wall, bare_cpu, bare_wall = map(statistics.median, zip(*turns, strict=True))
    print(f"CPU: ours {1000 * our_cpu:.0f} ms, bare {1000 * bare_cpu:.0f} ms ({our_cpu / bare_cpu:.0%})")
    print(f"waiting: ours {our_wall:.2f} s, bare {bare_wall:.2f} s ({our_wall / bare_wall - 1:+.1%})")
