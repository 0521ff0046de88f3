"""What verifiers runs for each of its agents: a plain loop over a model and tools, in this process.

Its requests pass through verifiers' own server, so a task's hooks and rewards see what they always do.
"""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from functools import cache
from typing import Any, NoReturn

import httpx
import verifiers.v1 as vf
from openai.types.chat import ChatCompletionMessage
from verifiers.v1.dialects.chat import message_to_wire
from verifiers.v1.harnesses.utils.compaction import bound_tool_message
from verifiers.v1.harnesses.utils.core import gate_tool_call
from verifiers.v1.harnesses.utils.mcp import call_mcp, connect_mcp

from selfgym.core.messages import ToolCall
from selfgym.core.tools import ToolError, arguments_of, unknown_tool

__all__ = ["SelfgymHarness"]
NEEDS_RUNTIME = (
    "It runs programs, which may hold what the model wrote. Say where in the source's options, as in "
    'runtime = { type = "docker" }. For a task set that you trust, "subprocess" runs them on this machine'
)
_BASH = {
    "name": "bash",
    "description": "Runs shell commands on the task's machine, and returns what they print.",
    "parameters": {"type": "object", "properties": {"command": {"type": "string"}}, "required": ["command"]},
}


class SelfgymHarnessConfig(vf.HarnessConfig):  # type: ignore[misc]
    may_run_programs: bool = False


class SelfgymHarness(vf.Harness[SelfgymHarnessConfig]):  # type: ignore[misc]
    APPENDS_SYSTEM_PROMPT = SUPPORTS_MCP = SUPPORTS_RESUME = SUPPORTS_TOOL_INTERCEPTION = True
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def setup(self, runtime: Any) -> None:
        runtime.host_url = lambda url: url  # This loop is on the host, even if the task has a container.

    async def launch(
        self,
        ctx: Any,
        trace: Any,
        runtime: Any,
        endpoint: str,
        secret: str,
        mcp_urls: Mapping[str, str],
        data: Any,
        tool_interception_url: str | None = None,
    ) -> Any:
        if not self.config.may_run_programs:
            runtime.run = runtime.open_process = runtime.run_background = _refuse
        system, prompt = self.resolve_prompt(data)
        messages = [{"role": "system", "content": system}] if system else []
        messages += (
            [{"role": "user", "content": prompt}] if isinstance(prompt, str) else map(message_to_wire, prompt)
        )
        async with AsyncExitStack() as stack:
            listed = {
                name: {"url": url, "timeout": self.config.tool_timeout} for name, url in mcp_urls.items()
            }
            tools, dispatch, servers = await connect_mcp({"mcpServers": listed}, stack)
            has_shell = runtime.config.type != "subprocess" and bool(data.image) and "bash" not in dispatch
            tools += [{"type": "function", "function": _BASH}] if has_shell else []

            async def result_of(call: Any) -> Any:
                name, arguments = call.name, arguments_of(ToolCall("", call.name, call.arguments))
                if name in dispatch:
                    return await call_mcp(servers, dispatch, name, arguments)
                if name != "bash" or not has_shell:
                    raise unknown_tool(name, [tool["function"]["name"] for tool in tools])
                limit = ["timeout", f"{self.config.tool_timeout:g}"]
                done = await runtime.run([*limit, "bash", "-c", str(arguments.get("command", ""))], {})
                return f"{done.stdout}{done.stderr}\n[exit status {done.exit_code}]".strip()

            while True:
                message = await _reply(endpoint, secret, {"model": ctx.model, "messages": messages}, tools)
                messages.append(message.model_dump(exclude_none=True))
                if not message.tool_calls:
                    return vf.ProgramResult(exit_code=0, stdout="", stderr="")
                for call in message.tool_calls:
                    if tool_interception_url:
                        decision = await gate_tool_call(_client(), tool_interception_url, secret, call)
                        if decision["action"] == "deny":
                            messages.append(bound_tool_message(decision["message"]))
                            continue
                    try:
                        content = await result_of(call.function)
                    except ToolError as error:
                        content = f"Error: {error}"
                    result = {"role": "tool", "tool_call_id": call.id, "name": call.function.name}
                    messages.append(bound_tool_message({**result, "content": content}))


async def _reply(endpoint: str, secret: str, body: Mapping[str, Any], tools: list[Any]) -> Any:
    response = await _client().post(
        f"{endpoint}/chat/completions",
        json={**body, "tools": tools} if tools else body,
        headers={"Authorization": f"Bearer {secret}"},
    )
    return ChatCompletionMessage.model_validate(response.raise_for_status().json()["choices"][0]["message"])


@cache
def _client() -> httpx.AsyncClient:
    return httpx.AsyncClient(timeout=None, limits=httpx.Limits(max_connections=None), trust_env=False)


async def _refuse(*arguments: object, **options: object) -> NoReturn:
    raise RuntimeError(NEEDS_RUNTIME)
