"""The built-in sandbox as one of Harbor's environments."""

import posixpath
from pathlib import Path
from typing import Any

from harbor.environments.base import BaseEnvironment, ExecResult
from harbor.environments.capabilities import EnvironmentCapabilities

from selfgym.machines.files import File, read_file, unpack, write_file
from selfgym.machines.sandbox import Sandbox, require_sandbox
from selfgym.tasks.terminal.build import build, limits_for, write_folder_in
from selfgym.tasks.terminal.task import TerminalTask

_MAX_DOWNLOAD = 200_000_000
_MAX_OUTPUT = 2_000_000


class SandboxEnvironment(BaseEnvironment):  # type: ignore[misc]
    _sandbox: Sandbox | None = None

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
        if task.unsupported:
            raise ValueError(task.unsupported)
        self._machine, self._image = task.config.environment, task.image
        verifier = task.separate_verifier
        # Harbor starts a second environment for a separate verifier, and says so only in its session's name.
        is_for_tests = self.environment_dir.name == "tests" or "__verifier__" in self.session_id
        if verifier and is_for_tests:
            self._machine, self._image = verifier.machine, verifier.image

    async def start(self, force_build: bool) -> None:
        self._sandbox = Sandbox(limits_for(self._machine))
        await self._sandbox.start()
        self._container = self._sandbox.container
        await build(self._container, self._image, self._machine.build_timeout_sec)

    async def stop(self, delete: bool) -> None:
        if self._sandbox is not None:
            await self._sandbox.close()

    async def exec(
        self,
        command: str,
        cwd: str | None = None,
        env: dict[str, str] | None = None,
        timeout_sec: int | None = None,
        user: str | int | None = None,
    ) -> Any:
        image = self._image
        done = await self._container.run(
            ["bash", "-c", command],
            timeout=timeout_sec,
            folder=cwd or image.folder,
            variables=image.variables | (self._merge_env(env) or {}),
            max_output=_MAX_OUTPUT,
            keep_reading=True,
        )
        out, err = (stream.decode(errors="replace") for stream in (done.stdout, done.stderr))
        return ExecResult(stdout=out, stderr=err, return_code=done.status)

    async def upload_file(self, source_path: Path | str, target_path: str) -> None:
        await self._container.write_files({target_path: read_file(Path(source_path))})

    async def upload_dir(self, source_dir: Path | str, target_dir: str) -> None:
        paths = [path for path in Path(source_dir).rglob("*") if path.is_file()]
        files = {path.relative_to(source_dir).as_posix(): read_file(path) for path in paths}
        await write_folder_in(self._container, target_dir, files)

    async def download_file(self, source_path: str, target_path: Path | str) -> None:
        folder, name = posixpath.split(source_path)
        write_file(Path(target_path), (await self._fetch(folder, f"./{name}"))[name])

    async def download_dir(self, source_dir: str, target_dir: Path | str) -> None:
        for path, file in (await self._fetch(source_dir, ".")).items():
            write_file(Path(target_dir, path), file)

    async def _fetch(self, folder: str, name: str) -> dict[str, File]:
        return unpack(
            await self._container.run_checked("tar", "-C", folder, "-cf", "-", name, max_output=_MAX_DOWNLOAD)
        )
