"""What the learners that train an adapter share."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from selfgym.agents.prompt import example_messages, tokens_of
from selfgym.core.errors import Fault
from selfgym.core.learning import TrainingLab, Trajectory
from selfgym.core.messages import Message
from selfgym.core.snapshot import Snapshot, blobs_of
from selfgym.core.tools import tool_tokens
from selfgym.core.training import Example
from selfgym.replies import format_of

WEIGHTS = "adapter/adapter_model.safetensors"


def agent_prompt(
    trajectory: Trajectory, step: int, lab: TrainingLab, limit: int, snapshot: Snapshot | None = None
) -> tuple[Message, ...] | None:
    """The prompt that the agent would get at this step, with any snapshot's text. None if it cannot fit."""
    try:
        return example_messages(trajectory, step, lab.past_turns, limit, snapshot or Snapshot())
    except Fault:
        return None


def fits(example: Example, limit: int) -> bool:
    return sum(map(tokens_of, example.messages)) + tool_tokens(example.tools) <= limit


def as_it_was_played(trajectory: Trajectory) -> Trajectory:
    """With the self-scores that the agent's own prompts held, in place of the learner's scores."""
    reply_format = format_of(trajectory.briefing)
    parsed = [reply_format.parse(turn.reply) for turn in trajectory.turns]
    turns = (
        replace(turn, score=own.score, reasoning=own.reasoning)
        for turn, own in zip(trajectory.turns, parsed, strict=True)
    )
    return replace(trajectory, turns=tuple(turns))


def with_adapter(snapshot: Snapshot, files: Mapping[str, bytes], episodes: Sequence[str]) -> Snapshot:
    """Replace the adapter. Its sources are all the episodes that it was ever trained on."""
    changes: dict[str, bytes | str | None] = dict.fromkeys(blobs_of(snapshot, "adapter/"))
    for name, content in files.items():
        changes[f"adapter/{name}"] = content
    changes[f"sources/{WEIGHTS}"] = "\n".join(dict.fromkeys([*snapshot.sources(WEIGHTS), *episodes]))
    return snapshot.edit(changes)
