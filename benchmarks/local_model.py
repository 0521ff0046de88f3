"""The local runtime beside a plain `generate` loop, on episodes of Trust after 2,000 tokens of history.

python benchmarks/local_model.py [--model ID] [--dtype TYPE] [--episodes N] [--no-plain] [URL ...]

Each URL is that of a newly started `llama-server` with the same model and a slot for each episode, such as
http://127.0.0.1:8080/v1. All start loaded but with a cold cache, answer the same ten prompts of each episode,
and are held to the same set of replies. The episodes are played side by side, except by the plain loop.
"""

import argparse
import asyncio
import json
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import product
from pathlib import Path
from urllib.request import urlopen

from transformers import AutoModelForCausalLM, AutoTokenizer

from selfgym import Reply, Snapshot
from selfgym.agents.base import Calls
from selfgym.agents.loop import LoopAgent
from selfgym.games.environment import GameEnvironment
from selfgym.games.trust import Trust
from selfgym.models.config import ModelConfig
from selfgym.models.local import LocalModel
from selfgym.replies.environment import ask_nobody


def history(tokenizer):
    text, seed = "", 0
    while len(tokenizer.encode(text)) < 2_000:
        game, seed = Trust(seed, "explore"), seed + 1
        while not game.done:
            text += f"{game.observe()}\nAction: cheat\nSelf-score: {game.step('cheat').reward:g}\n\n"
    return Snapshot({"memory/past.md": tokenizer.decode(tokenizer.encode(text)[:2_000])})


class UnstoredCalls(Calls):
    """Asks the model without a store, and keeps the requests."""

    def __init__(self, model, seed):
        super().__init__(seed=seed)
        self.model = model
        self.requests = []

    async def ask(self, key, request, role="agent") -> Reply:
        self.requests.append(request)
        return await self.model.complete(request)

    async def begin_direct_calls(self):
        raise AssertionError("The built-in agent makes no direct calls.")

    def store_direct_reply(self, key, reply):
        raise AssertionError("The built-in agent makes no direct calls.")


async def ours(options, snapshot, decoder):
    config = ModelConfig(name=f"local/{options.model}", decoder=decoder, dtype=options.dtype)
    model = LocalModel(config, Path())
    await model.check()

    async def play(seed):
        calls, game = UnstoredCalls(model, seed), GameEnvironment(Trust(99 + seed, "strict"))
        opening = await game.reset(snapshot, ask_nobody)
        await LoopAgent(8_000, shaped=True).play(game, opening, snapshot, calls)
        return calls.requests

    start = time.perf_counter()
    episodes = await asyncio.gather(*map(play, range(options.episodes)))
    seconds = time.perf_counter() - start
    await model.close()
    return seconds, episodes


def plain(options, tokenizer, requests):
    network = AutoModelForCausalLM.from_pretrained(options.model, dtype=options.dtype or "auto")
    start = time.perf_counter()
    for request in requests:
        turns = [{"role": message.role, "content": message.content} for message in request.messages]
        prompt = tokenizer.apply_chat_template(
            turns, add_generation_prompt=True, enable_thinking=False, return_tensors="pt"
        )
        texts = map("".join, product(*(part.texts for part in request.shape)))
        replies = [[*tokenizer.encode(text), tokenizer.eos_token_id] for text in texts]

        def allowed(_, tokens, replies=replies, skip=prompt["input_ids"].shape[1]):
            written = tokens[skip:].tolist()
            return list({reply[len(written)] for reply in replies if reply[: len(written)] == written})

        network.generate(**prompt, do_sample=True, max_new_tokens=30, prefix_allowed_tokens_fn=allowed)
    return time.perf_counter() - start


def ask_in_turn(url, requests):
    for request in requests:
        turns = [{"role": message.role, "content": message.content} for message in request.messages]
        parts = " ".join(f"({' | '.join(map(json.dumps, part.texts))})" for part in request.shape)
        body = {"messages": turns, "grammar": f"root ::= {parts}", "max_tokens": 30, "temperature": 1}
        body["chat_template_kwargs"] = {"enable_thinking": False}
        with urlopen(f"{url}/chat/completions", json.dumps(body).encode()) as response:
            reply = json.load(response)["choices"][0]["message"]["content"].strip()
        assert reply in map("".join, product(*(part.texts for part in request.shape))), reply


def llama_server(url, episodes):
    start = time.perf_counter()
    with ThreadPoolExecutor(len(episodes)) as threads:
        list(threads.map(partial(ask_in_turn, url), episodes))
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("urls", nargs="*")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    parser.add_argument("--dtype")
    parser.add_argument("--episodes", type=int, default=1)
    parser.add_argument("--no-plain", action="store_true")
    options = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    for decoder in ("grammar", "short"):
        seconds, episodes = asyncio.run(ours(options, history(tokenizer), decoder))
        print(f'decoder = "{decoder}": {seconds:.1f} s', flush=True)
    others = {f"llama-server at {url}": partial(llama_server, url, episodes) for url in options.urls}
    if not options.no_plain:
        requests = [request for episode in episodes for request in episode]
        others["plain generate"] = partial(plain, options, tokenizer, requests)
    for name, measure in others.items():
        theirs = measure()
        print(f"{name}: {theirs:.1f} s, {theirs / seconds:.1f} times as long as the last of ours", flush=True)
