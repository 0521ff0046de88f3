"""The formats that a reply can have. A briefing's `form` selects one from `FORMATS`."""

from selfgym.agents.formats.action import ActionFormat
from selfgym.agents.formats.answer import AnswerFormat, FirstAnswerFormat
from selfgym.agents.formats.base import ReplyFormat
from selfgym.agents.formats.command import CommandFormat
from selfgym.agents.formats.whole import WholeFormat
from selfgym.core.environment import Briefing, Form

FORMATS: dict[Form, ReplyFormat] = {
    "action": ActionFormat(),
    "answer": AnswerFormat(),
    "whole": WholeFormat(),
    "command": CommandFormat(),
}


def format_of(briefing: Briefing) -> ReplyFormat:
    if briefing.form == "answer" and briefing.prompt_version == 1:
        return FirstAnswerFormat()
    return FORMATS[briefing.form]
