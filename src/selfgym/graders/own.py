"""Grading by a function of the user's own."""

import asyncio
import copy
import inspect
from collections.abc import Callable
from contextlib import closing
from functools import partial
from typing import Any

from selfgym.core.errors import Fault, InputError
from selfgym.core.grade import Grade, Transcript
from selfgym.core.model import AskRole
from selfgym.core.threads import OwnThread, described
from selfgym.graders.base import Expected, Grader
from selfgym.graders.returned import MEND_IT, returned_grade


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
                with closing(OwnThread()) as thread:
                    result = await thread.run(call)
                if inspect.isawaitable(result):
                    result = await result
        except (Exception, SystemExit) as error:
            if clock.expired():
                problem = f"took more than {self.seconds:g} s. Raise tasks.grader_timeout, or mend it."
                raise Fault("grader", f"{self.name} {problem}") from None
            raise Fault("grader", f"{self.name} raised {described(error)}. {MEND_IT}") from None
        return returned_grade(result, self.name)
