"""Nunjucks templates, rendered by Jinja, which Nunjucks follows. They cannot reach the host."""

import json
import re
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING, Any

from selfgym.core.text import well_formed
from selfgym.tasks.config import as_text
from selfgym.tasks.questions.cells import BadCell

if TYPE_CHECKING:
    from selfgym.tasks.evals.promptfoo.jinja import BoundedJinja

_VARIABLE = re.compile(r"\{\{\s*([A-Za-z_]\w*)\s*\}\}")
_TAG = re.compile(r"\{[{%#]")
_OF_THE_HOST = re.compile(r"\{[{%][^}]*(?<![\w.])env[.\[]")


def rendered(template: str, variables: Mapping[str, Any]) -> str:
    if not _TAG.search(_VARIABLE.sub("", template)):  # Most need no more than this.
        return well_formed(_VARIABLE.sub(lambda found: shown(variables.get(found[1])), template))
    if "env" not in variables and _OF_THE_HOST.search(template):
        raise BadCell("a template reads the environment, which may hold secrets. Give that value in vars")
    try:
        return well_formed(_engine().filled(template, variables))
    except Exception as error:  # A template's own expressions can raise anything.
        raise BadCell(f"a template cannot be rendered: {error!s:.200}. Fix it") from None


def with_known(text: str, variables: Mapping[str, Any]) -> str:
    """A variable may name others. Anything else in braces is only text there."""
    return _VARIABLE.sub(
        lambda found: shown(variables[found[1]]) if found[1] in variables else found[0], text
    )


def shown(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(shown, value))
    if isinstance(value, dict):
        return dump(value)
    return "" if value is None else as_text(value) if isinstance(value, int | float) else str(value)


def dump(value: Any, indent: int | None = None) -> str:
    separators = None if indent else (",", ":")
    return json.dumps(value, ensure_ascii=False, indent=indent, separators=separators, default=lambda _: None)


@cache
def _engine() -> "BoundedJinja":
    from selfgym.tasks.evals.promptfoo.jinja import BoundedJinja

    return BoundedJinja(shown, {"dump": dump, "load": json.loads})
