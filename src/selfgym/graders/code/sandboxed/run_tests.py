"""Runs a reply's code and then its tests, which share their names as in one script."""

from __future__ import annotations

import ast
import builtins
import importlib
import linecache
import math
import os
import re
import resource
import site
import sys
import types
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from selfgym.graders.code.sandboxed.guards import Guards
from selfgym.graders.code.sandboxed.outcomes import (
    SOLUTION,
    TESTS,
    CannotCheck,
    described,
    is_from_tests,
    why_unchecked,
)
from selfgym.graders.code.sandboxed.recursion import discount_own_frames
from selfgym.graders.code.sandboxed.rewriting import (
    FUNCTIONS,
    GUARDS,
    Rewriter,
    bound_names,
    is_check,
    own_name,
)
from selfgym.machines.init import lower_limit

_USUAL_MODULES = ("bisect", "collections", "copy", "functools", "heapq", "itertools", "random", "string")
_KEPT_ERROR = 2_000
# It gets the tests' source, the names that they define, a way to get the function to check, and the guards.
RunFunctions = Callable[[str, dict[str, Any], Callable[[], Any], Guards], None]
# A test runner calls functions with such names by itself.
_CALLED_BY_NAME = re.compile(r"test|(?:setup|teardown)|pytest_", re.I)


def run(source: str, name: str, names: dict[str, Any], tree: ast.Module | None = None) -> None:
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)  # For tracebacks.
    exec(compile(tree or source, name, "exec", dont_inherit=True), names)


def require_all_called(tree: ast.Module, entry_point: str | None) -> None:
    """A function that checks something and needs no more than the reply is a test, whatever its name."""
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} | {
        "check" if entry_point else ""
    }
    for node in tree.body:
        if not isinstance(node, FUNCTIONS) or node.decorator_list or _CALLED_BY_NAME.match(node.name):
            continue
        needed = [each.arg for each in node.args.args[: len(node.args.args) - len(node.args.defaults)]]
        asserts = any(is_check(inner) and not isinstance(inner, ast.If) for inner in ast.walk(node))
        if asserts and node.name not in used and needed in ([], ["candidate"]):
            raise CannotCheck(f"Nothing calls the tests' function {node.name}. Call it, or name it test_….")


def imported_modules(tree: ast.Module) -> list[types.ModuleType]:
    """They are imported before the reply runs, so that the lack of one is not blamed on that."""
    names = []
    for node in tree.body:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names.append(node.module)
    return [importlib.import_module(name) for name in names if name != "solution"]


def unimported_modules(tree: ast.Module) -> dict[str, types.ModuleType]:
    """Some tests use a module such as `math` and count on the reply to import it."""
    nodes = list(ast.walk(tree))
    owners = {getattr(node.value, "id", "") for node in nodes if isinstance(node, ast.Attribute)}
    known = {*getattr(sys, "stdlib_module_names", ("math", "sys")), "pytest"}
    return {name: importlib.import_module(name) for name in (owners & known) - bound_names(tree)}


def load_reply(code: str, names: dict[str, Any], modules: list[Any]) -> None:
    """Whatever it replaces in the modules that the tests use is put back."""
    saved = [(module, dict(vars(module))) for module in modules]
    run(code, SOLUTION, names)
    for module, attributes in saved:
        for name, value in attributes.items():
            if callable(value) and vars(module).get(name) is not value:
                setattr(module, name, value)


def given_helpers(start: str | None, entry_point: str | None) -> list[ast.stmt]:
    """The finished functions of the task's prompt, which the reply must not replace for the tests."""
    try:
        body = ast.parse(f"{start}\n    pass" if start else "").body
    except SyntaxError:
        return []
    functions = (node for node in body if isinstance(node, FUNCTIONS) and node.name != entry_point)
    return [node for node in functions if any(isinstance(inner, ast.Return) for inner in ast.walk(node))]


def shared_names(tree: ast.Module, names: dict[str, Any]) -> set[str]:
    """The tests' own functions and imports that would replace something of the reply's."""
    own = {node.name for node in tree.body if isinstance(node, FUNCTIONS) and not node.decorator_list}
    for node in tree.body:
        if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and node.module != "solution"):
            own |= {alias.asname or alias.name for alias in node.names}
    return (own & names.keys()) - {node.arg for node in ast.walk(tree) if isinstance(node, ast.arg)}


