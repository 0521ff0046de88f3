"""An episode in the Agent Trajectory Interchange Format, which Harbor reads and writes."""

from collections.abc import Iterator, Mapping, Sequence
from importlib.metadata import version
from typing import Any

from selfgym.core.actions import END
from selfgym.core.episode import Episode, Step
from selfgym.core.flat_messages import flat_messages
from selfgym.core.messages import Message, Reply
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
        prompts = {name: reader.prompts.load(prompt_hash).messages for name, prompt_hash in hashes.items()}
        own = reader.calls_of_agent(listed.id)
        replies = {name: reply for name, reply in reader.replies("episode", listed.id).items() if name in own}
        yield _trajectory(listed.key, episode, replies, prompts, extra)


def _trajectory(
    key: str,
    episode: Episode,
    replies: Mapping[str, Reply],
    prompts: Mapping[str, Sequence[Message]],
    extra: Mapping[str, Any],
) -> dict[str, Any]:
    """The system step leaves out the snapshot's text. Each turn has its whole request in `extra.messages`."""
    briefing = episode.briefing
    reply_format = format_of(briefing)
    steps: list[dict[str, Any]] = [
        {"source": "system", "message": f"{briefing.rules}\n\n{reply_format.instructions}"}
    ]
    for index, step in enumerate(episode.steps):
        if index == 0 or not reply_format.runs_commands:
            steps.append({"source": "user", "message": step.observation})
        following = episode.steps[index + 1].observation if index + 1 < len(episode.steps) else ""
        result = following if reply_format.runs_commands and following else step.feedback
        steps.append(_turn(step, step.reply(replies), result, reply_format.runs_commands))
        prompt = prompts.get(step.call)
        steps[-1]["extra"]["messages"] = None if prompt is None else flat_messages(prompt)
    own = list(replies.values())
    totals = {f"total_{theirs}": _total(own, ours) for theirs, ours in _COUNTS.items()}
    return {
        "schema_version": "ATIF-v1.6",
        "session_id": key,
        "agent": {
            "name": "selfgym",
            "version": version("selfgym"),
            "model_name": own[0].model if own else None,
        },
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "final_metrics": {**totals, "total_steps": len(steps)},
        "extra": {"score": episode.score, "status": episode.status, **extra},
    }


def _turn(step: Step, reply: Reply, result: str, in_shell: bool) -> dict[str, Any]:
    turn: dict[str, Any] = {
        "source": "agent",
        "message": reply.text,
        "reasoning_content": reply.reasoning or None,
        "metrics": {theirs: getattr(reply.usage, ours) for theirs, ours in _COUNTS.items()},
        "extra": {"action": step.action, "self_score": step.self_score, "reward": step.reward},
    }
    call = f"call-{step.call}" if in_shell and step.action not in (None, END) else None
    if call:
        turn["tool_calls"] = [
            {"tool_call_id": call, "function_name": "bash", "arguments": {"command": step.action}}
        ]
    if result:
        turn["observation"] = {"results": [{"source_call_id": call, "content": result}]}
    return turn


def _total(replies: list[Reply], name: str) -> int | None:
    counts = [getattr(reply.usage, name) for reply in replies]
    return None if None in counts else sum(counts)
