"""Keeping a run folder out of git, since it holds tasks, their answers and all that the agent said."""

import os
from collections.abc import Collection
from pathlib import Path

_IGNORE = ".gitignore"


def ignore_in_git(folder: Path, own_names: Collection[str]) -> None:
    """In a folder that also holds the user's files, as with `--out .`, only our own are ignored."""
    file = folder / _IGNORE
    if not file.exists() and set(own_names).issuperset(os.listdir(folder)):
        file.write_text("*\n")
        return
    content = file.read_bytes() if file.exists() else b""
    lines = content.decode(errors="replace").splitlines()
    lacking = [f"/{name}\n" for name in own_names if f"/{name}" not in lines]
    if lacking and "*" not in lines:
        start = "\n" if content and not content.endswith(b"\n") else ""
        with file.open("a") as appended:
            appended.write(start + "".join(lacking))
