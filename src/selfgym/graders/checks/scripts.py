"""Functions of the user's in JavaScript or Python, as promptfoo's files have them, run in the sandbox."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import Path
from threading import Event
from typing import Any, Literal

from msgspec import Struct

from selfgym.core.errors import Fault, InputError
from selfgym.core.seeds import digest
from selfgym.core.text import clip, encode_json
from selfgym.graders.checks.kinds import Finding, Test
from selfgym.machines.sandbox import require_sandbox
from selfgym.machines.workers import Ended, ForkingWorker, LastingWorker, Raised, TooSlow
from selfgym.machines.workers.process import in_thread
from selfgym.machines.workers.sandboxed import host_program, own_python

Language = Literal["javascript", "python"]
_SECONDS = 30
_FOLDER = "/files"
_ENDED = {"error": "It ended its process."}
_CODE = (".js", ".cjs", ".mjs", ".py")
_loaded: set[tuple["Script", str]] = set()


class ScriptError(Exception):
    """The function has raised an error, or cannot be loaded."""


@dataclass(frozen=True)
class ScriptFiles:
    """The files that a function can import and read."""

    texts: Mapping[str, str]

    @cached_property
    def id(self) -> str:
        return digest(encode_json(dict(self.texts)))

    @cached_property
    def code_id(self) -> str:
        """This stays the same when only a skill or a prompt is edited."""
        return digest(encode_json({path: text for path, text in self.texts.items() if path.endswith(_CODE)}))


class Script(Struct, frozen=True):
    language: Language
    path: str = ""  # The function is in this file, or else `source` is its body.
    function: str = ""
    source: str = ""

    def require_loading(self, files: ScriptFiles) -> None:
        if (self, files.id) not in _loaded:
            self.call_now(files, None)
            _loaded.add((self, files.id))

    def call_now(self, files: ScriptFiles, arguments: Sequence[Any] | None) -> Any:
        """Without arguments, the function is only loaded. Raises ScriptError or InputError."""
        try:
            [outcome] = _outcomes(files, [(self, arguments)], _SECONDS)
        except Fault as fault:
            raise InputError(f"{self.language} cannot run in the sandbox. {fault.message}") from None
        return _value_of(outcome or {"error": f"It ran for more than {_SECONDS} s."})


Call = tuple[Script, Sequence[Any] | None]  # This is a function and its arguments.
Outcome = Mapping[str, Any] | None  # It has a "value" or an "error", and is None if the time ran out.


class ScriptPasses(Test, frozen=True):
    script: Script
    context: Mapping[str, Any]
    threshold: float | None = None

    def finding_in(self, outcome: Outcome) -> Finding:
        """Raises ScriptError or TimeoutError."""
        if outcome is None:
            raise TimeoutError
        result = _value_of(outcome)
        evidence = clip(f"It returned {encode_json(result).decode()}.", 500)
        if isinstance(result, dict) and (is_met := result.get("pass", result.get("pass_"))) is not None:
            return bool(is_met), clip(str(result.get("reason") or evidence), 500)
        if isinstance(result, bool):
            return result, evidence
        if isinstance(result, int | float):
            return result > 0 if self.threshold is None else result >= self.threshold, evidence
        raise ScriptError(f'{evidence} It must return true or false, a number, or an object with "pass".')


def _value_of(answer: Mapping[str, Any]) -> Any:
    if "error" in answer:
        raise ScriptError(clip(answer["error"], 500))
    return answer.get("value")


async def call_all(files: ScriptFiles, calls: Sequence[Call], seconds: float) -> list[Outcome]:
    return await in_thread(partial(_outcomes, files, calls, seconds)) if calls else []


def _outcomes(
    files: ScriptFiles, calls: Sequence[Call], seconds: float, given_up: Event | None = None
) -> list[Outcome]:
    """Those in JavaScript go to Node.js in one request, since the way there takes longer than most do."""
    together = [call for call in calls if call[0].language == "javascript"]
    from_node = iter(_in_node(files, together, seconds, given_up) if together else ())
    return [
        next(from_node) if call[0].language == "javascript" else _in_python(files, call, seconds, given_up)
        for call in calls
    ]


def _in_node(
    files: ScriptFiles, calls: Sequence[Call], seconds: float, given_up: Event | None
) -> list[Outcome]:
    request = {"folder": f"{_FOLDER}/{files.id}", "calls": list(map(_written, calls))}
    ask = partial(_node().ask_now, seconds=seconds, given_up=given_up)
    try:
        outcomes: list[Outcome] = ask(request) or ask(request | {"files": files.texts})
    except (TooSlow, Ended) as problem:
        if len(calls) == 1 or (given_up and given_up.is_set()):
            return [_ENDED if isinstance(problem, Ended) else None] * len(calls)
        # Asking for each by itself shows which one it was.
        return [_in_node(files, [call], seconds, given_up)[0] for call in calls]
    return outcomes


def _in_python(files: ScriptFiles, call: Call, seconds: float, given_up: Event | None) -> Outcome:
    folder = f"{_FOLDER}/{files.id}"
    needs = {folder: {"folder": folder, "files": files.texts}}
    try:
        outcome: Outcome = _python().ask_now(
            {"folder": folder, **_written(call)}, seconds, needs, None, given_up
        )
    except Raised as error:
        return {"error": error.message}
    except Ended:
        return _ENDED
    except TooSlow:
        return None
    return outcome


def _written(call: Call) -> dict[str, Any]:
    script, arguments = call
    return {"path": script.path, "function": script.function, "source": script.source, "arguments": arguments}


@cache
def _python() -> ForkingWorker:
    require_sandbox()
    return ForkingWorker(f"{__package__}.call_python", partial(own_python, _FOLDER))


@cache
def _node() -> LastingWorker:
    require_sandbox()
    if not (node := shutil.which("node")):
        raise InputError("JavaScript needs Node.js, and there is no `node` on the PATH. Install it.")
    source = Path(__file__).with_name("call_javascript.cjs").read_text("utf-8")
    return LastingWorker(partial(host_program, Path(node).resolve(), "-e", source))
