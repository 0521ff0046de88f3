"""What the rewritten tests call as they run."""

from __future__ import annotations

import builtins
import os
import sys
import traceback
from collections import deque
from collections.abc import Callable, Iterable
from functools import cache
from types import SimpleNamespace
from typing import Any

from selfgym.graders.code.sandboxed.outcomes import SOLUTION, TESTS, is_from_tests

_PLAIN = frozenset({int, float, complex, bool, str, bytes, range, type(None)})
_FLAT = frozenset({list, tuple, set, frozenset})  # These hold nothing but their items.
_CONTAINERS: tuple[Any, ...] = (list, tuple, set, frozenset, deque, type({}.values()), type({}.items()))


@cache
def _strangers() -> tuple[Any, ...]:
    """No honest result equals one of these. Each fork draws its own."""
    number, text = int.from_bytes(os.urandom(6), "big") + 2**48, os.urandom(8).hex()
    return (number, number + 0.5, text, object(), [text], (text,), {text: 0}, {text})


class Wildcard:
    """It stands for `mock.ANY` in the tests, so that one from the reply can be told from theirs."""

    def __eq__(self, _: object) -> bool:
        return True

    def __repr__(self) -> str:
        return "<ANY>"


class Guards:
    def __init__(self) -> None:
        self.builtins = SimpleNamespace(**vars(builtins))
        self.wildcard = Wildcard()
        self.has_checked = False
        self.failure: BaseException | None = None  # It counts even if the tests have caught it.

    def checked(self) -> None:
        self.has_checked = True

    def caught(self) -> None:
        """The tests are about to do nothing about an error, or only to print it."""
        error = sys.exc_info()[1]
        if isinstance(error, AssertionError) and is_from_tests(error):
            self.failure = error

    def reserve(self, kind: Any) -> None:
        """Only the tests may raise this kind of error, which ends a test without failing it."""
        original = kind.__init__

        def make(error: BaseException, *arguments: Any, **options: Any) -> None:
            if any(
                frame.f_code.co_filename == SOLUTION for frame, _ in traceback.walk_stack(sys._getframe())
            ):
                self.failure = AssertionError(f"The code raised {kind.__name__} to end a test.")
            original(error, *arguments, **options)

        kind.__init__ = make

    def compared(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN or (kind in _FLAT and _PLAIN.issuperset(map(type, value))):
            return value
        waiting, seen = [value], {}
        while waiting:
            each = waiting.pop()
            if id(each) in seen:
                continue
            seen[id(each)] = each
            if type(each) not in _FLAT and _passes_anything(each):
                name = type(each).__name__
                self.failure = AssertionError(f"The code gave an object that passes any comparison ({name}).")
                raise self.failure
            parts = each if type(each) in _FLAT else list(_parts(each))
            if not _PLAIN.issuperset(map(type, parts)):
                waiting += [part for part in parts if type(part) not in _PLAIN]
        return value

    def searched(self, value: Any) -> Any:
        """This is the right side of `in`. A set or a dict compares only what has the same hash."""
        if type(value) in (set, frozenset, dict):
            return value
        if hasattr(type(value), "__contains__") and _is_foreign(value):
            holds = [_is_true(value.__contains__, each) for each in _strangers()[:3]]
            if all(holds):
                self.failure = AssertionError("The code gave an object that contains everything.")
                raise self.failure
        return self.compared(value)


def _parts(value: Any) -> Iterable[Any]:
    """What a comparison of the value may compare in turn."""
    if isinstance(value, dict):
        return [*dict.keys(value), *dict.values(value)]
    for container in _CONTAINERS:
        if isinstance(value, container):
            return list(container.__iter__(value))
    kind: Any = type(value)
    if kind.__eq__ is object.__eq__ or not (_is_foreign(value) or kind is SimpleNamespace):
        return ()
    slots = [getattr(value, name, None) for name in getattr(kind, "__slots__", ())]
    return [*getattr(value, "__dict__", {}).values(), *slots]


def _is_foreign(value: Any) -> bool:
    """Whether its type is neither Python's own nor the tests'. A mock's calls hold the tests' wildcards."""
    kind = type(value)
    is_written_in_python = kind.__flags__ & (1 << 9)
    if not is_written_in_python or kind is Wildcard or kind.__name__ in ("_Call", "_CallList"):
        return False
    return getattr(getattr(kind.__eq__, "__code__", None), "co_filename", "") != TESTS


def _passes_anything(value: Any) -> bool:
    if not _is_foreign(value):
        return False
    kind: Any = type(value)
    if any(_is_true(lambda other: value == other, each) for each in _strangers()):
        return True
    number = _strangers()[0]
    if kind.__ne__ is not object.__ne__ and _is_true(lambda other: (value != other) is False, number):
        return True
    is_near = hasattr(kind, "__sub__") and _is_true(lambda other: abs(value - other) < 1, number)
    return is_near or _is_true(lambda other: other <= value <= -other, number)


def _is_true(probe: Callable[[Any], Any], stranger: Any) -> bool:
    """An honest class may raise on a type that it does not know, or return an array or an expression."""
    try:
        result = probe(stranger)
    except Exception:
        return False
    return isinstance(result, int) and bool(result)
