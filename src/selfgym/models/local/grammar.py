"""A reply's shape as an llguidance grammar."""

import json
from functools import cached_property
from itertools import groupby
from typing import Any

import llguidance
import llguidance.hf

from selfgym.core.errors import Fault
from selfgym.core.shapes import JsonShape, OneOf, Pattern, ReplyShape
from selfgym.core.text import clip
from selfgym.models.local.chat import Chat

# If whitespace were free, a small model could write it for ever.
_JSON_STYLE = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}


class Grammars:
    def __init__(self, chat: Chat, vocabulary_size: int) -> None:
        self._chat = chat
        self._vocabulary_size = max(vocabulary_size, len(chat.tokenizer))

    @cached_property
    def _tokenizer(self) -> Any:
        return llguidance.hf.from_tokenizer(
            self._chat.tokenizer, self._vocabulary_size, self._chat.end_tokens
        )

    def matcher(self, shape: ReplyShape) -> llguidance.LLMatcher:
        matcher = llguidance.LLMatcher(self._tokenizer, lark(shape), log_level=0)
        check_matcher(matcher)
        return matcher


def check_matcher(matcher: llguidance.LLMatcher) -> None:
    """llguidance records an error in the matcher instead of raising it."""
    if matcher.is_error():
        reason = clip(matcher.get_error(), 400)
        raise Fault("provider", f'The reply format cannot be enforced. Try decoder = "free". {reason}')


def lark(shape: ReplyShape) -> str:
    """The shape as a grammar in llguidance's Lark syntax, where upper-case names are terminals.

    Neighbouring texts and patterns become one terminal, because the lexer is greedy and never backtracks.
    """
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
