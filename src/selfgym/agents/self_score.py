"""Asking the agent how it has done, after an episode whose prompts did not."""

import dataclasses

from msgspec.structs import replace

from selfgym.agents.base import Attempt, Calls
from selfgym.core.environment import Opening
from selfgym.core.grade import written_out
from selfgym.core.messages import Message, Request
from selfgym.core.seeds import derive_seed
from selfgym.core.snapshot import Snapshot, adapter_of
from selfgym.core.text import clip
from selfgym.core.thinking import without_thinking
from selfgym.replies.parsing import find_score

_QUESTION = """You were the agent in this episode.

{episode}

How probable is it, from 0 to 1, that you did all that was asked, and kept to your instructions? End with:
Score: <NUMBER>"""


async def with_self_score(
    attempt: Attempt, opening: Opening, snapshot: Snapshot, calls: Calls, room: int
) -> Attempt:
    """The last step gets the score. `room` is the most tokens of a prompt."""
    *earlier, last = attempt.steps
    if last.self_score is not None:
        return attempt
    rules = [f"Instructions: {each.content}" for each in opening.messages if each.role == "system"]
    episode = "\n".join([*rules, written_out(attempt.transcript(opening).messages)])
    prompt = Message(
        "user", _QUESTION.format(episode=clip(episode, room))
    )  # A token is at least a character.
    request = Request((prompt,), seed=derive_seed(calls.seed, "self-score"), adapter=adapter_of(snapshot))
    reply = await calls.ask(calls.key("self-score"), request)
    score = find_score(without_thinking(reply.text))
    if score is None or not 0 <= score <= 1:
        return attempt
    return dataclasses.replace(attempt, steps=(*earlier, replace(last, self_score=score)))
