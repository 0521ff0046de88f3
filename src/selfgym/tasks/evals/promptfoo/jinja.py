"""Jinja's sandbox, with limits on the work and the text that a template can make."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sized
from functools import lru_cache
from typing import Any

from jinja2 import ChainableUndefined, Template, nodes
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment

_MOST_STEPS = 200_000  # These are the rounds of loops, and calls.
_LONGEST = 20_000_000


class BoundedJinja(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def __init__(self, shown: Callable[[Any], str], filters: Mapping[str, Callable[..., Any]]) -> None:
        super().__init__(undefined=ChainableUndefined, keep_trailing_newline=True, finalize=shown)
        self.filters |= {**filters, "counted": self._counted}
        self._compiled = lru_cache(maxsize=256)(self._with_counted_loops)
        self._rendering = threading.local()

    def filled(self, template: str, variables: Mapping[str, Any]) -> str:
        self._rendering.steps = 0
        pieces, length = [], 0
        for piece in self._compiled(template).generate(variables):
            pieces.append(piece)
            _require_short(length := length + len(piece))
        return "".join(pieces)

    def call(self, context: Context, function: Any, /, *arguments: Any, **options: Any) -> Any:
        self._step()
        return super().call(context, function, *arguments, **options)

    def call_binop(self, context: Context, operator: str, left: Any, right: Any) -> Any:
        if operator == "**":  # Nunjucks has only floats, which cannot grow without end.
            return float(left) ** right
        for repeated, count in ((left, right), (right, left)):
            if isinstance(repeated, Sized) and isinstance(count, int):
                _require_short(len(repeated) * count)
        return left * right

    def _with_counted_loops(self, template: str) -> Template:
        tree = self.parse(template)
        for loop in list(tree.find_all(nodes.For)):
            loop.iter = nodes.Filter(loop.iter, "counted", [], [], None, None, environment=self)
        return self.from_string(tree)

    def _counted(self, items: Iterable[Any]) -> Iterator[Any]:
        for item in items:
            self._step()
            yield item

    def _step(self) -> None:
        self._rendering.steps += 1
        if self._rendering.steps > _MOST_STEPS:
            raise OverflowError(f"it takes more than {_MOST_STEPS:,} steps")


def _require_short(length: int) -> None:
    if length > _LONGEST:
        raise OverflowError(f"it makes more than {_LONGEST:,} characters")
