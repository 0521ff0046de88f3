"""What a task's tests need in order to run."""

import re
import sys

from selfgym.graders.code.syntax import BUILTINS, defined_names, global_names

SHOWN_TEST = "\n\nIt must pass tests such as this one:\n"  # In a prompt, one test follows this.
_FOR_PYTEST = re.compile(r"^[ \t]*+(?:async )?def test|^class Test|\bpytest\b|TestCase\b", re.M)
_IMPORT = re.compile(r"(?:^|;)[ \t]*+(?:from (\w+)[\w.]* import|import ([\w., ]+))", re.M)


def needs_pytest(tests: str) -> bool:
    return _FOR_PYTEST.search(tests) is not None


def libraries_in(code: str) -> set[str]:
    """What it imports beyond the standard library and the reply."""
    names = [part.split() for found in _IMPORT.finditer(code) for part in (found[1] or found[2]).split(",")]
    return {name[0].partition(".")[0] for name in names if name} - sys.stdlib_module_names - {"solution"}


def asked_names(prompt: str, reference: str, tests: str) -> list[str]:
    """The builtins that the task asks for, such as a `sum` of its own. The tests get Python's other ones."""
    if reference:
        return sorted(defined_names(reference) & BUILTINS)
    statement, _, shown = prompt.partition(SHOWN_TEST)
    named = re.findall(
        r"\b(?:def|function|called|named|[Ww]rite|[Ii]mplement|[Dd]efine|and) `?(\w+)[`(]", statement
    )
    asked = set(named) & BUILTINS
    if not asked and global_names(tests)[1] <= BUILTINS and "solution" not in tests:
        # The tests need nothing else of the reply, so the function to write is their innermost call.
        asked = set(re.findall(r"(\w+)\((?!\w+\()", (shown or tests).partition("==")[0])[:1])
    return sorted(asked & BUILTINS)
