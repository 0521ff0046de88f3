"""Reads in an outside agent's requests which of its skills are listed, and which are loaded."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from selfgym.agents.outside.proxy.calls import ProxiedCalls
from selfgym.agents.outside.setup import AgentSetup
from selfgym.agents.relayed_calls import RelayedCalls
from selfgym.agents.skills_on_demand import MOST_REPLIES_TO_TRIGGER
from selfgym.core.blob import Blob
from selfgym.core.episode import SkillUse
from selfgym.core.front_matter import body_of, front_matter_of
from selfgym.core.messages import Message, Prompt, ToolResult
from selfgym.core.passages import passages_of
from selfgym.core.snapshot import HOME, Snapshot, adapter_of, blobs_of
from selfgym.models.remote.relay import AgentRequest, Listener

KNOWN = "it was known whether the skill is triggered."
_FIRST = 6  # An agent may read only the start of a skill, so that is what is looked for.
_MOST_OWN = 40
_TELLING = 24  # A shorter passage may be in a request by chance.


class _Signs(NamedTuple):
    listing: re.Pattern[str]
    first: Sequence[str]  # Its text begins with these passages.
    own: Sequence[str]  # No other skill has these.
    naming: re.Pattern[str]  # A call that opens it matches this.


class SkillWatch:
    def __init__(self, snapshot: Snapshot, folder: str | None) -> None:
        """`folder` is where the agent's home has its skills."""
        found = blobs_of(snapshot, f"{HOME}{folder}/").items() if folder else ()
        skills = ((path.split("/")[-2], blob) for path, blob in found if path.endswith("/SKILL.md"))
        self._signs = _signs_of(tuple(skills))
        self._seen: set[str] = set()
        self._calls: set[str] = set()
        self._listed: dict[str, None] = {}
        self.loaded: dict[str, None] = {}
        self.task = ""  # What the task itself says proves nothing.

    @property
    def use(self) -> SkillUse:
        return SkillUse(tuple(sorted(self._listed)), tuple(self.loaded))

    def see(self, prompt: Prompt) -> None:
        if not self._signs:
            return
        texts = [*(each.content for each in prompt.messages if each.role != "assistant")]
        texts += [tool.description for tool in prompt.tools]
        self._calls.update(call.arguments for each in prompt.messages for call in each.tool_calls)
        new = "\n".join(text for text in texts if text not in self._seen)
        self._seen.update(texts)
        new = new.replace(self.task.strip(), "") if self.task.strip() else new
        for name, signs in self._signs.items():
            if name not in self._listed and name in new and signs.listing.search(new):
                self._listed[name] = None
            if name not in self.loaded and self._is_in(signs, new):
                self.loaded[name] = None

    def _is_in(self, signs: _Signs, text: str) -> bool:
        """A search through all skills finds a line of many, and skills may begin alike."""
        if 2 * sum(passage in text for passage in signs.first) <= len(signs.first) > 0:
            return False
        found = [passage for passage in signs.own if passage in text]
        is_own = any(len(passage) >= _TELLING for passage in found) or len(found) == len(signs.own) > 0
        return is_own or any(map(signs.naming.search, self._calls))


@lru_cache(maxsize=16)
def _signs_of(skills: tuple[tuple[str, Blob], ...]) -> dict[str, _Signs]:
    passages = {name: passages_of(body_of(blob.text)) for name, blob in skills}
    heads = {name: front_matter_of(blob.text) for name, blob in skills}
    listing = "\n".join(head.description for head in heads.values() if head)
    counts = Counter(passage for found in passages.values() for passage in found)
    signs = {}
    for name, found in passages.items():
        head, unlisted = heads[name], [passage for passage in found[:_MOST_OWN] if passage not in listing]
        names = "|".join(map(re.escape, {name, head.name if head else name}))
        signs[name] = _Signs(
            re.compile(rf"(?<![\w-])(?:{names})(?![\w-])"),
            unlisted[:_FIRST],
            [passage for passage in unlisted if counts[passage] == 1],
            re.compile(rf'(?<![\w-])(?:{names})/SKILL\.md|"(?:skill|name)": ?"(?:{names})"'),
        )
    return signs


class WatchedCalls(ProxiedCalls):
    """It keeps what a transcript needs, and spares the calls that follow once a trigger is known."""

    def __init__(
        self,
        engine: RelayedCalls,
        max_calls: int,
        setup: AgentSetup,
        snapshot: Snapshot,
        awaited: Sequence[str],
    ) -> None:
        """The episode ends once it is known whether one of the `awaited` skills is triggered."""
        super().__init__(engine, max_calls, setup.config, adapter_of(snapshot))
        self._awaited = awaited
        self.watch = SkillWatch(snapshot, setup.skills)
        self.results: dict[str, ToolResult] = {}  # By the id of the call.

    async def make(
        self, sent: AgentRequest, body: Mapping[str, Any], prompt: Prompt, listener: Listener
    ) -> None:
        self.watch.see(prompt)
        for result in _results_in(prompt.messages):
            self.results.setdefault(result.call_id, result)
        acted = sum(bool(call.reply.message.tool_calls) for call in self.answered) if self._awaited else 0
        if acted >= MOST_REPLIES_TO_TRIGGER or self.watch.loaded.keys() & self._awaited:
            self.limit = self.limit or KNOWN
        await super().make(sent, body, prompt, listener)


def _results_in(messages: Sequence[Message]) -> list[ToolResult]:
    return [result for message in messages if message.role == "tool" for result in message.tool_results]
