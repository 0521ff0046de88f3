"""Where a learner that is a program could read answers on this machine."""

import os
import shutil
from pathlib import Path

from selfgym.core.files import repository_of
from selfgym.core.git import git
from selfgym.experiment.plan import Plan
from selfgym.store.database import is_run_folder
from selfgym.store.schema import DATABASE, ERRORS, REPORT


def hidden_paths(plan: Plan, run_folder: Path) -> list[Path]:
    """The tasks, copies of them in the experiment's folder or in git's history, and stored episodes."""
    keys, folder, run_folder = plan.answer_keys, plan.loaded.folder.resolve(), run_folder.resolve()
    found = [*keys.paths, *plan.answers_nearby, *filter(is_run_folder, run_folder.parent.iterdir())]
    found += plan.loaded.sealed_files
    for repository in filter(None, set(map(repository_of, keys.paths))) if shutil.which("git") else ():
        if shared := git(repository, "rev-parse", "--git-common-dir"):
            found += [repository / os.fsdecode(shared.strip()) / name for name in ("objects", "lfs")]
    found += [path for suite in plan.suites.values() for path in suite.traits.record_folders]
    # The program must be able to start, so a run folder that holds it is hidden file by file.
    found = [path.resolve() for path in found]
    around = [path for path in found if folder.is_relative_to(path)]
    stored = [
        file for path in around for name in (f"{DATABASE}*", REPORT, ERRORS) for file in path.glob(name)
    ]
    return [*(path for path in found if path not in around), *stored]
