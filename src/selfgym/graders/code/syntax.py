"""What a piece of Python defines and uses. It is only parsed here, never run."""

import ast
import builtins
import re
import symtable
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from textwrap import dedent

BUILTINS = frozenset(dir(builtins))
NOT_PYTHON = (SyntaxError, ValueError, RecursionError, MemoryError)
_DEFINITION = re.compile(r"^(?:async def|def|class) (\w+)", re.M)


def defined_names(code: str) -> set[str]:
    """Its functions and classes, even if it has a syntax error."""
    return set(_DEFINITION.findall(code))


def parse(code: str) -> ast.Module:
    with _quietly():
        return ast.parse(code)


def is_python(code: str) -> bool:
    """The indented body of a function counts."""
    with suppress(*NOT_PYTHON):
        parse(dedent(code))
        return True
    return False


def global_names(code: str) -> tuple[set[str], set[str]]:
    """The names that it gives at its top level, and those that it needs from elsewhere, builtins included."""
    try:
        with _quietly():
            top = symtable.symtable(dedent(code), "code", "exec")
    except NOT_PYTHON:
        return defined_names(code), set()
    given = {each.get_name() for each in top.get_symbols() if each.is_assigned() or each.is_imported()}
    used, tables = set(), [top]
    for table in tables:
        tables += table.get_children()
        used |= {each.get_name() for each in table.get_symbols() if each.is_global() and each.is_referenced()}
    return given, used - given


@contextmanager
def _quietly() -> Iterator[None]:
    """Python warns of such things as an unknown escape in a string."""
    with warnings.catch_warnings(action="ignore"):
        yield
