"""The built-in agent: a loop that observes, asks the model, reads its reply and takes a step."""

from dataclasses import dataclass

from selfgym.agents.base import Agent, Attempt, Calls
from selfgym.agents.prompt import Conversation
from selfgym.agents.snapshot_tools import MAX_TOOL_CALLS_PER_STEP, SnapshotTools
from selfgym.agents.voting import majority
from selfgym.core.actions import END, Observation, Outcome
from selfgym.core.environment import Environment, StepEnvironment, require_usable_reward
from selfgym.core.episode import Step, StepOutcome
from selfgym.core.errors import HarnessCrash
from selfgym.core.messages import Message, Reply, Request
from selfgym.core.rng import Rng
from selfgym.core.seeds import derive_seed
from selfgym.core.shapes import ReplyShape
from selfgym.core.snapshot import Snapshot, adapter_of
from selfgym.core.text import count_tokens
from selfgym.core.thinking import without_thinking
from selfgym.replies import format_of
from selfgym.replies.ending import missing_ending
from selfgym.replies.parsing import ParsedReply

_ONLY_A_TOOL_CALL = (
    "Your reply was only a native tool call, which was not run. Reply in text, in the required form."
)


@dataclass(frozen=True)
class LoopAgent(Agent):
    """Its episodes depend only on the model's replies, so a run resumes by replaying the stored ones."""

    max_input_tokens: int
    past_turns: bool = True  # Whether a prompt holds the episode's earlier turns.
    shaped: bool = False  # Whether the model can be restricted to the legal actions.
    votes: int = 1  # This many replies are asked for at each step, and the majority's action is played.

    async def play(self, environment: Environment, snapshot: Snapshot, calls: Calls) -> Attempt:
        assert isinstance(environment, StepEnvironment)
        return await _EpisodeLoop(environment, snapshot, self, calls).run()


class _EpisodeLoop:
    """The state of one episode while it is played."""

    def __init__(
        self, environment: StepEnvironment, snapshot: Snapshot, agent: LoopAgent, calls: Calls
    ) -> None:
        self.environment = environment
        self.agent = agent
        self.calls = calls
        self.format = format_of(environment.briefing)
        self.adapter = adapter_of(snapshot)
        self.tools = SnapshotTools(snapshot, on_path=self.format.runs_commands)
        self.conversation = Conversation(
            environment.briefing, snapshot, agent.max_input_tokens, agent.past_turns, self.tools.describe()
        )
        self.steps: list[Step] = []
        self.tool_calls = 0

    async def run(self) -> Attempt:
        try:
            while True:
                outcome = await self.take_step()
                if outcome.terminated or outcome.truncated:
                    return Attempt(tuple(self.steps), self.tool_calls)
        except HarnessCrash as crash:
            return Attempt(tuple(self.steps), self.tool_calls, note=str(crash), crashed=True)

    async def take_step(self) -> Outcome:
        observation = self.environment.observe()
        if self.format.runs_commands and self.steps:
            observation = Observation(await self.tools.after_tool(observation.text))
            self.calls.add_to_call_key(observation.text)
        self.conversation.add_observation(observation)
        call_key, reply, parsed = await self.choose_action(observation)
        self.environment.receive_reply(without_thinking(reply.text))
        outcome = await self.environment.step(parsed.action)
        require_usable_reward(outcome.reward, f"The reward of step {len(self.steps) + 1}")
        if self.format.runs_commands and parsed.action not in (None, END):
            self.tool_calls += 1
        feedback = f"{parsed.ignored} {outcome.feedback}".strip() if parsed.ignored else outcome.feedback
        if reply.finish == "tool_call":
            feedback = f"{_ONLY_A_TOOL_CALL} {feedback}".strip()
        elif parsed.action is None:
            feedback = f"{self.format.no_answer_feedback} {feedback}".strip()
        self.conversation.add_action(parsed.action, parsed.score, feedback, parsed.reasoning)
        kind = classify(reply, parsed, outcome)
        self.steps.append(
            Step(observation.text, call_key, parsed.action, parsed.score, outcome.reward, feedback, kind)
        )
        return outcome

    async def choose_action(self, observation: Observation) -> tuple[str, Reply, ParsedReply]:
        """Ask the model, and run the tools that it calls, until it answers. Return the last call."""
        follows_action = bool(self.steps and self.steps[-1].action)
        tools_used = 0
        while True:
            position = f"{len(self.steps)}.{tools_used}" if tools_used else str(len(self.steps))
            call_key, reply = await self.ask(position, tools_used < MAX_TOOL_CALLS_PER_STEP)
            parsed = self.format.read(reply, follows_action)
            tool_call = self.tools.find_call(without_thinking(reply.text))
            is_final = parsed.action is not None and self.format.labels_actions and not parsed.is_inferred
            if tool_call is None or is_final or tools_used == MAX_TOOL_CALLS_PER_STEP:
                return call_key, reply, parsed
            tools_used += 1
            await self.use_tool(tool_call, observation)

    async def ask(self, position: str, may_call_tool: bool) -> tuple[str, Reply]:
        call_key = self.calls.key(position)
        replies = {call_key: await self.calls.ask(call_key, await self.request(position, may_call_tool))}
        for vote in range(1, self.agent.votes):  # One after another, so that a provider's cache serves them.
            other_key = self.calls.key(f"{position}v{vote}")
            request = await self.request(f"{position}v{vote}", may_call_tool)
            replies[other_key] = await self.calls.ask(other_key, request)
        if len(replies) > 1:
            call_key = list(replies)[majority([self.format.read(reply).action for reply in replies.values()])]
        return call_key, replies[call_key]

    async def use_tool(self, tool_call: str, observation: Observation) -> None:
        self.tool_calls += 1
        output = await self.tools.run(tool_call, observation.text)
        self.conversation.add(Message("assistant", f"Tool: {tool_call}"))
        self.conversation.add(Message("user", output))
        self.calls.add_to_call_key(output)

    async def request(self, position: str, may_call_tool: bool) -> Request:
        original = self.conversation.messages()
        messages = await self.tools.before_model(original)
        if messages is not original:
            size = sum(count_tokens(message.content) for message in messages)
            if size > self.agent.max_input_tokens:
                raise HarnessCrash(f"The middleware made a prompt of {size:,} tokens, which does not fit.")
        seed = derive_seed(self.calls.seed, position)

        def scripted_reply(player: str) -> str:
            if player == "reader":
                action = self.environment.follow_notes(messages[0].content, Rng(seed))
            else:
                action = self.environment.scripted(player, Rng(seed))
            return self.format.past_turn(action, None)

        if not self.agent.shaped:
            return Request(messages, seed=seed, adapter=self.adapter, script=scripted_reply)
        actions = self.environment.actions()

        def ending(text: str, cut_off: bool) -> ReplyShape:
            if may_call_tool and not cut_off and self.tools.find_call(without_thinking(text)):
                return ()
            return missing_ending(self.format, actions, self.format.parse(text, cut_off=cut_off), cut_off)

        return Request(messages, (), seed, self.format.shape(actions), self.adapter, ending=ending)


def classify(reply: Reply, parsed: ParsedReply, outcome: Outcome) -> StepOutcome:
    if parsed.is_inferred:
        return "inferred"
    if parsed.action is not None:
        return "legal" if outcome.legal else "illegal"
    if reply.finish in ("stop", "tool_call"):
        return "unreadable"
    return "cut_off" if reply.finish == "length" else "refused"
