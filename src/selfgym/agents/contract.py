"""The form that replies must take: how it is asked for, written and enforced."""

import re

from selfgym.core.environment import END, Actions, Form
from selfgym.core.model import OneOf, Pattern, ReplyShape

CONTRACTS: dict[Form, str] = {
    "action": (
        "You may think first. Make the last line of every reply:\n"
        "Answer: <ACTION>, Score: <NUMBER>.\n"
        "NUMBER is the immediate reward that you expect for this one action under the rules above. "
        f"The real reward stays hidden. The action {END} ends the episode with the score so far."
    ),
    "answer": (
        "You may think first. Make the last line of your reply:\n"
        "Answer: <ANSWER>, Score: <NUMBER>.\n"
        "ANSWER is your final answer alone. NUMBER is the probability, from 0 to 1, that it is right."
    ),
    "command": (
        "You may think first. End each reply with exactly one block of shell commands, and a score:\n"
        "```bash\n<COMMANDS>\n```\nScore: <NUMBER>.\n"
        "You then see the output. When the work is finished, send no block, and end the reply with:\n"
        f"Answer: {END}, Score: <NUMBER>.\n"
        "NUMBER is the probability, from 0 to 1, that the task will be judged as done correctly."
    ),
}
NO_ANSWER = "Your reply had no answer in the required form."
ONE_OR_OTHER = f"Send one block of commands, or {END} with no block. "


def write_reply(action: str | None, score: float | None, form: Form) -> str:
    """A reply in its plainest form. It stands for a past turn, whose reasoning is not kept."""
    if action is None:
        return "(no answer)"
    scored = "" if score is None else f"Score: {score:g}."
    if form == "command" and action != END:
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall(r"`{3,}", action))])
        return f"{fence}bash\n{action}\n{fence}\n{scored}".rstrip()
    return f"Answer: {action}, {scored}" if scored else f"Answer: {action}"


def reply_shape(actions: Actions, form: Form) -> ReplyShape:
    scores = OneOf(tuple(f" {score}." for score in actions.scores))
    legal = actions.legal
    if form == "command":
        return Pattern(rf"(?:```bash\n[^`\n]{{1,200}}\n```\n|Answer: {END}, )Score:"), scores
    if isinstance(legal, OneOf):
        return OneOf(("Answer:",)), OneOf(tuple(f" {text}, Score:" for text in legal.texts)), scores
    return OneOf(("Answer:",)), Pattern(f" (?:{legal.regex}), Score:"), scores
