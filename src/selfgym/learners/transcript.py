"""Trajectories as text, for prompts and for memory."""

from collections.abc import Iterable

from selfgym.core.learning import Feedback, Trajectory, Turn
from selfgym.core.text import clip, count_tokens, first_tokens

# Shuffled scores pass for the agent's own, or the control would differ in more than the scores.
_SCORE_NAMES = {"self": "Self-score", "shuffled": "Self-score", "verifier": "Reward", "none": ""}
SCORE_MEANINGS: dict[Feedback, str] = {
    "self": "The scores are the agent's own estimates. Nobody has checked them, and they may be wrong.",
    "verifier": "The scores are the true rewards.",
    "none": "No scores are available, so judge from what happened.",
}
SCORE_MEANINGS["shuffled"] = SCORE_MEANINGS["self"]
_GAP_TOKENS = 12


def transcript(
    trajectory: Trajectory, feedback: Feedback, limit: int = 4_000, *, reasoning: bool = False
) -> str:
    """The episode turn by turn, in at most `limit` tokens. Turns are cut from the middle to fit."""
    name = _SCORE_NAMES[feedback]
    turns = [_turn(number, turn, name, reasoning) for number, turn in enumerate(trajectory.turns, 1)]
    ending = _ending(trajectory, name)
    parts = _fit([*turns, ending] if ending else turns, limit)
    return first_tokens("\n\n".join(parts), limit)


def rules_of(trajectories: Iterable[Trajectory]) -> str:
    return "\n\n".join(dict.fromkeys(trajectory.briefing.rules for trajectory in trajectories))


def _turn(number: int, turn: Turn, score_name: str, reasoning: bool) -> str:
    lines = [f"Step {number}", turn.observation]
    if reasoning and turn.reasoning:
        lines.append(f"Reasoning: {clip(turn.reasoning, 4_000)}")
    lines.append(f"Action: {'(no answer)' if turn.action is None else turn.action}")
    if turn.score is not None:
        lines.append(f"{score_name}: {turn.score:g}")
    if turn.feedback:
        lines.append(f"Feedback: {turn.feedback}")
    return "\n".join(lines)


def _ending(trajectory: Trajectory, score_name: str) -> str:
    lines = []
    if trajectory.crash:
        lines.append(f"The harness crashed: {trajectory.crash}")
    if trajectory.score is not None:
        result = {True: " (solved)", False: " (failed)", None: ""}[trajectory.success]
        lines.append(f"{score_name} for the episode: {trajectory.score:g}{result}")
    if trajectory.verifier_output:
        lines.append(f"Verifier: {clip(trajectory.verifier_output, 2_000)}")
    return "\n".join(lines)


def _fit(parts: list[str], limit: int) -> list[str]:
    """Keeps parts from both ends in turn: the start has the task, and the end has the result."""
    sizes = [count_tokens(part) + 1 for part in parts]
    if sum(sizes) <= limit:
        return parts
    head: list[str] = []
    tail: list[str] = []
    room = limit - _GAP_TOKENS
    while len(head) + len(tail) < len(parts):
        side, index = (tail, -1 - len(tail)) if len(tail) <= len(head) else (head, len(head))
        part = parts[index]
        if sizes[index] > room:
            if head:
                break
            share = max(0, room // 2 if side is tail else room) - 2 * _GAP_TOKENS
            part = clip(part, max(2, len(part) * share // sizes[index]))
        side.append(part)
        room -= count_tokens(part) + 1
    gap = len(parts) - len(head) - len(tail)
    return [*head, *([f"[{gap} steps left out]"] if gap else []), *reversed(tail)]
