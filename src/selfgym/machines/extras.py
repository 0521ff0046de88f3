"""What an outside agent's sandbox has beyond the usual: the host's folders, a home, and perhaps a network."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from selfgym.machines.files import File
from selfgym.machines.sandbox import layout

AGENT_FOLDER = "/selfgym"
HOME = f"{AGENT_FOLDER}/home"
# These are in the outer container.
FIRST_HOME = "/extra/home"
HOME_CHANGES = "/extra/store/changes"
_OVERLAY_WORK = "/extra/store/work"
_EMPTY_FILE = "/extra/empty"
_FOR_NETWORK = ("/etc/resolv.conf", "/etc/ssl/certs/ca-certificates.crt")


@dataclass(frozen=True)
class Extras:
    home: Path  # The agent starts from this folder of the host, and can never change it.
    home_bytes: int
    uses_overlay: bool  # If not, the home is copied.
    mounts: Mapping[str, Path] = field(default_factory=dict)  # The host's folders, by where they appear.
    network: bool = False
    folder: str = AGENT_FOLDER  # This folder is made, for the agent to start in.
    # These paths within the mounts must appear empty and read-only. Each exists, and none lies in another.
    hidden_files: Sequence[str] = ()
    hidden_folders: Sequence[str] = ()

    def outer_arguments(self, size_option: list[str]) -> list[str]:
        """`size_option` limits what can be written to the home."""
        arguments = ["--ro-bind", str(self.home), FIRST_HOME, *size_option, "--tmpfs", "/extra/store"]
        arguments += ["--dir", HOME_CHANGES, "--dir", _OVERLAY_WORK]
        for number, (target, source) in enumerate(self.mounts.items()):
            arguments += ["--ro-bind", str(source), f"/extra/{number}"]
            if any(PurePosixPath(target).is_relative_to(fixed) for fixed in layout.FIXED_FOLDERS):
                # The agent's container could not make a place for it in a read-only folder.
                place = ["--dir"] if source.is_dir() else ["--ro-bind", str(source)]
                arguments += [*place, f"/fixed{target}"]
        if self.network:
            arguments.append("--share-net")
        return arguments

    def inner_arguments(self) -> list[str]:
        arguments = ["--dir", self.folder]
        for number, target in enumerate(self.mounts):
            arguments += ["--ro-bind", f"/extra/{number}", target]
        for path in self.hidden_files:
            arguments += ["--ro-bind", _EMPTY_FILE, path]
        for path in self.hidden_folders:
            arguments += ["--tmpfs", path, "--remount-ro", path]
        if self.uses_overlay:
            return [*arguments, "--overlay-src", FIRST_HOME, "--overlay", HOME_CHANGES, _OVERLAY_WORK, HOME]
        return [*arguments, "--bind", HOME_CHANGES, HOME]

    def outer_files(self) -> dict[str, File]:
        """The cover of hidden files and what a network needs, by their paths in the outer container."""
        found = [path for path in _FOR_NETWORK if self.network and os.access(path, os.R_OK)]
        return {_EMPTY_FILE: File(b"")} | {
            f"{root}{path}": File(Path(path).read_bytes()) for path in found for root in ("/store", "/fixed")
        }
