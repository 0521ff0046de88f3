"""The formats that a reply can have. A briefing's `form` selects one from `FORMATS`."""

from selfgym.core.environment import Briefing, Form
from selfgym.replies.action import ActionFormat, WorldFormat
from selfgym.replies.answer import AnswerFormat
from selfgym.replies.base import ReplyFormat
from selfgym.replies.command import CommandFormat
from selfgym.replies.whole import ConversationFormat, WholeFormat

FORMATS: dict[Form, ReplyFormat] = {
    "action": ActionFormat(),
    "world": WorldFormat(),
    "answer": AnswerFormat(),
    "whole": WholeFormat(),
    "command": CommandFormat(),
    "conversation": ConversationFormat(),
}


def format_of(briefing: Briefing) -> ReplyFormat:
    return FORMATS[briefing.form]
