"""The keys of task.toml that selfgym reads. The format is Harbor's, so other keys are let through."""

import re
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, field_validator

from selfgym.core.documents import parse_toml
from selfgym.core.settings import validate

_SIZE = re.compile(r"(\d{1,9}(?:\.\d{1,9})?) ?([KMG])(?:I?B?)")
_HOST_VARIABLE = re.compile(r"\$\{([^}:]+)(?::-(.*))?\}", re.DOTALL)


def _check_variables(variables: dict[str, str]) -> dict[str, str]:
    for name, value in variables.items():
        if not name or "=" in name or "\0" in name + value:
            raise ValueError(f"{name[:80]!r} cannot be set as an environment variable. Remove it")
    return variables


Seconds = Annotated[float, Field(gt=0)]
Megabytes = Annotated[int, Field(gt=0, lt=10**9)]
Variables = Annotated[dict[str, str], AfterValidator(_check_variables)]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, defer_build=True)


Table = TypeVar("Table", bound=_Table)


def overlaid(table: Table, over: Table, **others: object) -> Table:
    """Return the table with the keys that `over` sets, and with the `others`."""
    return table.model_copy(update={key: getattr(over, key) for key in over.model_fields_set} | others)


class TaskTable(_Table):
    name: str = ""


class _NetworkTable(_Table):
    # It does not tell two tasks apart.
    network_mode: Literal["public", "no-network", "allowlist"] | None = Field(default=None, repr=False)


class AgentTable(_NetworkTable):
    timeout_sec: Seconds | None = None
    user: str | None = None


class VerifierTable(_NetworkTable):
    timeout_sec: Seconds = 600
    env: Variables = {}
    user: str | None = None
    environment_mode: str | None = None
    # These are checked only if the tests run on a machine of their own.
    environment: dict[str, Any] | None = None
    collect: list[Any] = []

    @property
    def is_separate(self) -> bool:
        """Whether the tests run on a machine of their own."""
        return self.environment is not None or self.environment_mode == "separate"


class CollectCommand(_Table):
    command: str
    timeout_sec: Seconds = 60
    user: str | None = None


class Artifact(_Table):
    source: str = Field(min_length=1)
    exclude: list[str] = []


class SolutionTable(_Table):
    env: Variables = {}


class Healthcheck(_Table):
    command: str
    interval_sec: float = 5
    timeout_sec: Seconds = 30
    start_period_sec: float = 0
    retries: int = 3


class McpServerTable(_Table):
    name: str = "unnamed"
    transport: str = "sse"
    url: str = ""
    command: str = ""
    args: list[str] = []

    @property
    def is_program(self) -> bool:
        return self.transport == "stdio" and bool(self.command)

    @property
    def is_plain_http(self) -> bool:
        return self.transport in ("streamable-http", "http") and self.url.startswith("http://")


class MachineTable(_NetworkTable):
    allow_internet: bool | None = Field(default=None, repr=False)  # Older files have this, not network_mode.
    build_timeout_sec: Seconds = 600
    docker_image: str | None = None
    os: str = "linux"
    workdir: str | None = None
    skills_dir: str | None = None
    env: Variables = {}
    cpus: Annotated[float, Field(gt=0)] | None = None
    memory_mb: Megabytes | None = None
    storage_mb: Megabytes | None = None
    # Older files give sizes such as "2G" in these two. They are converted to MB.
    memory: int | None = None
    storage: int | None = None
    gpus: int | None = None
    tpu: dict[str, Any] | None = None
    mcp_servers: list[McpServerTable] = []
    healthcheck: Healthcheck | None = None

    @field_validator("memory", "storage", mode="before")
    @classmethod
    def _megabytes(cls, size: object) -> int:
        if not (match := _SIZE.fullmatch(str(size).strip().upper())):
            raise ValueError('write a size such as "2G" or "512M"')
        return int(float(match[1]) * {"K": 1 / 1024, "M": 1, "G": 1024}[match[2]])

    @property
    def network(self) -> str:
        """As in Harbor, a machine has the network unless its table says otherwise."""
        return self.network_mode or ("no-network" if self.allow_internet is False else "public")


class StepTable(_Table):
    name: str = Field(max_length=255)
    agent: AgentTable = Field(default_factory=AgentTable)
    verifier: VerifierTable = Field(default_factory=VerifierTable)
    min_reward: float | dict[str, float] = {}
    healthcheck: Healthcheck | None = None
    artifacts: list[Any] = []


class TaskConfig(_Table):
    task: TaskTable = Field(default_factory=TaskTable)
    metadata: dict[str, Any] = {}
    agent: AgentTable = Field(default_factory=AgentTable)
    verifier: VerifierTable = Field(default_factory=VerifierTable)
    solution: SolutionTable = Field(default_factory=SolutionTable)
    environment: MachineTable = Field(default_factory=MachineTable)
    steps: list[StepTable] = []
    multi_step_reward_strategy: Literal["mean", "final"] = "mean"
    artifacts: list[Any] = []


def required_host_variables(variables: Mapping[str, str]) -> Iterator[str]:
    for value in variables.values():
        match = _HOST_VARIABLE.fullmatch(value)
        if match and match[2] is None:
            yield f"the host's variable {match[1]}"


def is_root(user: str | None) -> bool:
    return user is None or user.partition(":")[0] in ("root", "0")


def with_defaults(variables: Mapping[str, str]) -> dict[str, str]:
    """Replaces `${NAME:-default}` with its default, since a machine takes no variable from the host."""
    return {
        name: (match[2] or "") if (match := _HOST_VARIABLE.fullmatch(value)) else value
        for name, value in variables.items()
    }


def read_config(text: str, place: str) -> TaskConfig:
    return validate(TaskConfig, parse_toml(text, place), place)
