"""What an outside agent's machine has beyond the usual: the host's folders, a home, and perhaps a network."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

AGENT_FOLDER = "/selfgym"
HOME = f"{AGENT_FOLDER}/home"


@dataclass(frozen=True)
class Extras:
    # The agent starts from this folder of the host, and can never change it. A run's homes have one parent.
    home: Path
    home_bytes: int
    uses_overlay: bool  # If not, the home is copied.
    mounts: Mapping[str, Path] = field(default_factory=dict)  # The host's folders, by where they appear.
    network: bool = False
    is_root: bool = True  # If not, the sandbox's one user has another id, and the same rights.
    folder: str = AGENT_FOLDER  # This folder is made, for the agent to start in.
    # These paths within the mounts must appear empty and read-only. Each exists, and none lies in another.
    hidden_files: Sequence[str] = ()
    hidden_folders: Sequence[str] = ()
