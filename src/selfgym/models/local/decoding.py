"""Turning the network's probabilities into one reply.

Decoding is a generator: it yields queries and is sent their predictions. That lets the worker answer the
queries of many replies in one pass through the network.
"""

from collections import OrderedDict
from collections.abc import Generator, Sequence
from itertools import pairwise
from typing import Literal, NamedTuple, TypeVar

import numpy as np
from llguidance import LLMatcher
from msgspec.structs import replace

from selfgym.core.messages import Request
from selfgym.core.rng import Rng
from selfgym.core.seeds import digest
from selfgym.core.shapes import OneOf, ReplyShape
from selfgym.core.thinking import think_tags
from selfgym.models.config import ModelConfig
from selfgym.models.local.chat import Chat, Tokens
from selfgym.models.local.grammar import Grammars, check_matcher
from selfgym.models.local.readers import Prediction, Query, shared_length
from selfgym.models.local.sampling import Floats, Sampling

_MAX_SCORED_OPTIONS = 12  # For a longer list, a grammar is cheaper than scoring each option.
_MAX_CACHED_SCORES = 20_000
_ENDING_TOKENS = 64  # Reasoning is cut this far short of the token limit, to leave room for the last line.
_OPENING_TOKENS = 3  # A thought that the template opens begins within this many tokens of the prompt's end.

T = TypeVar("T")
Decoding = Generator[list[Query], list[Prediction], T]


class DecodedReply(NamedTuple):
    text: str
    tokens: Tokens
    finish: Literal["stop", "length"]
    method: str  # This is stored as the call's decoder.


