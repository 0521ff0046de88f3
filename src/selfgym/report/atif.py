"""An episode in the Agent Trajectory Interchange Format, which Harbor reads and writes."""

import json
from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from itertools import takewhile
from typing import Any

from selfgym.core.actions import END
from selfgym.core.episode import Episode, Step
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
    """The system step leaves out the snapshot's text. Each turn has its whole request in `extra.messages`."""
    briefing = episode.briefing
    reply_format = format_of(briefing)
    steps: list[dict[str, Any]] = [
        {"source": "system", "message": f"{briefing.rules}\n\n{reply_format.instructions}"}
    ]
    played = [step.call for step in episode.steps if step.call]
    # An outside agent's steps may be only what it printed. Its use of tools then comes before them.
    unplayed = [] if played else [name for name in replies if name in prompts and "!" not in name]
    turns = _turns_with_tools(played or unplayed, replies, prompts)
    follows_results = False
    for index, step in enumerate(episode.steps):
        prompt = prompts.get(step.call)
        said = _said_after_results(prompt) if follows_results and prompt else step.observation
        if index == 0 or (not reply_format.runs_commands and (said or not follows_results)):
            steps.append({"source": "user", "message": said})
        if index == 0:
            steps += [turns[name] for name in unplayed if name in turns]
        following = episode.steps[index + 1].observation if index + 1 < len(episode.steps) else ""
        result = following if reply_format.runs_commands and following else step.feedback
        turn = turns.get(step.call) or _turn(step.reply(replies), prompt)
        follows_results = "observation" in turn
        if step.call not in turns and reply_format.runs_commands and step.action not in (None, END):
            _add_command(turn, step, result)
        elif result and not follows_results:
            turn["observation"] = {"results": [{"source_call_id": None, "content": result}]}
        turn["extra"] = {"action": step.action, "self_score": step.self_score, "reward": step.reward} | turn[
            "extra"
        ]
        steps.append(turn)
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


def _turn(reply: Reply, prompt: Prompt | None) -> dict[str, Any]:
    return {
        "source": "agent",
        "message": reply.text,
        "reasoning_content": reply.reasoning or None,
        "metrics": {theirs: getattr(reply.usage, ours) for theirs, ours in _COUNTS.items()},
        "extra": {"messages": None if prompt is None else flat_messages(prompt.messages)},
    }


def _add_command(turn: dict[str, Any], step: Step, output: str) -> None:
    """A command that was written as text is shown as a call of a tool."""
    call = f"call-{step.call}"
    turn["tool_calls"] = [
        {"tool_call_id": call, "function_name": "bash", "arguments": {"command": step.action}}
    ]
    if output:
        turn["observation"] = {"results": [{"source_call_id": call, "content": output}]}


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
            {
                "tool_call_id": call.id,
                "function_name": call.name,
                "arguments": json.loads(arguments_to_send(call)),
            }
            for call in calls
        ]
        for later in (prompts[each] for each in names[index + 1 :] if each in prompts):
            texts = {result.call_id: result.text for each in later.messages for result in each.tool_results}
            if found := [
                {"source_call_id": call.id, "content": texts[call.id]} for call in calls if call.id in texts
            ]:
                turn["observation"] = {"results": found}
                break
    return turns


def _said_after_results(prompt: Prompt) -> str:
    latest = takewhile(lambda message: message.role == "user", reversed(prompt.messages))
    return "\n\n".join(reversed([message.content for message in latest]))


def _total(replies: list[Reply], name: str) -> int | None:
    counts = [getattr(reply.usage, name) for reply in replies]
    return None if None in counts else sum(counts)
