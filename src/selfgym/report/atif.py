"""An episode in the Agent Trajectory Interchange Format, which Harbor reads and writes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from itertools import takewhile
from typing import Any

from selfgym.core.actions import END
from selfgym.core.episode import Episode
from selfgym.core.flat_messages import flat_messages, flat_tool
from selfgym.core.messages import Prompt, Reply
from selfgym.models.apis.base import arguments_to_send
from selfgym.replies import format_of
from selfgym.store.reader import Reader
from selfgym.store.tables import list_episodes

_COUNTS = {
    "prompt_tokens": "input_tokens",
    "completion_tokens": "output_tokens",
    "cached_tokens": "cached_tokens",
}
_PLACE = ("run", "suite", "learner", "view", "checkpoint", "task", "snapshot")


def trajectories(reader: Reader) -> Iterator[dict[str, Any]]:
    for listed in list_episodes(reader):
        episode = reader.episode(listed.id)
        if episode is None:
            continue
        extra = {name: getattr(listed, name) for name in _PLACE} | {"condition": reader.condition}
        hashes = reader.prompt_hashes("episode", listed.id)
        prompts = {name: reader.prompts.load(prompt_hash) for name, prompt_hash in hashes.items()}
        own = reader.calls_of_agent(listed.id)
        replies = {name: reply for name, reply in reader.replies("episode", listed.id).items() if name in own}
        yield _trajectory(listed.key, episode, replies, prompts, extra)


def _trajectory(
    key: str,
    episode: Episode,
    replies: Mapping[str, Reply],
    prompts: Mapping[str, Prompt],
    extra: Mapping[str, Any],
) -> dict[str, Any]:
    steps = list(_steps(episode, replies, prompts))
    own = list(replies.values())
    tools = max((prompts[name].tools for name in replies if name in prompts), key=len, default=())
    totals = {f"total_{theirs}": _total(own, ours) for theirs, ours in _COUNTS.items()}
    return {
        "schema_version": "ATIF-v1.6",
        "session_id": key,
        "agent": {
            "name": "selfgym",
            "version": version("selfgym"),
            "model_name": own[0].model if own else None,
            **({"tool_definitions": list(map(flat_tool, tools))} if tools else {}),
        },
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "final_metrics": {**totals, "total_steps": len(steps)},
        "extra": {"score": episode.score, "status": episode.status, **extra},
    }


def _steps(
    episode: Episode, replies: Mapping[str, Reply], prompts: Mapping[str, Prompt]
) -> Iterator[dict[str, Any]]:
    """The system step leaves out the snapshot's text. Each turn has its whole request in `extra.messages`."""
    reply_format = format_of(episode.briefing)
    in_shell = reply_format.runs_commands
    yield {"source": "system", "message": f"{episode.briefing.rules}\n\n{reply_format.instructions}"}
    played = [step.call for step in episode.steps if step.call]
    relayed = [name for name in replies if name in prompts and "!" not in name]
    with_tools = _turns_with_tools(played or relayed, replies, prompts)
    has_results = False
    for index, step in enumerate(episode.steps):
        prompt = prompts.get(step.call)
        if has_results and prompt and not in_shell:  # The results have been shown, so only the rest is new.
            latest = list(takewhile(lambda message: message.role == "user", reversed(prompt.messages)))
            yield from ({"source": "user", "message": message.content} for message in reversed(latest))
        elif index == 0 or not in_shell:
            yield {"source": "user", "message": step.observation}
        if index == 0 and not played:  # These steps are what a program printed, after it had used its tools.
            yield from with_tools.values()
        turn = with_tools.get(step.call) or _turn(step.reply(replies), prompt)
        turn["extra"] |= {"action": step.action, "self_score": step.self_score, "reward": step.reward}
        has_results = "observation" in turn
        call = None
        if in_shell and step.call not in with_tools and step.action not in (None, END):
            call = f"call-{step.call}"  # A command that was written as text is shown as a call too.
            turn["tool_calls"] = [_tool_call(call, "bash", {"command": step.action})]
        following = episode.steps[index + 1].observation if index + 1 < len(episode.steps) else ""
        if not has_results and (result := following if in_shell and following else step.feedback):
            turn["observation"] = {"results": [{"source_call_id": call, "content": result}]}
        yield turn


def _turn(reply: Reply, prompt: Prompt | None) -> dict[str, Any]:
    return {
        "source": "agent",
        "message": reply.text,
        "reasoning_content": reply.reasoning or None,
        "metrics": {theirs: getattr(reply.usage, ours) for theirs, ours in _COUNTS.items()},
        "extra": {"messages": None if prompt is None else flat_messages(prompt.messages)},
    }


def _tool_call(call_id: str, name: str, arguments: object) -> dict[str, Any]:
    return {"tool_call_id": call_id, "function_name": name, "arguments": arguments}


def _turns_with_tools(
    names: Sequence[str], replies: Mapping[str, Reply], prompts: Mapping[str, Prompt]
) -> dict[str, dict[str, Any]]:
    """The turns of those of these calls that offered tools. Their results stand in a later request."""
    turns = {}
    for index, name in enumerate(names):
        if name not in prompts or not prompts[name].tools:
            continue
        turn = turns[name] = _turn(replies[name], prompts[name])
        if not (calls := replies[name].message.tool_calls):
            continue
        turn["tool_calls"] = [
            _tool_call(call.id, call.name, json.loads(arguments_to_send(call))) for call in calls
        ]
        for later in (prompts[each] for each in names[index + 1 :] if each in prompts):
            texts = {result.call_id: result.text for each in later.messages for result in each.tool_results}
            if found := [
                {"source_call_id": call.id, "content": texts[call.id]} for call in calls if call.id in texts
            ]:
                turn["observation"] = {"results": found}
                break
    return turns


def _total(replies: list[Reply], name: str) -> int | None:
    counts = [getattr(reply.usage, name) for reply in replies]
    return None if None in counts else sum(counts)
