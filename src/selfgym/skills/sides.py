"""Finds a side of `selfgym ab`: a folder, a text file, a run's snapshot, a git revision, or nothing."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from selfgym.core.answer_keys import AnswerKeys
from selfgym.core.decoding import decode_text
from selfgym.core.errors import InputError
from selfgym.core.files import repository_of
from selfgym.core.git import git, require_git
from selfgym.core.snapshot import BANK, HOME, HOME_DETAILS, RETRIEVAL, VOTES, Snapshot, affects_play
from selfgym.core.snapshot_folder import withheld_from
from selfgym.skills.agent_files import LARGEST_TEXT, GivenSide, is_agents_home, read_agent_files
from selfgym.skills.listing import Listing
from selfgym.skills.trees import Revision, Tree, WorkingTree, resolved
from selfgym.store.chains import find_snapshot, tasks_learned_from
from selfgym.store.database import is_run_folder
from selfgym.store.reader import read_conditions

# This much of each file in an outside agent's home is searched for in its requests.
_LONGEST_OF_HOME = 20_000
# The Agent Skills specification allows only such names in a skill's front matter.
_SKILL_NAME = re.compile(r"""^name: *["']?([a-z0-9][a-z0-9-]{0,63})["']? *$""", re.M)


class ListedSide(NamedTuple):
    place: Path  # The whole path. For a git revision, it is in the working tree.
    listing: Listing


@dataclass(frozen=True)
class Sides:
    """Reads the sides of one experiment. Their paths start at the current folder."""

    keys: AnswerKeys
    experiment_folder: Path
    tree: Callable[[Path], Tree] = WorkingTree  # It gives the files of a side that lies on disk.

    def read(self, written: str, *, has_terminal: bool, may_be_empty: bool = False) -> GivenSide:
        if written == "none":
            return GivenSide(written)
        if stored := _stored_name(written):
            side = _stored_snapshot(written, *stored, self.keys)
        else:
            side = read_agent_files(_as_agents_folder(self._list(written)), has_terminal=has_terminal)
        if not (stored or may_be_empty or affects_play(side.snapshot)):
            left = "".join(f" {path} is left out, as {why}." for path, why in list(side.left.items())[:3])
            raise InputError(
                f"{written} holds nothing that an agent would read.{left} A side needs text in AGENTS.md, "
                "CLAUDE.md, system.md, memory/ or NAME/SKILL.md, or is one text file. To compare with "
                "nothing, write none."
            )
        return side

    def has_files(self, written: str) -> bool:
        """Whether the side is a folder, a file or a git revision, and not `none` or a run's snapshot."""
        return written != "none" and not _stored_name(written)

    def list(self, written: str) -> ListedSide | None:
        return self._list(written) if self.has_files(written) else None

    def _list(self, written: str) -> ListedSide:
        if written.startswith("git:") and not os.path.exists(written):
            return self._list_revision(written)
        if not (os.path.isdir(written) or os.path.isfile(written)):
            raise InputError(
                f'There is no file or folder "{written}". A side is a folder, a text file, '
                "RUN_FOLDER:SNAPSHOT, git:REVISION:PATH or none."
            )
        root = Path(written).resolve()
        # Outside a repository, the folder that the user works in stands for one.
        around = (
            repository_of(Path.cwd()),
            repository_of(root),
            Path.cwd(),
            self.experiment_folder.resolve(),
        )
        own = root if root.is_dir() else root.parent
        boundary = next((folder for folder in around if folder and root.is_relative_to(folder)), own)
        listing = Listing(written, self.tree(root), root, boundary, self.keys)
        return ListedSide(Path(os.path.abspath(written)), listing)

    def _list_revision(self, written: str) -> ListedSide:
        revision, _, path = written.removeprefix("git:").partition(":")
        here, repository = Path.cwd(), repository_of(Path.cwd())
        if repository is None:
            raise InputError(f"{written}: {here} is not in a git repository. Run the command inside one.")
        require_git(repository, "rev-parse", "--git-dir")
        commit = git(here, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
        if commit is None:
            raise InputError(
                f'{written}: git knows no revision "{revision}". Write git:REVISION:PATH, such as '
                "git:main:skills/. In CI, fetch the revision first, and name it as origin/main."
            )
        start = here if path.partition("/")[0] in (".", "..") else repository
        place = Path(os.path.abspath(start / path))
        tree = Revision(repository, commit.decode().strip())
        root = resolved(tree, place)
        if root is None or tree.kind(root) is None:
            raise InputError(
                f'{written}: that revision has no "{path.rstrip("/")}". The path starts at the root of the '
                "repository. To compare with nothing, write none."
            )
        return ListedSide(place, Listing(written, tree, root, repository, self.keys))


def is_runs_snapshot(written: str) -> bool:
    """An exported one is known by the folders in which learners keep their records."""
    is_exported = any(os.path.isdir(os.path.join(written, name)) for name in ("sources", "state", "home"))
    return is_exported or _stored_name(written) is not None


def _stored_name(written: str) -> tuple[Path, str] | None:
    """The run folder and the snapshot's name, if the side is a run's snapshot."""
    run_folder, _, name = written.rpartition(":")
    if os.path.exists(written):
        return (Path(written), "") if is_run_folder(Path(written)) else None
    is_stored = run_folder and not written.startswith("git:") and is_run_folder(Path(run_folder))
    return (Path(run_folder), name) if is_stored else None


def _as_agents_folder(side: ListedSide) -> Listing:
    """Puts the files where a whole agent's folder would have them."""
    listing = side.listing
    if listing.is_file:
        # Two files are compared as two versions of one text, whatever they are called.
        listing.files = {"system.md": next(iter(listing.files.values()))}
    elif own := next((path for path in listing.files if path.lower() == "skill.md"), None):
        listing.move_into(_declared_name(listing, own) or side.place.name or "skill")
    elif not is_agents_home(listing.files):
        # A folder of skills is known by what it holds, so that a copy under another name reads alike.
        has_skills = any(path.lower().partition("/")[2] == "skill.md" for path in listing.files)
        name = "skills" if has_skills else side.place.name
        if name in ("memory", "skills"):
            listing.move_into(name)
    return listing


def _declared_name(listing: Listing, path: str) -> str | None:
    """The name in a skill's front matter, which a copy in another folder has too."""
    text = decode_text(listing.read(path, LARGEST_TEXT) or b"", f"{path} in {listing.name}")
    found = _SKILL_NAME.search(text.partition("\n---")[0]) if text.startswith("---") else None
    return found[1] if found else None


def _stored_snapshot(written: str, folder: Path, name: str, keys: AnswerKeys) -> GivenSide:
    with read_conditions(folder) as (reader, *others):
        if others:
            raise InputError(
                f"{folder} holds several conditions. Write the snapshot out with `selfgym snapshot export` "
                "and --condition, and give that folder as the side."
            )
        found, seed = find_snapshot(reader, name), reader.manifest.identity["seed"]
        whole, learned_from = reader.snapshots.load(found.snapshot), tasks_learned_from(reader, found)
    left = withheld_from(whole, keys)
    whole = whole.edit(dict.fromkeys(left))
    taken: dict[str, str | bytes] = {path: whole.read(path).strip() for path in whole.learned}
    taken |= {path: whole[path] for path in whole if path.startswith(("tools/", "middleware/", "adapter/"))}
    taken |= {path: whole[path] for path in whole if path.startswith((RETRIEVAL, BANK, VOTES))}
    taken |= {path: whole.read(path)[-_LONGEST_OF_HOME:] for path in whole if path.startswith(HOME)}
    snapshot = Snapshot({path: whole[path] for path in whole if path in taken or path == HOME_DETAILS})
    return GivenSide(written, snapshot, taken, left, origin=found, seed=seed, learned_from=learned_from)
