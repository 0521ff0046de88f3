"""An outside agent's folders, home and network, as additions to the sandbox's layout."""

import os
from pathlib import Path, PurePosixPath

from selfgym.machines.extras import HOME, Extras
from selfgym.machines.files import File
from selfgym.machines.sandbox import layout
from selfgym.machines.sandbox.layout import Step

# These are in the base and the outer container.
_HOMES = "/extra/homes"
_FIRST_HOME = "/extra/home"
_HOME_STORE = "/extra/store"
_HOME_CHANGES = f"{_HOME_STORE}/changes"
_OVERLAY_WORK = f"{_HOME_STORE}/work"
_EMPTY_FILE = "/extra/empty"
_USER_ID = 1000
_ACCOUNT = {"passwd": f"agent:x:{_USER_ID}:{_USER_ID}::{HOME}:/bin/bash\n", "group": f"agent:x:{_USER_ID}:\n"}
_FOR_NETWORK = ("/etc/resolv.conf", "/etc/ssl/certs/ca-certificates.crt")


def base_arguments(extras: Extras) -> list[str]:
    """They are the same for each home, so that one base serves a whole run."""
    arguments = ["--ro-bind", str(extras.home.parent), _HOMES, "--dir", _FIRST_HOME, "--dir", _HOME_STORE]
    for number, (target, source) in enumerate(extras.mounts.items()):
        arguments += ["--ro-bind", str(source), f"/extra/{number}"]
        if any(PurePosixPath(target).is_relative_to(fixed) for fixed in layout.FIXED_FOLDERS):
            # The agent's container could not make a place for it in a read-only folder.
            place = ["--dir"] if source.is_dir() else ["--ro-bind", str(source)]
            arguments += [*place, f"/fixed{target}"]
    if extras.network:
        arguments.append("--share-net")
    return arguments


def base_files(extras: Extras) -> dict[str, File]:
    return {_EMPTY_FILE: File(b"")} | _network_files(extras, "/fixed")


def outer_steps(extras: Extras) -> list[Step]:
    return [
        ("bind", f"{_HOMES}/{extras.home.name}", _FIRST_HOME),
        ("cover", _HOMES),
        ("memory", _HOME_STORE, extras.home_bytes),
        ("folders", _HOME_CHANGES, _OVERLAY_WORK),
        *([] if extras.uses_overlay else [("copy", _FIRST_HOME, _HOME_CHANGES)]),
    ]


def outer_files(extras: Extras) -> dict[str, File]:
    files = _network_files(extras, "/store")
    if not extras.is_root:
        usual = layout.etc_files("/store/etc")
        for name, line in _ACCOUNT.items():
            files[f"/store/etc/{name}"] = File(usual[f"/store/etc/{name}"].data + line.encode())
    return files


def agent_steps(extras: Extras) -> list[Step]:
    steps: list[Step] = [("folders", extras.folder)]
    steps += [("bind", f"/extra/{number}", target) for number, target in enumerate(extras.mounts)]
    steps += [("bind", _EMPTY_FILE, path) for path in extras.hidden_files]
    steps += [("cover", path) for path in extras.hidden_folders]
    if extras.uses_overlay:
        steps.append(("overlay", _FIRST_HOME, _HOME_CHANGES, _OVERLAY_WORK, HOME))
    else:
        steps.append(("bind", _HOME_CHANGES, HOME))
    return layout.agent_steps(steps, 0 if extras.is_root else _USER_ID)


def _network_files(extras: Extras, root: str) -> dict[str, File]:
    found = [path for path in _FOR_NETWORK if extras.network and os.access(path, os.R_OK)]
    return {f"{root}{path}": File(Path(path).read_bytes()) for path in found}
