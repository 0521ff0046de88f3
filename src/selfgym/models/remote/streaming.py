"""Whether to go on streaming from a server whose streams do not report their usage."""

import logging
from typing import Literal

from selfgym.models.apis.base import Api

_STREAMS_WITHOUT_USAGE = 5


class StreamFallback:
    """Some servers report usage only when they do not stream, so this tries whole replies on them.

    One stream with usage proves that the server is not of that kind, and streaming then stays on for good.
    """

    def __init__(self, api: Api) -> None:
        self._api = api
        self._state: Literal["watching", "not streaming", "settled"] = "watching"
        self._missed = 0

    def observe(self, was_streamed: bool, has_usage: bool) -> None:
        """Takes note of a reply that arrived whole."""
        if was_streamed and has_usage:
            self.keep_streaming()
        elif was_streamed and self._state == "watching":
            self._missed += 1
            if self._missed == _STREAMS_WITHOUT_USAGE:
                self._stop_streaming()
        elif not was_streamed and not has_usage and self._state == "not streaming":
            self.keep_streaming()  # This server never reports usage.

    def timed_out(self) -> None:
        """Without streaming, `timeout` covers a whole reply. Losing replies is worse than losing usage."""
        if self._state == "not streaming":
            self.keep_streaming()

    def keep_streaming(self) -> None:
        if self._state == "not streaming":
            self._api.extras |= {"stream"}
        self._state = "settled"

    def _stop_streaming(self) -> None:
        if "stream" not in self._api.extras:
            return
        self._state = "not streaming"
        self._api.extras -= {"stream"}
        logging.getLogger("selfgym").warning(
            "No streamed reply of %s has reported its usage, so selfgym now asks for whole replies. It "
            "streams again if those lack usage too, or if one times out.",
            self._api.config.name,
        )
