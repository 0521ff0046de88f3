"""How to start a worker's interpreter in a sandbox."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from selfgym.machines.sandbox import bubblewrap, layout
from selfgym.machines.sandbox.own_python import show_program, show_python
from selfgym.machines.workers.process import Launch

_STORAGE_BYTES = 200_000_000
# A forking worker needs these to make each fork's sandbox. They hold only within its own. No fork keeps one.
_FOR_FORKS = [
    word
    for name in ("SYS_ADMIN", "SYS_CHROOT", "SETFCAP", "NET_ADMIN")
    for word in ("--cap-add", f"CAP_{name}")
]


def system_python() -> Launch:
    return _in_sandbox([layout.PYTHON, "-s"], _FOR_FORKS, {})


def own_python(shared_folder: str | None = None) -> Launch:
    """It has selfgym's installed packages. All its forks can write to the `shared_folder`."""
    python = show_python()
    shared = [*bubblewrap.size_option(_STORAGE_BYTES), "--tmpfs", shared_folder] if shared_folder else []
    options = [*python.mounts, *shared, *_FOR_FORKS]
    return _in_sandbox([python.program, "-P", "-S"], options, {"PYTHONPATH": python.libraries})


def host_program(program: Path, *arguments: str) -> Launch:
    options = [*show_program(program, "/program"), *bubblewrap.no_namespaces_option()]
    return _in_sandbox(["/program", *arguments], options, {})


def _in_sandbox(command: Sequence[str], options: Sequence[str], variables: Mapping[str, str]) -> Launch:
    # Killing bubblewrap then ends a program that is too busy to notice that its input has closed.
    outer = [*layout.outer_container(bubblewrap.size_option(_STORAGE_BYTES)), "--die-with-parent"]
    return Launch(
        [*bubblewrap.unprivileged(), bubblewrap.program(), *outer, *options, "--chdir", "/tmp", *command],
        {**layout.VARIABLES, **variables},
        folder="/",
    )
