"""Reads a row's tests: Python code, or inputs with the outputs that a program must print."""

import re
from collections.abc import Mapping
from typing import Any

from selfgym.graders.code.syntax import NOT_PYTHON, parse
from selfgym.tasks.questions.cells import BadCell

_INPUT_KEYS = ("input", "inputs", "stdin")
_OUTPUT_KEYS = ("output", "outputs", "stdout", "expected_output", "expected")
_FIX = 'Write them as: assert add(1, 2) == 3, or as: [{"input": "1 2", "output": "3"}]'


def read_tests(cells: Mapping[str, Any], setup: list[Any], entry_point: Any, prompt: Any) -> dict[str, Any]:
    """The row that the grader of code reads. It is hashed, so it has only the entries that it needs."""
    scripts, cases = [], []
    for column, cell in cells.items():
        items = cell if isinstance(cell, list) else [cell]
        try:
            if all(isinstance(item, Mapping) for item in items):
                cases += [case for item in items for case in _cases(item, entry_point)]
            else:
                scripts.append(_script([*setup, *items], entry_point))
        except BadCell as error:
            is_alone = len(cells) == 1
            other_fix = "" if is_alone else '. Or name the one column to run, with columns = { tests = "…" }'
            raise BadCell(f'its tests in "{column}" {error}{other_fix}') from None
    if not scripts and not cases:
        raise BadCell(f"it has no tests. {_FIX}")
    first, *others = dict.fromkeys(scripts or [""])
    row = {"tests": first, "entry_point": entry_point, "start": function_start(prompt, entry_point)}
    return row | {key: value for key, value in (("more_tests", others), ("cases", cases)) if value}


def function_start(prompt: Any, entry_point: Any) -> str | None:
    """The prompt, if it is code that starts the function to write."""
    if not entry_point or not isinstance(prompt, str):
        return None
    return prompt if re.search(rf"^def {re.escape(str(entry_point))}\(", prompt, re.M) else None


def _script(parts: list[Any], entry_point: Any) -> str:
    tests = "\n".join(part for part in parts if isinstance(part, str))
    if not all(isinstance(part, str) for part in parts) or not re.search(r"assert|raise|\.fail\(", tests):
        raise BadCell(f"are not Python code that asserts something. {_FIX}")
    try:
        parse(tests)
    except NOT_PYTHON as error:
        raise BadCell(f"are not valid Python: {error!s:.200}. Fix them") from None
    if (
        not entry_point
        and re.search(r"^def check\(", tests, re.M)
        and not re.search(r"(?<!def )\bcheck\(", tests)
    ):
        raise BadCell("define check(), and no column entry_point names the function to check. Add one")
    return tests


def _cases(item: Mapping[str, Any], entry_point: Any) -> list[list[str]]:
    """An object holds one input and its output, or a list of each."""
    if entry_point or item.get("fn_name") or item.get("testtype") == "functional":
        raise BadCell(f"are the arguments of a function, and no program's input. {_FIX}")
    given, right = (
        next((item[key] for key in keys if item.get(key) is not None), None)
        for keys in (_INPUT_KEYS, _OUTPUT_KEYS)
    )
    inputs, outputs = (
        (given, right) if isinstance(given, list) and isinstance(right, list) else ([given], [right])
    )
    if len(inputs) != len(outputs) or not all(isinstance(text, str) for text in (*inputs, *outputs)):
        raise BadCell(f"do not give each input and its output as text. {_FIX}")
    return [[str(text).replace("\r\n", "\n") for text in case] for case in zip(inputs, outputs, strict=True)]
