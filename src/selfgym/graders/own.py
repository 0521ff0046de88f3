"""Grading by a function of the user's own."""

import asyncio
import copy
import ctypes
import inspect
import numbers
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from selfgym.core import own_grade
from selfgym.core.environment import is_usable_reward
from selfgym.core.errors import Fault, InputError
from selfgym.core.grade import Grade, Transcript
from selfgym.core.model import AskRole
from selfgym.core.text import clip, well_formed
from selfgym.graders.base import Expected, Grader

_LONGEST_TEXT = 8_000
_FIX = "Mend it and run the same command. No reply is paid for again."


class OwnGrader(Grader):
    reads = "reply"
    default_seconds = 60.0

    def __init__(self, name: str, seconds: float | None, function: Callable[..., Any], place: str) -> None:
        super().__init__(name, seconds)
        try:
            inspect.signature(function).bind("", {})
        except TypeError:
            raise InputError(
                f"{place}: {name} must take two arguments, as in: def grade(reply, row)"
            ) from None
        self._function = function

    async def grade(self, transcript: Transcript, expected: Expected, ask: AskRole) -> Grade:
        call = partial(self._function, transcript.answer or transcript.reply, copy.deepcopy(expected.row))
        try:
            async with asyncio.timeout(self.seconds) as clock:
                result = await _in_thread(call)
                if inspect.isawaitable(result):
                    result = await result
        except (Exception, SystemExit) as error:
            if clock.expired():
                problem = f"took more than {self.seconds:g} s. Raise tasks.grader_timeout, or mend it."
                raise Fault("grader", f"{self.name} {problem}") from None
            raise Fault("grader", f"{self.name} raised {_described(error)}. {_FIX}") from None
        return self._as_grade(result)

    def _as_grade(self, result: Any) -> Grade:
        grade = result if isinstance(result, own_grade.Grade) else own_grade.Grade(result)
        score: Any = grade.score
        if type(score).__module__ == "numpy" and score.ndim == 0:
            score = score.item()
        is_score = score is None or (isinstance(score, numbers.Real) and is_usable_reward(score))  # type: ignore[arg-type]
        if not is_score or not isinstance(grade.text, str):
            raise Fault(
                "grader",
                f"{self.name} returned {result!r:.100}. It must return a finite number, a bool, None or "
                f'selfgym.Grade(score, "text"). {_FIX}',
            )
        text = well_formed(clip(grade.text, _LONGEST_TEXT))
        if score is None:
            return Grade(None, note=f"{self.name} gave no score. {text}".strip())
        return Grade(float(score), text, note=clip(text, 300))


async def _in_thread(call: Callable[[], Any]) -> Any:
    """Unlike that of `asyncio.to_thread`, this thread cannot keep the program from ending."""
    outcome: Future[Any] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            # A future can carry neither of these to the event loop.
            is_special = isinstance(error, StopIteration) or not isinstance(error, Exception)
            outcome.set_exception(RuntimeError(repr(error)) if is_special else error)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        return await asyncio.wrap_future(outcome)
    finally:
        if not outcome.done():  # A loop that went on would slow down the whole run.
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
            )


def _described(error: BaseException) -> str:
    """The error, and the line of the user's function at which it arose."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [index for index, frame in enumerate(frames) if frame.filename == __file__]
    users = frames[own[-1] + 1 :]
    users = [frame for frame in users if frame.filename == users[0].filename]
    place = f" ({Path(users[-1].filename).name}, line {users[-1].lineno})" if users else ""
    return f"{type(error).__name__}: {clip(str(error), 300)}{place}"
