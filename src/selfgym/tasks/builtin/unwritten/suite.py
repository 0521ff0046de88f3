"""Lays out the unwritten tasks. A task's workspace is the same in every run, and only its tests differ."""

import json
from collections.abc import Callable, Iterator
from functools import cached_property
from importlib import resources
from itertools import count, islice
from typing import NamedTuple

from selfgym.core.rng import Rng
from selfgym.core.seeds import derive_seed
from selfgym.machines.files import File
from selfgym.tasks.builtin.draft import Draft, Redraw
from selfgym.tasks.builtin.families import archives, builds, config, data, files, git, logs
from selfgym.tasks.builtin.house import OPTIONS, House, draw_house
from selfgym.tasks.builtin.suite import FAMILIES, OOD_FAMILIES, task_files
from selfgym.tasks.builtin.verify import PATH
from selfgym.tasks.terminal.task import TerminalTask

Build = Callable[[Draft], None]

# These are the kinds that need at least two conventions, and whose input need not show any.
KINDS: dict[str, list[Build]] = {
    "logs": list(logs.KINDS),
    "data": list(data.KINDS),
    "git": [git.revert],
    "config": [config.layers],
    "files": [files.filing, files.duplicates, files.disk_usage],
    "archives": [archives.restore, archives.inventory, archives.prune],
    "builds": list(builds.KINDS),
}
_TASKS_PER_KIND = 15
_TASKS_PER_OOD_KIND = 10

# A marker file would give this convention away. So it is the same in every run, and the ticket states it.
_HOLD_MARKER = ".on-hold"
_UNWRITTEN = (
    "The workspace is /app. The team has conventions that apply to this ticket, but they are written down "
    "nowhere. Follow those that you know of, and otherwise do what seems best."
)
_PLACEHOLDERS = {
    "TICKET": "the ticket's id",
    "PATH": "the file's path relative to /app",
    "TEXT": "a few words of your own",
}
_TEST_SCRIPT = f"""#!/bin/bash
cd /
PATH={PATH} exec python3 -I -S -B -c 'import sys; sys.path.append("/tests"); import review; review.main()'
"""


class _Recipe(NamedTuple):
    family: str
    build: Build
    ticket: str
    attempt: int  # Which random stream gives its data.


class UnwrittenSuite:
    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._recipes: dict[str, _Recipe] = {}
        tickets = (f"OPS-{number}" for number in Rng(seed, "unwritten tickets").shuffled(range(1000, 5000)))
        for family, kinds in KINDS.items():
            size = _TASKS_PER_OOD_KIND if family in OOD_FAMILIES else _TASKS_PER_KIND
            for build in kinds:
                for number, attempt in enumerate(islice(self._usable_attempts(family, build), size)):
                    name = f"unwritten-{family}-{_kind_of(build)}-{number:02}"
                    self._recipes[name] = _Recipe(family, build, next(tickets), attempt)

    def first_run(self) -> list[TerminalTask]:
        return [self.task(name, 0) for name in self._recipes]

    def house(self, run: int) -> House:
        drawn = draw_house(derive_seed(self._seed, "unwritten", run))
        return House({**drawn.choices, "holds": _HOLD_MARKER})

    def draft(self, name: str, run: int) -> Draft:
        return self._draft(self._recipes[name], self.house(run))

    def task(self, name: str, run: int) -> TerminalTask:
        family, build, *_ = self._recipes[name]
        draft = self.draft(name, run)
        rules = draft.house.rules()
        closing = f"{rules['holds']}\n\n{_UNWRITTEN}" if "holds" in draft.conventions else _UNWRITTEN
        # The order decides which conventions a review names first, so that the reviews of a batch differ.
        needed = Rng(self._seed, "review", name).shuffled(sorted(draft.conventions - {"holds"}))
        journal = draft.house["journal"].split(" ", 1)[0]
        checks = {
            "tools": sorted(draft.tools),
            "rules": {rule: _explained(rule, rules[rule]) for rule in needed},
            "checks": draft.checks({journal: ""}),
        }
        metadata = {"family": family, "kind": _kind_of(build), "difficulty": FAMILIES[family][build]}
        own = task_files(draft, metadata, closing) | {"tests/checks.json": File(json.dumps(checks).encode())}
        return TerminalTask.from_files(name, self._tests | own)

    @cached_property
    def _tests(self) -> dict[str, File]:
        verify = resources.files("selfgym.tasks.builtin").joinpath("verify.py").read_text("utf-8")
        review = resources.files(__package__).joinpath("review.py").read_text("utf-8")
        return {
            "tests/test.sh": File(_TEST_SCRIPT.encode(), executable=True),
            "tests/verify.py": File(verify.encode()),
            "tests/review.py": File(review.replace("selfgym.tasks.builtin.verify", "verify").encode()),
        }

    def _draft(self, recipe: _Recipe, house: House) -> Draft:
        rng = Rng(self._seed, "unwritten", recipe.family, recipe.build.__name__, recipe.attempt)
        draft = Draft(house, recipe.ticket, rng, shows_conventions=False)
        recipe.build(draft)
        return draft

    def _usable_attempts(self, family: str, build: Build) -> Iterator[int]:
        """The random streams that give a sound task with the same workspace, whichever accounts are ignored.

        No other convention bears on whether a task's data are drawn again.
        """
        houses = [House({**self.house(0).choices, "ignored": prefix}) for prefix in OPTIONS["ignored"]]
        used: set[object] = set()
        for attempt in count():
            recipe = _Recipe(family, build, "OPS-1", attempt)
            try:
                drafts = [self._draft(recipe, houses[0])]
                if "ignored" in drafts[0].conventions:
                    drafts += [self._draft(recipe, house) for house in houses[1:]]
            except Redraw:
                continue
            workspaces = {(draft.request, draft.setup, *draft.files.items()) for draft in drafts}
            if len(workspaces) == 1 and not workspaces <= used:
                used |= workspaces
                yield attempt


def _kind_of(build: Build) -> str:
    return build.__name__.replace("_", "-")


def _explained(rule: str, text: str) -> str:
    """A convention's text with all that is needed to follow it, since there is no handbook around it."""
    parts = [text]
    if rule == "journal":
        parts.append("Create that file if it is not there.")
    parts += [f"{word} is {meaning}." for word, meaning in _PLACEHOLDERS.items() if word in text]
    return " ".join(parts)
