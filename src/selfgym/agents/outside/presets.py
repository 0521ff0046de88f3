"""Agents that selfgym knows how to start. Telemetry and updates are off, and their calls go to the proxy.

In a command or a variable, {url} is the proxy's address up to /v1, {mcp_url} that of the episode's tools,
{model} the model's name, and {home} the home.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Preset:
    command: tuple[str, ...]
    install: str
    api: str  # The path that it calls.
    variables: Mapping[str, str]
    # It keeps what it learns in these paths. The rest of its home is logs, sessions and caches.
    state: tuple[str, ...]
    ignore: tuple[str, ...] = ()
    instructions: str | None = None
    skills: str | None = None
    prints_reply: bool = True  # If not, its output is a log, and its model's last answer is the reply.
    # These are added if the episode has tools. An agent with neither is told of a command that calls them.
    mcp_arguments: tuple[str, ...] = ()
    mcp_variables: Mapping[str, str] = field(default_factory=dict)


_OPENCODE_CONFIG = {
    "provider": {
        "selfgym": {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": "{url}", "apiKey": "{env:OPENAI_API_KEY}"},
            "models": {"{model}": {}},
        }
    },
    "model": "selfgym/{model}",
    "small_model": "selfgym/{model}",
    "autoupdate": False,
    "share": "disabled",
    "permission": {"*": "allow", "webfetch": "deny", "websearch": "deny"},
}
_PATIENCE = 86_400  # The seconds that an agent waits for a tool, which may in turn wait for a model.
_OPENCODE_MCP = {
    "selfgym": {"type": "remote", "url": "{mcp_url}", "oauth": False, "timeout": 1_000 * _PATIENCE}
}
_CLAUDE_MCP = {"mcpServers": {"selfgym": {"type": "http", "url": "{mcp_url}"}}}
_CODEX_MCP = f'mcp_servers.selfgym={{url="{{mcp_url}}",required=true,tool_timeout_sec={_PATIENCE}}}'
_CODEX_CONFIG = (
    'model_provider="selfgym"',
    'model_providers.selfgym={name="selfgym",base_url="{url}",env_key="OPENAI_API_KEY",wire_api="responses"}',
    'web_search="disabled"',
    "analytics.enabled=false",
    "feedback.enabled=false",
    "check_for_update_on_startup=false",
)

PRESETS = {
    "claude-code": Preset(
        command=(
            *("claude", "--print", "--model", "{model}", "--no-session-persistence"),
            *("--dangerously-skip-permissions", "--disallowed-tools=WebSearch,WebFetch"),
        ),
        install="npm install --global @anthropic-ai/claude-code",
        api="/messages",
        variables={
            "CLAUDE_CONFIG_DIR": "{home}/.claude",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_TELEMETRY": "1",
            "IS_SANDBOX": "1",  # Without this it will not skip its permission prompts as root.
        },
        state=(".claude/CLAUDE.md", ".claude/skills", ".claude/rules", ".claude/projects/*/memory"),
        instructions=".claude/CLAUDE.md",
        skills=".claude/skills",
        mcp_arguments=("--mcp-config", json.dumps(_CLAUDE_MCP)),
        mcp_variables={"MCP_TOOL_TIMEOUT": str(1_000 * _PATIENCE), "ENABLE_TOOL_SEARCH": "false"},
    ),
    "codex": Preset(
        command=(
            *("codex", "exec", "--model", "{model}", "--skip-git-repo-check", "--color", "never"),
            "--dangerously-bypass-approvals-and-sandbox",
            *(word for setting in _CODEX_CONFIG for word in ("--config", setting)),
            "-",
        ),
        install="npm install --global @openai/codex",
        api="/responses",
        variables={},
        state=(".codex/AGENTS.md", ".codex/skills", ".codex/memories"),
        ignore=(".codex/skills/.system",),
        instructions=".codex/AGENTS.md",
        skills=".codex/skills",
        mcp_arguments=("--config", _CODEX_MCP),
    ),
    "mini-swe-agent": Preset(
        command=(
            *("mini", "--model", "openai/{model}", "--task", "{task}"),
            *("--yolo", "--exit-immediately", "--cost-limit", "0"),
        ),
        install="uv tool install mini-swe-agent",
        api="/chat/completions",
        variables={
            "MSWEA_CONFIGURED": "true",
            "MSWEA_COST_TRACKING": "ignore_errors",
            "MSWEA_SILENT_STARTUP": "1",
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
        },
        state=(),  # It has no memory of its own, so whatever its commands leave in the home is kept.
        ignore=(".config/mini-swe-agent", ".cache"),
        prints_reply=False,
    ),
    "opencode": Preset(
        command=("opencode", "run"),
        install="npm install --global opencode-ai",
        api="/chat/completions",
        variables={
            "OPENCODE_CONFIG_CONTENT": json.dumps(_OPENCODE_CONFIG),
            "OPENCODE_DISABLE_AUTOUPDATE": "1",
            "OPENCODE_DISABLE_DEFAULT_PLUGINS": "1",
            "OPENCODE_DISABLE_LSP_DOWNLOAD": "1",
            "OPENCODE_DISABLE_MODELS_FETCH": "1",
            "npm_config_offline": "true",
        },
        state=(".config/opencode/AGENTS.md", ".config/opencode/skills"),
        instructions=".config/opencode/AGENTS.md",
        skills=".config/opencode/skills",
        mcp_variables={"OPENCODE_CONFIG_CONTENT": json.dumps(_OPENCODE_CONFIG | {"mcp": _OPENCODE_MCP})},
    ),
}
