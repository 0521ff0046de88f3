"""The built-in sandbox as one of Harbor's environments."""

import posixpath
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

from selfgym.machines.files import File, read_file, unpack, write_file
from selfgym.machines.sandbox import require_sandbox
from selfgym.tasks.terminal.placement import refusal_by_sandbox
from selfgym.tasks.terminal.task import TerminalTask
from selfgym.tasks.terminal.workspace import Placement, open_workspace

_MAX_DOWNLOAD = 200_000_000
_MAX_OUTPUT = 2_000_000


class SandboxEnvironment(BaseEnvironment):  # type: ignore[misc]
    _stack: AsyncExitStack | None = None

    @staticmethod
    def type() -> str:
        return "selfgym-sandbox"

    @classmethod
    def preflight(cls, kwargs: dict[str, Any] | None = None) -> None:
        super().preflight(kwargs)
        require_sandbox()

    @property
    def capabilities(self) -> Any:
        return EnvironmentCapabilities(disable_internet=True)

    def _validate_definition(self) -> None:
        task = TerminalTask.from_folder(self.environment_dir.parent)
        if refusal := refusal_by_sandbox(task):
            raise ValueError(refusal.message)
        # Harbor starts a second environment for a separate verifier, and says so only in its session's name.
        is_for_tests = self.environment_dir.name == "tests" or "__verifier__" in self.session_id
        self._blueprint = task.tested_on(task.stages[0]) if is_for_tests else task.environment

    async def start(self, force_build: bool) -> None:
        self._stack = AsyncExitStack()
        self._workspace = await self._stack.enter_async_context(open_workspace(self._blueprint, Placement()))
        self._runner = self._workspace.machine.runner

    async def stop(self, delete: bool) -> None:
        if self._stack is not None:
            await self._stack.aclose()

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> Any:
        done = await self._runner.run(
            ["bash", "-c", command],
            timeout=timeout_sec,
            folder=cwd or self._workspace.folder,
            variables={**self._workspace.variables, **(self._merge_env(env) or {})},
            max_output=_MAX_OUTPUT,
            keep_reading=True,
        )
        out, err = (stream.decode(errors="replace") for stream in (done.stdout, done.stderr))
        return ExecResult(stdout=out, stderr=err, return_code=done.status)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        await self._runner.write_files({target_path: read_file(Path(source_path))})

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        paths = [path for path in Path(source_dir).rglob("*") if path.is_file()]
        files = {path.relative_to(source_dir).as_posix(): read_file(path) for path in paths}
        await self._workspace.write(files, target_dir)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        folder, name = posixpath.split(source_path)
        write_file(Path(target_path), (await self._fetch(folder, f"./{name}"))[name])

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        for path, file in (await self._fetch(source_dir, ".")).items():
            write_file(Path(target_dir, path), file)

    async def _fetch(self, folder: str, name: str) -> dict[str, File]:
        return unpack(
            await self._runner.run_checked("tar", "-C", folder, "-cf", "-", name, max_output=_MAX_DOWNLOAD)
        )
