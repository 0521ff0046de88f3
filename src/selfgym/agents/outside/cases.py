"""A case of a skill's evals for an outside agent. It gets the prompt as that was written."""

from collections.abc import Mapping, Sequence

from selfgym.agents.outside.jobs import AgentJob, steps_of
from selfgym.agents.outside.proxy.conversations import AnsweredCall, main_calls
from selfgym.core.episode import Step
from selfgym.core.errors import BadSetup
from selfgym.core.grade import written_out
from selfgym.core.messages import Message, ToolResult, assistant_message
from selfgym.core.text import clip
from selfgym.core.tools import MAX_RESULT_CHARACTERS
from selfgym.tasks.evals.environment import CaseEnvironment


class CaseJob(AgentJob):
    environment: CaseEnvironment

    def __init__(self, environment: CaseEnvironment, results: Mapping[str, ToolResult]) -> None:
        """`results` gets those of the agent's tools while it plays."""
        if environment.conversation.later:
            raise BadSetup("An outside agent cannot play a case of several turns. Remove [agent].", False)
        self.environment = environment
        self._results = results
        self.messages: list[Message] = []

    def text(self, folder: str) -> str:
        opening = self.environment.conversation.opening
        if any(message.role == "assistant" for message in opening):
            rules = (message.content for message in opening if message.role == "system")
            return "\n\n".join([*rules, written_out(opening)])
        return "\n\n".join(message.content for message in opening)

    async def finish(self, output: str, calls: Sequence[AnsweredCall]) -> list[Step]:
        task = self.text("")
        acting = [call for call in main_calls(calls, task) if call.reply.message.tool_calls]
        for message in (call.reply.message for call in acting):
            results = (self._results.get(call.id) or ToolResult(call.id, "") for call in message.tool_calls)
            self.messages += (
                assistant_message(message.content, message.tool_calls),
                Message("tool", results),
            )
        self.messages.append(Message("assistant", answer := output.strip()))
        action = clip(answer, MAX_RESULT_CHARACTERS) or None
        steps = steps_of(acting, task)
        seen = self.messages[-2].content if steps else task
        return [*steps, Step(clip(seen, MAX_RESULT_CHARACTERS), "", action, None, None, "", "legal", output)]
