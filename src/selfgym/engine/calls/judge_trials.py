"""No episode that a judge will grade is paid for until that judge has passed its trial."""

import asyncio
from typing import TYPE_CHECKING

from msgspec.structs import replace

from selfgym.core.errors import RunStopped
from selfgym.core.messages import Reply, Request
from selfgym.core.model import Model
from selfgym.core.seeds import derive_seed
from selfgym.engine.calls.models import ModelRole
from selfgym.engine.calls.recorder import Recorder
from selfgym.store.records import JUDGE
from selfgym.store.writer import unused_call_name

if TYPE_CHECKING:
    from selfgym.graders.base import JudgeForm


class JudgeTrials:
    """The conditions of one command share this, so that a gate of many skills tries its judge once."""

    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._failures: dict[tuple[Model, JudgeForm], str] = {}

    async def require_passed(self, judge: ModelRole, form: "JudgeForm", recorder: Recorder) -> None:
        """The calls are stored and billed with the recorder's episode. A failure is not kept."""
        from selfgym.graders.trial import failure_in_trial

        async def ask(role: str, request: Request) -> Reply:
            seeded = replace(request, seed=derive_seed(0, request.messages[-1].content))
            return await recorder.call(JUDGE, role, unused_call_name("trial"), seeded)

        async with self._lock:
            if (judge.model, form) not in self._failures:
                self._failures[judge.model, form] = await failure_in_trial(form, ask)
        if failure := self._failures[judge.model, form]:
            raise RunStopped(
                f"{judge.config.name} cannot be the judge: it has failed a trial on a few easy examples.\n"
                f"{failure}\nName a stronger model under [judge], which gate and improve take in --config."
            )