class Decoder:
    def __init__(self, config: ModelConfig, sampling: Sampling, chat: Chat, vocabulary_size: int) -> None:
        self._config = config
        self._sampling = sampling
        self._chat = chat
        self._grammars = Grammars(chat, vocabulary_size)
        self._cached_scores: OrderedDict[str, Floats] = OrderedDict()

    def holds(self, request: Request) -> bool:
        """Whether the reply will be held to a form."""
        return bool(request.shape) and self._config.decoder != "free"

    def decode(
        self, request: Request, prompt: Tokens, thinks: bool, max_tokens: int
    ) -> Decoding[DecodedReply]:
        """If the model thinks, its thought is free, and only what follows is held to the request's shape."""
        rng = Rng(request.seed, "reply")
        if not self.holds(request):
            reply, ended = yield from self._generate(prompt, max_tokens, rng)
            return self._decoded(reply, ended, "free")
        if request.ending and self._config.decoder == "auto":
            return (yield from self._reason(request, prompt, max_tokens, rng))
        method = self._method(request.shape)
        thought: Tokens = ()
        if thinks:
            end_of_thought = self._chat.encode("</think>")[-1]
            thought, ended = yield from self._generate(prompt, max_tokens, rng, until=end_of_thought)
            if thought[-1:] != (end_of_thought,):
                return self._decoded(thought, ended, method)
            thought += self._chat.encode("\n\n")[: max_tokens - len(thought)]
        reply, ended = yield from self._fill(request, prompt + thought, max_tokens - len(thought), rng)
        return self._decoded(thought + reply, ended, method)

    def _reason(self, request: Request, prompt: Tokens, max_tokens: int, rng: Rng) -> Decoding[DecodedReply]:
        """Lets the model write until it stops, and then adds a last line if the reply lacks a proper one."""
        assert request.ending
        written, ended = yield from self._generate(prompt, max(0, max_tokens - _ENDING_TOKENS), rng)
        method = "reasoned" if ended else "hurried"
        text = self._chat.decode(written)
        # The template may have opened a thought.
        tags = list(think_tags(self._chat.decode(prompt[-_OPENING_TOKENS:]) + text))
        closing = "\n</think>" if tags and not tags[-1][1] else ""
        shape = request.ending(text + closing, not ended)
        if not shape:
            return self._decoded(written, ended, "reasoned")
        if text or closing:
            written = (written + self._chat.encode(f"{closing}\n\n"))[:max_tokens]
        held = replace(request, shape=shape)
        last_line, ended = yield from self._fill(held, prompt + written, max_tokens - len(written), rng)
        return self._decoded(written + last_line, ended, method)

    def _method(self, shape: ReplyShape) -> Literal["scored", "grammar"]:
        can_score = all(
            isinstance(part, OneOf) and 0 < len(part.texts) <= _MAX_SCORED_OPTIONS for part in shape
        )
        return "scored" if can_score and self._config.decoder != "grammar" else "grammar"

    def _fill(
        self, request: Request, prompt: Tokens, max_tokens: int, rng: Rng
    ) -> Decoding[tuple[Tokens, bool]]:
        """Writes a text of the request's shape. Returns what `_generate` does."""
        if self._method(request.shape) == "grammar":
            return (yield from self._generate(prompt, max_tokens, rng, self._grammars.matcher(request.shape)))
        reply = yield from self._choose(request, prompt, rng)
        return reply[:max_tokens], len(reply) <= max_tokens

    def _decoded(self, tokens: Tokens, ended: bool, method: str) -> DecodedReply:
        return DecodedReply(self._chat.decode(tokens), tokens, "stop" if ended else "length", method)

    def _generate(
        self,
        prompt: Tokens,
        max_tokens: int,
        rng: Rng,
        matcher: LLMatcher | None = None,
        until: int | None = None,
    ) -> Decoding[tuple[Tokens, bool]]:
        """Samples token by token. Returns the tokens, and whether they ended before `max_tokens` cut them."""
        reply: Tokens = ()
        while True:
            if matcher:
                forced = matcher.compute_ff_tokens()  # Where the grammar leaves no choice, no pass is needed.
                matcher.consume_tokens(forced)
                check_matcher(matcher)
                reply += tuple(forced)
                if matcher.is_stopped() and len(reply) <= max_tokens:
                    return reply, True
            if len(reply) >= max_tokens:
                return reply[:max_tokens], False
            [prediction] = yield [Query(prompt + reply)]
            token = self._sample_token(prediction, prompt + reply, matcher, rng)
            if token in self._chat.end_tokens:
                return reply, True
            reply += (token,)
            if token == until:
                return reply, True
            if matcher:
                matcher.consume_token(token)

    def _sample_token(self, prediction: Prediction, seen: Tokens, matcher: LLMatcher | None, rng: Rng) -> int:
        scores = self._sampling.penalised(prediction.scores[0].cpu().numpy().astype(np.float64), seen)
        if not matcher:
            return self._sample(scores, rng)
        is_allowed = np.frombuffer(matcher.compute_logit_bias(), np.uint8)[: len(scores)]
        check_matcher(matcher)
        allowed = np.flatnonzero(is_allowed)
        return int(allowed[self._sample(scores[allowed], rng)])

    def _choose(self, request: Request, prompt: Tokens, rng: Rng) -> Decoding[Tokens]:
        """Samples one option of each part of the shape in turn, by the probability of its whole text."""
        adapter_id = request.adapter.id if request.adapter else ""
        text = ""
        for number, part in enumerate(request.shape, 1):
            assert isinstance(part, OneOf)
            options = sorted({text + option for option in part.texts})
            if len(options) == 1:
                text = options[0]
                continue
            replies = [self._chat.encode(option) for option in options]
            is_last_part = number == len(request.shape)
            if is_last_part and any(longer.startswith(shorter) for shorter, longer in pairwise(options)):
                # Without an end token, the probability of "1" would include that of "10".
                replies = [(*reply, self._chat.end_tokens[0]) for reply in replies]
            scores = yield from self._score(adapter_id, prompt, replies)
            text = options[self._sample(scores, rng)]
        return self._chat.encode(text)

    def _score(self, adapter_id: str, prompt: Tokens, replies: list[Tokens]) -> Decoding[Floats]:
        """The log-probability of each reply, given the start that they share.

        Scores are cached but samples are not, so equal prompts still get independent replies.
        """
        key = digest(repr((adapter_id, prompt, replies)).encode())
        if key not in self._cached_scores:
            common = _common_start([reply[:-1] for reply in replies])
            tails = [reply[len(common) :] for reply in replies]
            predictions = yield [Query(prompt + common + tail[:-1], len(tail), tail) for tail in tails]
            self._cached_scores[key] = np.array([float(item.log_probabilities.sum()) for item in predictions])
        self._cached_scores.move_to_end(key)
        if len(self._cached_scores) > _MAX_CACHED_SCORES:
            self._cached_scores.popitem(last=False)
        return self._cached_scores[key]

    def _sample(self, scores: Floats, rng: Rng) -> int:
        return self._sampling.pick(scores, rng.random())


def _common_start(sequences: Sequence[Tokens]) -> Tokens:
    first = sequences[0]
    return first[: min(shared_length(first, other) for other in sequences)]
