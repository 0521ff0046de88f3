"""The loopback server of the benchmarks, in a process of its own. It is not a model."""

import argparse
import asyncio
import random
import subprocess
import sys
import time
from bisect import bisect_left
from collections import defaultdict
from contextlib import contextmanager
from pathlib import Path

import msgspec
from aiohttp import web

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.players import wanderer

_WORDS = [f"{a}{b}{c}" for a in "bcdfghklmnprst" for b in ("a", "ee", "i", "ou") for c in "dlmnrst"]


@contextmanager
def serving(*options):
    with subprocess.Popen([sys.executable, __file__, *map(str, options)], stdout=subprocess.PIPE) as process:
        try:
            yield process.stdout.readline().decode().strip()
        finally:
            process.kill()


class Repeats:
    """Per game: how much prompt text there was, and how much of it repeated an earlier request's start."""

    def __init__(self):
        self.totals = defaultdict(lambda: [0, 0])
        self._systems, self._starts = defaultdict(list), set()

    def add(self, messages):
        system, *turns = (message["content"] for message in messages)
        game, start = system[:25], hash(system)
        if start in self._starts:
            repeated = len(system)
        else:
            repeated = max((_shared(system, earlier) for earlier in self._systems[game]), default=0)
            self._systems[game].append(system)
            self._starts.add(start)
        for turn in turns:
            start = hash((start, turn))
            repeated += len(turn) * (start in self._starts)
            self._starts.add(start)
        self.totals[game][0] += repeated
        self.totals[game][1] += len(system) + sum(map(len, turns))


def _shared(one, other):
    return bisect_left(range(len(one) + 1), True, key=lambda size: not other.startswith(one[:size])) - 1


async def serve(options):
    luck, repeats = random.Random(0), Repeats()

    async def complete(request):
        due = asyncio.get_running_loop().time() + options.latency
        data = await request.read()
        made = data.count(b'"tool_call_id"') if options.calls else 0
        if options.fixed or options.calls:
            text, streams = "Answer: cheat, Score: 3.", b'"stream":true' in data[:500]
        elif options.types:
            body = msgspec.json.decode(data)
            left, streams = options.types[len(body["messages"]) // 2 - 1 :], body.get("stream")
            text = f"```bash\n{left[0]}\n```\nScore: 0.5." if left else "Answer: END, Score: 1."
        else:
            body = msgspec.json.decode(data)
            text, streams = wanderer(body, options.steps), body.get("stream")
            text = " ".join(luck.choices(_WORDS, k=options.words)) + "\n" * bool(options.words) + text
            if options.repeats:
                repeats.add(body["messages"])
        if options.latency:
            await asyncio.sleep(due - asyncio.get_running_loop().time())
        usage = {"prompt_tokens": len(data) // 4, "completion_tokens": len(text) // 4}
        choice = {"index": 0, "delta" if streams else "message": {"role": "assistant", "content": text}}
        if made < options.calls:
            function = {"name": "add", "arguments": f'{{"a": {made}, "b": 1}}'}
            call = {"index": 0, "id": f"call{made}", "type": "function", "function": function}
            choice["delta" if streams else "message"] = {"role": "assistant", "tool_calls": [call]}
        reply = {"id": "1", "object": "chat.completion", "created": 0, "model": "mock"}
        reply |= {
            "choices": [{**choice, "finish_reason": "stop"}],
            "usage": usage | {"total_tokens": sum(usage.values())},
        }
        encoded = msgspec.json.encode(reply)
        if streams:
            return web.Response(
                body=b"data: %s\n\ndata: [DONE]\n\n" % encoded, content_type="text/event-stream"
            )
        return web.Response(body=encoded, content_type="application/json")

    async def trickle(request):
        await request.read()
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        head = {"id": "1", "object": "chat.completion.chunk", "created": 0, "model": "mock"}
        thought = {"index": 0, "delta": {"reasoning_content": " word"}, "finish_reason": None}
        piece = b"data: %s\n\n" % msgspec.json.encode(head | {"choices": [thought]})
        began = time.monotonic()
        for number in range(options.chunks):
            await asyncio.sleep(began + number * options.latency - time.monotonic())
            await response.write(piece)
        answer = {"index": 0, "delta": {"content": "Answer: cheat, Score: 3."}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 10, "completion_tokens": options.chunks}
        last = msgspec.json.encode(head | {"choices": [answer], "usage": usage})
        await response.write(b"data: %s\n\ndata: [DONE]\n\n" % last)
        return response

    async def totals(_):
        return web.json_response(repeats.totals)

    app = web.Application(client_max_size=1 << 28)
    answer = trickle if options.chunks else complete
    app.add_routes([web.post("/v1/chat/completions", answer), web.get("/v1/repeats", totals)])
    await (runner := web.AppRunner(app, access_log=None, handler_cancellation=True)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
    print(f"http://127.0.0.1:{runner.addresses[0][1]}/v1", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--latency", type=float, default=0)
    parser.add_argument("--chunks", type=int, default=0, help="stream so many, with the latency between them")
    parser.add_argument("--steps", type=int, default=64)
    parser.add_argument("--words", type=int, default=0, help="of filler before each reply")
    parser.add_argument("--fixed", action="store_true", help="one reply, without reading the prompt")
    parser.add_argument(
        "--calls", type=int, default=0, help="replies that call a tool, before one that does not"
    )
    parser.add_argument("--types", nargs="*", help="commands for a terminal task, one a reply")
    parser.add_argument("--repeats", action="store_true")
    asyncio.run(serve(parser.parse_args()))
