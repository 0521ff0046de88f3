"""Has pytest run the test functions and classes that the tests have defined."""

from __future__ import annotations

import asyncio
import inspect
import os
import re
import types
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from selfgym.graders.code.sandboxed.guards import Guards
from selfgym.graders.code.sandboxed.outcomes import (
    TESTS,
    CannotCheck,
    is_from_tests,
    own_frames,
    why_unchecked,
)
from selfgym.graders.code.sandboxed.run_tests import answer as run_tests
from selfgym.graders.code.sandboxed.run_tests import prepare as import_libraries

_NEEDLESS = ("cacheprovider", "stepwise", "faulthandler", "doctest", "junitxml", "pastebin")
_OPTIONS = ["-x", "-s", "--assert=plain", "--tb=no", "--noconftest", "--disable-plugin-autoload"]
_OPTIONS += ["-c", os.devnull, *(f"-pno:{name}" for name in _NEEDLESS)]
# Otherwise pytest passes over a class that it cannot make.
_OPTIONS += ["-W", "ignore", "-W", "error::pytest.PytestCollectionWarning"]
_FILE = Path("/harness", TESTS)
vars(pytest)["main"] = lambda *_, **__: 0  # The tests may call it on their own file.
_sessions: list[pytest.Session] = []


class _Plugin:
    """It gives pytest a module that has already run, and keeps what came of each test."""

    def __init__(self, module: types.ModuleType) -> None:
        self._module = module
        self.failure: BaseException | None = None
        self.cause = ""  # This says why some test was not run.

    def pytest_pycollect_makemodule(self, module_path: Path, parent: pytest.Collector) -> pytest.Module:
        collector = pytest.Module.from_parent(parent, path=module_path)
        collector.obj = self._module
        return collector

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if not report.passed:
            self.cause = f"pytest cannot collect the tests: {report.longreprtext[-300:]}"

    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> bool:
        """Without a plugin pytest runs no coroutine, and it only warns of a test that returns False."""
        names = pyfuncitem._fixtureinfo.argnames
        result = pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names})
        if inspect.iscoroutine(result):
            result = asyncio.run(result)
        assert result is not False, f"{pyfuncitem.name} returned False."
        return True

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Any:
        report = yield
        error = call.excinfo and call.excinfo.value
        if isinstance(error, pytest.FixtureLookupError):
            self.cause = f'A test needs the fixture "{error.argname}", which nothing defines.'
        elif error and (cause := why_unchecked(error)):
            self.cause = cause
        elif error and report.failed and call.when == "setup" and not own_frames(error):
            self.cause = f"pytest cannot set a test up: {error!s:.300}"
        elif report.failed:
            self.failure = self.failure or error or AssertionError(report.longreprtext)
        return report


def prepare(libraries: list[str]) -> None:
    """Most of a short run of pytest is the start of its session, so each fork goes on with this one."""
    import_libraries(libraries)
    _make_file()
    arguments = [*_OPTIONS, f"--rootdir={_FILE.parent}", f"--confcutdir={_FILE.parent}", str(_FILE)]
    config = pytest.Config.fromdictargs({}, arguments)
    _sessions.append(pytest.Session.from_config(config))
    config.hook.pytest_configure.call_historic(kwargs={"config": config})
    config.hook.pytest_sessionstart(session=_sessions[0])


def answer(job: dict[str, Any]) -> tuple[str, str]:
    return run_tests(job, run_with_pytest)


def _make_file() -> None:
    _FILE.parent.mkdir(exist_ok=True)
    _FILE.touch()


def run_with_pytest(
    source: str, defined: dict[str, Any], candidate: Callable[[], Any], guards: Guards
) -> None:
    """`defined` has none of the reply's names, so that its own tests are not run."""
    _make_file()
    module = types.ModuleType("tests")
    vars(module).update(
        {name: value for name, value in defined.items() if not _is_helper(name, value, source)}
    )
    module.__file__ = str(_FILE)
    for kind in (unittest.SkipTest, pytest.skip.Exception, pytest.xfail.Exception, pytest.exit.Exception):
        guards.reserve(kind)
    plugin, fixtures = _Plugin(module), types.ModuleType("candidates")
    if candidate() is not None:
        # An argument that a test calls is the function to check, unless the tests give it a value.
        for name in {"candidate", *re.findall(r"def test\w*\((?:self, *)?(\w+)\)", source)}:
            if name == "candidate" or f"{name}(" in source:
                setattr(fixtures, name, pytest.fixture(name=name)(lambda: candidate()))
    is_whole = _run_session(plugin, fixtures)
    if plugin.failure:
        guards.failure = plugin.failure
    elif plugin.cause:
        raise CannotCheck(plugin.cause)
    elif not is_whole:
        raise AssertionError("Some tests failed, or the code broke them off.")


def _run_session(plugin: _Plugin, fixtures: types.ModuleType) -> bool:
    """Whether every test has run and none has failed."""
    [session] = _sessions
    try:
        session.config.pluginmanager.register(plugin)
        session.config.pluginmanager.register(fixtures)
        session.config.hook.pytest_collection(session=session)
        session.config.hook.pytest_runtestloop(session=session)
    except session.Failed:
        return False
    except (KeyboardInterrupt, pytest.exit.Exception) as error:
        if is_from_tests(error):
            plugin.cause = plugin.cause or f"The tests were broken off: {error!s:.300}"
        return False
    except Exception as error:
        plugin.cause = plugin.cause or f"pytest has failed: {error!r:.300}"
    return not session.testsfailed


def _is_helper(name: str, value: Any, source: str) -> bool:
    """A function such as `test_case(given, right)`, which the tests call themselves, takes no fixtures."""
    if not name.startswith("test") or not inspect.isfunction(value) or hasattr(value, "pytestmark"):
        return False
    return bool(inspect.signature(value).parameters and re.search(rf"(?<!def )\b{value.__name__}\(", source))
