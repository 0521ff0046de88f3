"""The files that an environment's code or options name. They may hold its tasks and their answers."""

import ast
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product
from pathlib import Path
from typing import Any

_LONGEST_NAME = 255
_ROLES = {"agent", "user", "judge"}  # These words are in most environments, and mean no folder.


def named_files(code: Path, options: Mapping[str, Any], folder: Path) -> list[Path]:
    """Each text is tried as a path from the code's folder, and from the experiment's."""
    texts = {value for value in options.values() if isinstance(value, str)}
    with suppress(OSError, SyntaxError, ValueError):
        texts.update(_texts_in(ast.parse(code.read_bytes())))
    names = {
        text
        for text in texts - _ROLES
        if text.strip("./ ") and len(text) < _LONGEST_NAME and text.isprintable()
    }
    homes = {code.parent.absolute(), folder.absolute()}
    found = {
        Path(os.path.abspath(home / name))
        for home, name in product(homes, names)
        if os.path.exists(home / name)
    }
    # A folder elsewhere, such as /tmp, is no data of the environment's.
    return sorted(path for path in found if path.is_file() or not homes.isdisjoint(path.parents))


def _texts_in(module: ast.Module) -> Iterator[str]:
    """Its texts, the folder before a wildcard in one, and the files of the modules that it imports."""
    for node in ast.walk(module):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value.partition("*")[0].rpartition("/")[0] if "*" in node.value else node.value
        elif isinstance(node, ast.Import):
            yield from (f"{alias.name.replace('.', '/')}.py" for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield f"{node.module.replace('.', '/')}.py"
