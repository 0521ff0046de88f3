"""The games' players and the tasks' solutions, in a model's place."""

from selfgym.core.messages import Reply, Request
from selfgym.core.model import Model

PLAYERS = ("random", "reference", "reader")
NOT_A_MODEL = "scripted (not a model)"


class ScriptedModel(Model):
    def __init__(self, player: str) -> None:
        self._player = player

    async def complete(self, request: Request) -> Reply:
        return Reply(
            request.script(self._player) if request.script else "",
            input_tokens=0,
            cached_tokens=0,
            cache_write_tokens=0,
            output_tokens=0,
            model=f"scripted/{self._player}",
            provider=NOT_A_MODEL,
        )