def run_as_script(source: str, names: dict[str, Any], tree: ast.Module) -> None:
    try:
        run(source, TESTS, names, tree)
    except SystemExit as error:
        if error.code or not is_from_tests(error):
            raise
        frame = error.__traceback__
        while frame and frame.tb_frame.f_code.co_filename != TESTS:
            frame = frame.tb_next
        if frame and frame.tb_lineno < tree.body[-1].lineno:
            raise CannotCheck(f"The tests exit at their line {frame.tb_lineno}, before their end.") from None


def run_all(job: dict[str, Any], guards: Guards, run_functions: RunFunctions | None) -> None:
    source, entry_point = job["tests"], job["entry_point"]
    tree = ast.parse(source, TESTS)
    require_all_called(tree, entry_point)
    words = set(re.findall(r"\w+", source))
    own_functions = {node.name for node in tree.body if isinstance(node, FUNCTIONS)}
    if entry_point in own_functions - {"check"}:
        raise CannotCheck(f"The tests define {entry_point} themselves. Remove it from them.")
    unimported = unimported_modules(tree)
    modules = [builtins, *imported_modules(tree), *unimported.values()]
    if "unittest" in sys.modules:
        vars(sys.modules["unittest"])["main"] = lambda *_, **__: None  # Its tests are run afterwards.
        modules.append(sys.modules["unittest"].TestCase)

    lower_limit(resource.RLIMIT_CPU, math.ceil(job["seconds"] + sum(os.times()[:2])))
    module = sys.modules["solution"] = types.ModuleType("solution")  # Its `__main__` block does not run.
    names = vars(module)
    load_reply(job["code"], names, modules)
    of_reply = dict(names)

    for name, real in unimported.items():
        # `from datetime import datetime` gives the tests what they mean, and so does an object to be written.
        if name not in names or hasattr(real, "isclose"):
            names[name] = real
    helpers = [node for node in given_helpers(job["start"], entry_point) if bound_names(node) & words]
    tree.body[:0] = [node for node in helpers if getattr(node, "name", "") in words - own_functions]
    renamed = shared_names(tree, names)
    tree = Rewriter(tree, [entry_point, *job["asked"]], renamed).visit(tree)
    sys.modules["__main__"] = module
    names.update({"__name__": "__main__", "__file__": TESTS, GUARDS: guards})
    run_as_script(source, names, tree)

    defined = {name: value for name, value in names.items() if of_reply.get(name) is not value}
    for name, value in defined.items():
        is_check_function = re.fullmatch(rf"(?:check|{own_name('check')})(?:_at_line_\d+)?", name)
        if entry_point and is_check_function and value(eval(entry_point, names)) is False:
            raise AssertionError("check() returned False.")
    if run_functions:
        run_functions(source, defined, lambda: eval(entry_point, names) if entry_point else None, guards)
    offered = {name for name in of_reply if not name.startswith("__")} - own_functions
    if not (entry_point or offered & words or "solution" in words or guards.failure):
        raise CannotCheck("The tests pass without using anything that the reply defines.")


def prepare(libraries: list[str]) -> None:
    site.setquit()
    for name in (*_USUAL_MODULES, *libraries):
        with suppress(ImportError):  # The tests that need it will say so.
            importlib.import_module(name)


def answer(job: dict[str, Any], run_functions: RunFunctions | None = None) -> tuple[str, str]:
    """Returns how a test has failed, and else why one could not be run. Both are empty if all have passed."""
    discount_own_frames()
    guards = Guards()
    failure, cause = None, ""
    if "numpy.random" in sys.modules:  # Otherwise every fork would draw the same numbers.
        sys.modules["numpy.random"].seed()
    try:
        run_all(job, guards, run_functions)
    except BaseException as error:
        cause = why_unchecked(error) or ""
        failure = None if cause else error
    if failure := failure or guards.failure:
        return described(failure)[-_KEPT_ERROR:], ""
    if not cause and not guards.has_checked:
        cause = "No assertion of the tests was reached. Have them call their checks."
    return "", cause[:_KEPT_ERROR]
