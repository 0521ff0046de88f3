"""The reply format of terminal tasks: END, or one block of shell commands. Of several, the last runs."""

import re
from collections.abc import Sequence

from selfgym.core.actions import END, Actions
from selfgym.core.shapes import Pattern, ReplyShape
from selfgym.core.thinking import THINK_TAG, without_thinking
from selfgym.replies.action import clean_action
from selfgym.replies.base import ReplyFormat, score_choices
from selfgym.replies.fences import ShellBlock, shell_blocks
from selfgym.replies.parsing import (
    ANSWER_LABEL,
    ParsedReply,
    ascii_lookalikes,
    find_answer,
    find_score,
)

_CHANGING_COMMAND = re.compile(
    r"\s*+(?:sed|cat|echo|printf|mv|cp|rm|ln|cd|touch|mkdir|chmod|git|make|tar|python3?|bash|sh) "
)
_BARE_END = re.compile(rf"[\s*`]*+{END}[\s*`.,]*+(?:Score:.*)?\s*+")
# A small model may take the placeholder in the instructions for a tag, and write that in place of a fence.
_FENCE_FOR_TAG = {"<COMMANDS>": "```bash", "</COMMANDS>": "```"}
_ONLY_THE_LAST = "Only the last block of your reply was run. Send one block at a time."


class CommandFormat(ReplyFormat):
    instructions = (
        "You may think first. End each reply with exactly one block of shell commands, and a score:\n"
        "```bash\n<COMMANDS>\n```\nScore: <NUMBER>.\n"
        "You then see the output. When the work is finished, send no block, and end the reply with:\n"
        f"Answer: {END}, Score: <NUMBER>.\n"
        "NUMBER is the probability, from 0 to 1, that the task will be judged as done correctly."
    )
    no_answer_feedback = (
        f"{ReplyFormat.no_answer_feedback} Send one block of commands, or {END} with no block."
    )
    runs_commands = True

    def parse(self, reply: str, *, cut_off: bool = False, follows_action: bool = False) -> ParsedReply:
        text = _without_thinking_outside_blocks(reply.replace("\r\n", "\n"))
        if _BARE_END.fullmatch(text) and not cut_off:
            return ParsedReply(END, find_score(text))
        lines = text.split("\n")
        blocks = _command_blocks(lines)
        blocks = blocks or _command_blocks([_FENCE_FOR_TAG.get(line.strip(), line) for line in lines])
        if not blocks:
            return _find_end(text, cut_off)
        after = ascii_lookalikes("\n".join(lines[blocks[-1].end + 1 :]))
        # A block followed by END may be a closing summary that quotes earlier work, and a bare fence is taken
        # for that. If it holds a command, the agent is asked which it means. Sent again, the block is run.
        if follows_action and _find_end(after, cut_off=False).action == END:
            is_command = blocks[-1].is_labelled or _CHANGING_COMMAND.match(lines[blocks[-1].start + 1])
            return ParsedReply() if is_command else _find_end(text, cut_off)
        *earlier, command = ("\n".join(lines[block.start + 1 : block.end]).strip() for block in blocks)
        starts = [0, *(block.end + 1 for block in blocks)]
        prose = [
            line for start, block in zip(starts, blocks, strict=False) for line in lines[start : block.start]
        ]
        ignored = _ONLY_THE_LAST if set(earlier) - {command} else ""
        return ParsedReply(command, find_score(after), "\n".join(prose).strip(), ignored=ignored)

    def past_turn(self, action: str | None, score: float | None) -> str:
        if action is None or action == END:
            return super().past_turn(action, score)
        # The fence must be longer than any run of backticks in the command.
        longest_run = max(map(len, re.findall(r"`{3,}", action)), default=2)
        fence = "`" * (longest_run + 1)
        block = f"{fence}bash\n{action}\n{fence}"
        return block if score is None else f"{block}\nScore: {score:g}."

    def shape(self, actions: Actions) -> ReplyShape:
        block_or_end = Pattern(rf"(?:```bash\n[^`\n]{{1,200}}\n```\n|Answer: {END}, )Score:")
        return block_or_end, score_choices(actions)


def _without_thinking_outside_blocks(reply: str) -> str:
    """Remove the thinking, but treat a `<think>` tag inside a shell block as part of the command."""
    if not THINK_TAG.search(reply):
        return reply
    # While the thinking is removed, a null character follows each opening bracket in a block.
    lines = reply.replace("\0", "").split("\n")
    for block in list(shell_blocks(lines)):
        lines[block.start : block.end] = [
            line.replace("<", "<\0").replace("[", "[\0") for line in lines[block.start : block.end]
        ]
    return without_thinking("\n".join(lines)).replace("\0", "")


def _command_blocks(lines: Sequence[str]) -> list[ShellBlock]:
    """All the blocks that are labelled as shell, or else the last other block that is not a fenced answer."""
    blocks = [
        block
        for block in shell_blocks(lines)
        if block.is_labelled or not ANSWER_LABEL.match(lines[block.start + 1].strip())
    ]
    return [block for block in blocks if block.is_labelled] or blocks[-1:]


def _find_end(text: str, cut_off: bool) -> ParsedReply:
    """Parse the text's answer line, on which END is the only valid action."""
    parsed = find_answer(text, clean_action, cut_off)
    is_end = parsed.action is not None and parsed.action.upper() == END
    return parsed._replace(action=END if is_end else None)
