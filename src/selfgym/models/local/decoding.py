"""Writing one reply. It is a generator that asks for probabilities, so that many can share each pass."""

from collections import OrderedDict
from collections.abc import Generator
from functools import reduce
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np
from llguidance import LLMatcher
from numpy.typing import NDArray

from selfgym.core.model import OneOf, ReplyShape, Request
from selfgym.core.rng import Rng
from selfgym.core.seeds import digest
from selfgym.models.config import ModelConfig
from selfgym.models.local.chat import Chat, Tokens
from selfgym.models.local.grammar import Grammars, checked
from selfgym.models.local.readers import Answer, Query, shared_length

MOST_SCORED = 12  # options in one list; past this, a grammar is cheaper
_MOST_REMEMBERED = 20_000
Floats = NDArray[np.float64]


class Written(NamedTuple):
    text: str
    tokens: int
    finish: Literal["stop", "length"]


Writing = Generator[list[Query], list[Answer], Written]


class Decoder:
    def __init__(self, config: ModelConfig, chat: Chat, vocabulary: int) -> None:
        self._config, self._chat = config, chat
        self._grammars = Grammars(chat, vocabulary)
        self._scores: OrderedDict[str, Floats] = OrderedDict()

    def method(self, shape: ReplyShape) -> str:
        if not shape or self._config.decoder == "free":
            return "free"
        short = all(isinstance(part, OneOf) and 0 < len(part.texts) <= MOST_SCORED for part in shape)
        return "scored" if short and self._config.decoder == "auto" else "grammar"

    def write(self, request: Request, prompt: Tokens, thinks: bool, room: int) -> Writing:
        rng, method = Rng(request.seed, "reply"), self.method(request.shape)
        if method == "free":
            return self._written(*(yield from self._generate(prompt, room, rng)))
        thought: Tokens = ()
        if thinks:
            closing = self._chat.encode("</think>")[-1]
            thought, ended = yield from self._generate(prompt, room, rng, until=closing)
            if thought[-1:] != (closing,):
                return self._written(thought, ended)
            thought += self._chat.encode("\n\n")[: room - len(thought)]
        prompt, room = prompt + thought, room - len(thought)
        if method == "scored":
            reply = yield from self._choose(request, prompt, rng)
            return self._written(thought + reply[:room], len(reply) <= room)
        reply, ended = yield from self._generate(prompt, room, rng, self._grammars.matcher(request.shape))
        return self._written(thought + reply, ended)

    def _written(self, tokens: Tokens, ended: bool) -> Written:
        return Written(self._chat.decode(tokens), len(tokens), "stop" if ended else "length")

    def _generate(
        self, prompt: Tokens, room: int, rng: Rng, matcher: LLMatcher | None = None, until: int | None = None
    ) -> Generator[list[Query], list[Answer], tuple[Tokens, bool]]:
        reply: Tokens = ()
        while True:
            if matcher:
                forced = matcher.compute_ff_tokens()  # these need no pass of their own
                matcher.consume_tokens(forced)
                reply += tuple(forced)
                if checked(matcher).is_stopped() and len(reply) <= room:
                    return reply, True
            if len(reply) >= room:
                return reply[:room], False
            [answer] = yield [Query(prompt + reply)]
            scores = answer.log_probabilities[0].cpu().numpy().astype(np.float64)
            if matcher:
                allowed = np.flatnonzero(np.frombuffer(matcher.compute_logit_bias(), np.uint8)[: len(scores)])
                checked(matcher)
                token = int(allowed[self._sample(scores[allowed], rng)])
            else:
                token = self._sample(scores, rng)
            if token in self._chat.ends:
                return reply, True
            reply += (token,)
            if token == until:
                return reply, True
            if matcher:
                matcher.consume_token(token)

    def _choose(
        self, request: Request, prompt: Tokens, rng: Rng
    ) -> Generator[list[Query], list[Answer], Tokens]:
        """Draws each part in turn, by the probability of its whole text."""
        text = ""
        for number, part in enumerate(request.shape, 1):
            assert isinstance(part, OneOf)
            options = sorted({text + option for option in part.texts})
            if len(options) == 1:
                text = options[0]
                continue
            replies = [self._chat.encode(option) for option in options]
            if number == len(request.shape) and any(b.startswith(a) for a, b in pairwise(options)):
                replies = [(*reply, self._chat.ends[0]) for reply in replies]  # or "1" would include "10"
            scores = yield from self._score(request.adapter.id if request.adapter else "", prompt, replies)
            text = options[self._sample(scores, rng)]
        return self._chat.encode(text)

    def _score(
        self, adapter: str, prompt: Tokens, replies: list[Tokens]
    ) -> Generator[list[Query], list[Answer], Floats]:
        """Only probabilities are remembered, never a draw, so equal prompts still get their own replies."""
        key = digest(repr((adapter, prompt, replies)).encode())
        if key not in self._scores:
            common = reduce(lambda a, b: a[: shared_length(a, b)], (reply[:-1] for reply in replies))
            tails = [reply[len(common) :] for reply in replies]
            answers = yield [Query(prompt + common + tail[:-1], len(tail), tail) for tail in tails]
            self._scores[key] = np.array([float(answer.log_probabilities.sum()) for answer in answers])
        self._scores.move_to_end(key)
        if len(self._scores) > _MOST_REMEMBERED:
            self._scores.popitem(last=False)
        return self._scores[key]

    def _sample(self, scores: Floats, rng: Rng) -> int:
        return sample(scores, self._config.temperature, self._config.top_p, rng.random())


def sample(scores: Floats, temperature: float | None, top_p: float | None, draw: float) -> int:
    """The index at which the cumulative probability passes a draw from [0, 1)."""
    if not np.isfinite(scores.max()):
        raise FloatingPointError("the network's probabilities are not numbers")
    if temperature == 0:
        return int(scores.argmax())
    weights = np.exp((scores - scores.max()) / (temperature or 1.0))
    if top_p is not None and top_p < 1:
        order = np.argsort(-weights, kind="stable")
        kept = np.searchsorted(np.cumsum(weights[order]), top_p * weights.sum()) + 1
        weights[order[kept:]] = 0
    cumulative = np.cumsum(weights)
    return int(np.searchsorted(cumulative, draw * cumulative[-1], side="right"))
