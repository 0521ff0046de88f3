"""The skills and eval files of a repository, as it is now or as it was at a revision."""

import os
import re
from collections.abc import Iterator, Sequence, Set
from functools import cached_property
from pathlib import Path, PurePosixPath

from selfgym.core.answer_keys import AnswerKeys, is_evals_file
from selfgym.core.decoding import decode_text
from selfgym.core.errors import InputError
from selfgym.core.files import repository_of
from selfgym.core.front_matter import read_front_matter
from selfgym.core.git import git, require_git
from selfgym.skills.agent_files import LARGEST_TEXT, GivenSide, read_agent_files
from selfgym.skills.listing import Listing
from selfgym.skills.trees import Revision, Tree, WorkingTree, resolved
from selfgym.tasks.evals.case import Owner
from selfgym.tasks.evals.promptfoo.config import files_with_answers
from selfgym.tasks.evals.reading import NOT_SEARCHED, is_for_promptfoo

# At the top of a skill, these are for people and for the repository, unless the skill names them.
_NOT_FOR_AGENTS = re.compile(
    r"\..*|(readme|licen[sc]e|changelog|contributing|security|code_of_conduct)\b.*", re.I
)


class Skill:
    def __init__(self, repository: "Repository", folder: Path, withheld: Set[Path] | None = None) -> None:
        """`withheld` has the files to leave out, where that must not depend on what SKILL.md says."""
        self._repository = repository
        self.folder = folder
        self.problem = ""  # Why no agent could list it.
        self.text, self.name, self.description = "", folder.name, ""
        place, tree = repository.shown(folder / "SKILL.md"), repository.tree
        try:
            real = resolved(tree, folder / "SKILL.md")
            if real is None or not real.is_relative_to(repository.root) or tree.kind(real) != "file":
                raise InputError(
                    f"{place} is a link that leads out of the repository, or to nothing. Fix it."
                )
            self.text = decode_text(tree.read(real, LARGEST_TEXT), place)
            self.name, self.description = read_front_matter(self.text, place)
        except InputError as error:
            self.problem = str(error)
        self._withheld = withheld

    @property
    def owner(self) -> Owner:
        return Owner(self.name, self.folder)

    @cached_property
    def side(self) -> GivenSide:
        return self.as_side(self.name)

    def as_side(self, name: str) -> GivenSide:
        """Its files as a snapshot's, under this name. Its evals, and skills within it, are left out."""
        repository = self._repository
        listing = Listing(
            repository.shown(self.folder), repository.tree, self.folder, repository.root, repository.keys
        )
        inner = [folder for folder in repository.skill_folders if self.folder in folder.parents]
        not_own = tuple(f"{folder.relative_to(self.folder).as_posix()}/" for folder in inner)
        listing.files = {
            path: place
            for path, place in listing.files.items()
            if self._is_own(path, not_own) and not self.is_withheld(place)
        }
        listing.move_into(name)
        return read_agent_files(listing, has_terminal=True, only_skill=name)

    def is_withheld(self, place: Path) -> bool:
        """An assertion may use the skill itself, or one of its scripts."""
        if self._withheld is not None:
            return place in self._withheld
        is_own = place.name in f"SKILL.md {self.text}"
        return place in self._repository.withheld or (place in self._repository.of_assertions and not is_own)

    def _is_own(self, path: str, not_own: tuple[str, ...]) -> bool:
        top = path.partition("/")[0]
        is_for_people = _NOT_FOR_AGENTS.fullmatch(top) and top not in self.text
        return not (is_for_people or path.startswith(not_own) or is_evals_file(PurePosixPath(path)))


