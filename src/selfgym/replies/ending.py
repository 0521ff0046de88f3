"""What a local model that has written freely must add, so that its reply is in the form asked for."""

import re

from selfgym.core.actions import Actions
from selfgym.core.shapes import OneOf, ReplyShape
from selfgym.replies.base import ReplyFormat, score_choices
from selfgym.replies.parsing import ParsedReply


def missing_ending(
    reply_format: ReplyFormat, actions: Actions, parsed: ParsedReply, cut_off: bool
) -> ReplyShape:
    """The shape of what the reply lacks, or () if it lacks nothing. A usable action is never replaced."""
    if reply_format.runs_commands:
        if parsed.action is None:
            return () if cut_off else reply_format.shape(actions)  # A cut may have left a block open.
        return (OneOf(("Score:",)), score_choices(actions)) if parsed.score is None else ()
    if parsed.action is None or not _is_usable(parsed.action, actions, reply_format.scores_each_step):
        return reply_format.shape(actions)
    if parsed.score is None or parsed.is_inferred:
        return reply_format.shape(Actions(OneOf((parsed.action,)), actions.scores))
    return ()


def _is_usable(action: str, actions: Actions, is_game: bool) -> bool:
    if isinstance(actions.legal, OneOf):
        return action.casefold() in map(str.casefold, actions.legal.texts)
    # A grader reads more than a question's pattern allows, such as "$1,200" or "3/4" for a number.
    matches = re.fullmatch if is_game else re.search
    return matches(actions.legal.regex, action) is not None
