"""Calls a function of the user's, in a sandboxed `ForkingWorker`."""

import json
import math
import os
import pkgutil  # noqa: F401  Otherwise `runpy` would import it in each fork.
import runpy
import sys
import textwrap
from pathlib import Path
from typing import Any


def prepare(request: dict[str, Any]) -> None:
    Path(request["folder"]).mkdir(exist_ok=True)
    for name, text in request["files"].items():
        path = Path(request["folder"], name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")


def answer(request: dict[str, Any]) -> dict[str, Any]:
    os.chdir(request["folder"])
    try:
        function = load(Path(request["folder"]), request)
        return {"value": None if request["arguments"] is None else function(*request["arguments"])}
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}


def load(folder: Path, request: dict[str, Any]) -> Any:
    if request["path"]:
        sys.path.insert(0, str((folder / request["path"]).parent))
        return runpy.run_path(str(folder / request["path"]))[request["function"]]
    source, names = request["source"].rstrip(), {"json": json, "math": math}
    body = source if "\n" in source else f"return {source}"
    exec(f"def check(output, context):\n{textwrap.indent(body, '    ')}", names)
    return names["check"]
