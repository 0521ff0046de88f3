"""One conversation of tau2's. Its orchestrator takes the turns, and stops whenever the agent is to speak."""

import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from selfgym.core.environment import NO_ANSWER, Briefing, Environment, Opening, Outcome
from selfgym.core.grade import Check, Grade, Transcript
from selfgym.core.messages import Message, ToolResult
from selfgym.core.model import AskRole
from selfgym.core.snapshot import Snapshot
from selfgym.core.thinking import without_thinking
from selfgym.core.tools import ToolError, arguments_of, error_for, result_for
from selfgym.tasks.conversations.own_code import OwnCode
from selfgym.tasks.conversations.tau2.package import asking, load_tau2, our_messages, our_tools, their_message

_SECONDS = 600
_UNUSED_MODEL = "selfgym"
_MEANINGS = {
    "db": "the database ends as it should",
    "env_assertion": "the systems end as they should",
    "action": "the needed tools were called",
    "communicate": "the user was told the needed facts",
    "nl_assertion": "the conversation meets the judge's expectations",
}


@dataclass(frozen=True)
class Settings:
    """`options` are those of tau2's `TextRunConfig`."""

    domain: str
    options: Mapping[str, Any]

    def orchestrator(self, task: Any) -> tuple[Any, dict[str, Any]]:
        """A new orchestrator, and the arguments with which its environment was built."""
        tau2 = load_tau2()
        models = {"llm_agent": _UNUSED_MODEL, "llm_user": _UNUSED_MODEL}
        config = tau2.TextRunConfig(domain=self.domain, **models, **self.options)
        build = tau2.runner.build
        return build.build_text_orchestrator(config, task), build._build_env_kwargs(config, task)


class Tau2Environment(Environment):
    _code: OwnCode | None = None

    def __init__(self, settings: Settings, task: Mapping[str, Any], briefing: Briefing) -> None:
        self._settings = settings
        self._task = task
        self.briefing = briefing

    async def reset(self, snapshot: Snapshot, ask: AskRole) -> Opening:
        self._code = OwnCode("tau2", _SECONDS, ask)
        opening: Opening = await self._run("reset", self._begin)
        return opening

    async def step(self, message: Message) -> Outcome:
        outcome: Outcome = await self._run("step", partial(self._take, message))
        return outcome

    async def grade(self, transcript: Transcript, ask: AskRole) -> Grade:
        grade: Grade = await self._run("grade", self._evaluate)
        return grade

    async def close(self) -> None:
        if self._code:
            await self._code.close()

    async def _run(self, name: str, work: Callable[[], Any]) -> Any:
        code = self._code
        assert code is not None

        def with_our_models() -> Any:
            asking.set(code.ask)
            return work()

        return await code.run(name, with_our_models)

    def _begin(self) -> Opening:
        tau2 = load_tau2()
        orchestrator, self._arguments = self._settings.orchestrator(tau2.Task.model_validate(self._task))
        self._orchestrator, agent = orchestrator, orchestrator.agent
        orchestrator._run_start_time, orchestrator._run_start_perf = (
            tau2.utils.utils.get_now(),
            time.perf_counter(),
        )
        orchestrator.initialize()
        self._until_agents_turn()
        self.briefing = Briefing(agent.system_prompt, "conversation", self.briefing.version)
        last = orchestrator.message
        if orchestrator.to_role != "agent":  # The user has ended the conversation by something else.
            last = tau2.data_model.message.UserMessage(role="user", content="Goodbye.")
        said = our_messages([*orchestrator.agent_state.messages, *getattr(last, "tool_messages", [last])])
        return Opening((Message("system", self.briefing.rules), *said), our_tools(agent.tools), has_user=True)

    def _take(self, message: Message) -> Outcome:
        orchestrator, calls = self._orchestrator, message.tool_calls
        if orchestrator.done:
            return Outcome(done=True)
        # tau2's own runner crashes on arguments that are no JSON. Here they count as one of its errors.
        results: dict[int, ToolResult] = {}
        for number, call in enumerate(calls):
            try:
                arguments_of(call)
            except ToolError as error:
                results[number] = error_for(call, error)
        orchestrator.num_errors += len(results)
        sound = [number for number in range(len(calls)) if number not in results]
        if sound or not calls:
            text = without_thinking(message.content).strip() or ("" if calls else NO_ANSWER)
            said = their_message(text, [calls[number] for number in sound])
            orchestrator.agent.generate_next_message = lambda _, state: (said, state)
            orchestrator.step()
        orchestrator._check_termination()
        self._until_agents_turn()
        last = orchestrator.message
        if not calls:
            has_answer = orchestrator.to_role == "agent" and last.content
            return Outcome((Message("user", last.content),) if has_answer else (), done=orchestrator.done)
        for number, theirs in zip(sound, getattr(last, "tool_messages", [last]), strict=False):
            results[number] = result_for(calls[number], theirs.content or "", is_error=theirs.error)
        return Outcome((Message("tool", [results[key] for key in sorted(results)]),), done=orchestrator.done)

    def _until_agents_turn(self) -> None:
        while not self._orchestrator.done and self._orchestrator.to_role != "agent":
            self._orchestrator.step()
            self._orchestrator._check_termination()

    def _evaluate(self) -> Grade:
        tau2, orchestrator = load_tau2(), self._orchestrator
        reasons = tau2.data_model.simulation.TerminationReason
        if not orchestrator.done:  # An outside agent has ended by itself.
            orchestrator.termination_reason = reasons.AGENT_STOP
        info = tau2.evaluate_simulation(
            orchestrator._finalize(),
            orchestrator.task,
            tau2.EvaluationType.ALL,
            solo_mode=False,
            domain=self._settings.domain,
            env_kwargs=self._arguments,
        )
        # What was expected is left out, since it would tell a learner the user's instructions.
        checks = tuple(
            Check(kind.value.lower(), score == 1) for kind, score in (info.reward_breakdown or {}).items()
        )
        lines = [
            f"{'Passed' if check.passed else 'Failed'}: {_MEANINGS.get(check.name, check.name)}."
            for check in checks
        ]
        note = (info.info or {}).get("note", "")
        return Grade(info.reward, "\n".join(lines) or note, note, checks=checks)