class Repository:
    def __init__(self, root: Path, tree: Tree, paths: Sequence[str], keys: AnswerKeys | None = None) -> None:
        self.root = root
        self.tree = tree
        self.paths = paths
        found = (root / path for path in paths if "eval" in path or "promptfoo" in path)
        self.eval_files = [path for path in found if is_evals_file(path) and path.parent.name != "workflows"]
        self.withheld: set[Path] = set()  # These files are no part of any skill.
        self.of_assertions: set[Path] = set()  # Nor are these, unless the skill names them.
        self.keys = keys or AnswerKeys(list({path.name: path for path in self.eval_files}.values()))
        self.skill_folders = list(
            _skill_folders([root / path for path in paths if path.endswith("SKILL.md")])
        )

    @classmethod
    def around(cls, place: Path) -> "Repository":
        """Outside git, the current folder stands for one if it holds the place."""
        if root := repository_of(place):
            listed = _lines(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
        else:
            here = Path.cwd().resolve()
            root = here if place.is_relative_to(here) else place
            listed = list(_walked(root))
        found = cls(root, WorkingTree(root), sorted(path for path in set(listed) if _is_there(root / path)))
        for config in filter(is_for_promptfoo, found.eval_files) if found.skill_folders else ():
            with_tests, of_assertions = files_with_answers(config)
            found.withheld |= with_tests
            found.of_assertions |= of_assertions
        return found

    @cached_property
    def skills(self) -> list[Skill]:
        return [Skill(self, folder) for folder in self.skill_folders]

    def shown(self, place: Path) -> str:
        return place.relative_to(self.root).as_posix()


class Base:
    """The revision that the working tree is compared with."""

    def __init__(self, now: Repository, revision: str | None) -> None:
        root = now.root
        if repository_of(root) is None:
            raise InputError(
                f"{root} is not in a git repository, so there is no earlier state. Use --base none."
            )
        require_git(root, "rev-parse", "--git-dir")
        names = (
            [revision, f"origin/{revision}"] if revision else ["main", "master", "origin/HEAD", "origin/main"]
        )
        found = (
            (name, git(root, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}"))
            for name in names
        )
        self.name, commit = next(((name, id.decode().strip()) for name, id in found if id), ("", ""))
        if not commit:
            name = names[0].removeprefix("origin/")
            if (git(root, "rev-parse", "--is-shallow-repository") or b"").startswith(b"true"):
                deeper = (
                    "--deepen=50"
                    if re.search(r"[~^]", name)
                    else f"--depth=1 origin {name}:refs/remotes/origin/{name}"
                )
                raise InputError(f'This clone is shallow, and lacks "{name}". Run: git fetch {deeper}')
            raise InputError(f'git knows no revision "{name}". Give --base a branch, a commit, or none.')
        # What the base has gained since this branch left it is no part of the change.
        commit = (git(root, "merge-base", commit, "HEAD") or commit.encode()).decode().strip()
        self.tree = Revision(root, commit)
        self.then = Repository(
            root, self.tree, _lines(root, "ls-tree", "-rz", "--name-only", commit), now.keys
        )
        self.then.withheld, self.then.of_assertions = now.withheld, now.of_assertions
        differing = _lines(root, "diff", "-z", "--name-only", "--no-renames", "--no-ext-diff", commit, "--")
        self.changed = {root / path for path in (*differing, *(set(now.paths) - set(self.then.paths)))}
        # A skill can change through a link in it.
        links = {root / path for path in now.paths if os.path.islink(root / path)} if self.changed else set()
        self.touched_folders = {folder for path in self.changed | links for folder in path.parents}

    def read(self, place: Path) -> bytes | None:
        return self.tree.read(place, LARGEST_TEXT) if self.tree.kind(place) == "file" else None


def _is_there(place: Path) -> bool:
    """Git also lists what has been deleted. A link to nothing holds no evals."""
    return os.path.isfile(place) if is_evals_file(place) else os.path.lexists(place)


def _skill_folders(files: Sequence[Path]) -> Iterator[Path]:
    """A SKILL.md within another skill is one of its files, such as a template, unless it is under skills/."""
    folders = {file.parent for file in files if file.name == "SKILL.md"}
    for folder in sorted(folders):
        outer = next((parent for parent in folder.parents if parent in folders), None)
        if outer is None or (
            folder.relative_to(outer).parts[:-1][-1:] == ("skills",)
            and "evals" not in folder.relative_to(outer).parts
        ):
            yield folder


def _lines(root: Path, *arguments: str) -> list[str]:
    found = map(os.fsdecode, require_git(root, *arguments).split(b"\0")[:-1])
    return [path for path in found if "node_modules/" not in path]


def _walked(root: Path) -> Iterator[str]:
    for parent, folders, names in os.walk(root):
        folders[:] = set(folders) - NOT_SEARCHED
        yield from (Path(parent, name).relative_to(root).as_posix() for name in names)
