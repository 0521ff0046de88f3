"""In a terminal task, `~` must mean the same to the agent as to the tests, though the agent has its own home.

So what the task keeps in its home is linked into the agent's, and what the agent writes there is copied back.
"""

from collections.abc import Sequence
from pathlib import Path

from selfgym.machines.extras import AGENT_FOLDER, HOME
from selfgym.machines.runner import Runner

# The arguments are the task's home, and the names in it that only lead to the agent's mounts.
_LINK = f"""shopt -s dotglob nullglob; from=$1; shift
for path in "$from"/*; do
    name=${{path##*/}}
    for other in "$@"; do [ "$name" = "$other" ] && continue 2; done
    [ -e "{HOME}/$name" ] || [ -L "{HOME}/$name" ] || {{ ln -s "$path" {HOME}/ && printf '%s\\0' "$name"; }}
done > {AGENT_FOLDER}/linked; true"""
# A link that the agent has removed or replaced stands for the removal of what it led to.
_UNLINK = f"""while IFS= read -r -d '' name; do
    if [ "$(readlink "{HOME}/$name")" = "$1/$name" ]; then rm "{HOME}/$name"; else rm -rf "${{1:?}}/$name"; fi
done < {AGENT_FOLDER}/linked
cd {HOME} && mkdir -p "$1" && find . -mindepth 1 -newercc {AGENT_FOLDER}/began -print0 |
    tar --null --no-recursion -T - -cf - | tar -xof - -C "$1"; true"""


class TaskHome:
    def __init__(self, runner: Runner, folder: str) -> None:
        self._runner = runner
        self._folder = folder

    async def link(self, mounts: Sequence[Path]) -> None:
        within = [mount.relative_to(self._folder) for mount in mounts if Path(self._folder) in mount.parents]
        await self._runner.run_checked(
            "bash", "-c", _LINK, "bash", self._folder, *(path.parts[0] for path in within)
        )

    async def copy_back(self) -> None:
        await self._runner.run_checked("bash", "-c", _UNLINK, "bash", self._folder)
