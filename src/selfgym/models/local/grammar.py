"""A reply's shape as an llguidance grammar."""

import json
from functools import cached_property
from itertools import groupby
from typing import Any

import llguidance
import llguidance.hf

from selfgym.core.errors import Fault
from selfgym.core.model import JsonShape, OneOf, Pattern, ReplyShape
from selfgym.core.text import clip
from selfgym.models.local.chat import Chat

# With free whitespace, a small model can pad for ever.
_JSON_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class Grammars:
    def __init__(self, chat: Chat, vocabulary: int) -> None:
        self._chat = chat
        self._vocabulary = max(vocabulary, len(chat.tokenizer))

    @cached_property
    def _tokenizer(self) -> Any:
        return llguidance.hf.from_tokenizer(self._chat.tokenizer, self._vocabulary, self._chat.ends)

    def matcher(self, shape: ReplyShape) -> llguidance.LLMatcher:
        return checked(llguidance.LLMatcher(self._tokenizer, lark(shape), log_level=0))


def checked(matcher: llguidance.LLMatcher) -> llguidance.LLMatcher:
    if matcher.is_error():
        reason = clip(matcher.get_error(), 400)
        raise Fault("provider", f'The reply cannot be held to its form; try decoder = "free". {reason}')
    return matcher


def lark(shape: ReplyShape) -> str:
    """Neighbouring texts and patterns become one terminal, since the lexer never gives back what it took."""
    rules: dict[str, str] = {}
    for is_json, parts in groupby(shape, key=lambda part: isinstance(part, JsonShape)):
        if is_json:
            for part in parts:
                rules[f"part{len(rules)}"] = _expression(part)
        else:
            rules[f"PART{len(rules)}"] = " ".join(map(_expression, parts))
    return "\n".join([f"start: {' '.join(rules)}", *(f"{name}: {rule}" for name, rule in rules.items())])


def _expression(part: OneOf | Pattern | JsonShape) -> str:
    if isinstance(part, OneOf):
        return f"({' | '.join(json.dumps(text, ensure_ascii=False) for text in part.texts)})"
    if isinstance(part, Pattern):
        return f"/{llguidance.regex_to_lark(part.regex, 'dws')}/"
    return f"%json {json.dumps({'x-guidance': _JSON_STYLE, **part.schema}, default=dict)}"
