"""YAML as other tools for evals read it, which is version 1.2: `no` and `2024-01-31` are text."""

import re
from typing import Any

import yaml
from yaml import YAMLError as YAMLError
from yaml.constructor import ConstructorError

_MOST_VALUES = 2_000_000
_DEEPEST = 100
_TAG = "tag:yaml.org,2002:"
_PLAIN_VALUES = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(?:0|[1-9][0-9]*)",
    "float": r"[-+]?(?:\.[0-9]+|[0-9]+\.[0-9]*)(?:[eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers = {
        None: [(_TAG + kind, re.compile(rf"(?:{pattern})\Z")) for kind, pattern in _PLAIN_VALUES.items()]
    }
    # Only what JSON has is made, and no set, date or bytes.
    yaml_constructors = {
        tag: make
        for tag, make in yaml.CSafeLoader.yaml_constructors.items()
        if tag is None or tag.removeprefix(_TAG) in (*_PLAIN_VALUES, "str", "seq", "map")
    }

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """Of a key that comes twice, such as `assert`, only the last would count. Every key is text."""
        if not hasattr(node, "is_flat"):
            seen = set()
            for key, _ in node.value:
                if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                    if key.value in seen:
                        raise ConstructorError(None, None, f"{key.value!r:.80} comes twice", key.start_mark)
                    seen.add(key.value)
                    key.tag = f"{_TAG}str"
            node.is_flat = True  # type: ignore[attr-defined]
        super().flatten_mapping(node)


def load_yaml(text: str) -> Any:
    _require_bounded(text)
    return yaml.load(text, _Loader)


def _require_bounded(text: str) -> None:
    """A few lines of aliases can stand for billions of values, and deep nesting crashes the parser."""
    sizes: dict[str, int] = {}
    opened: list[tuple[str | None, int]] = []
    total = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.AliasEvent):
            total += sizes.get(event.anchor or "", _MOST_VALUES * any(event.anchor == a for a, _ in opened))
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, total))
        elif isinstance(event, yaml.CollectionEndEvent) and (start := opened.pop())[0]:
            sizes[start[0]] = total - start[1]
        total += 1
        if total > _MOST_VALUES or len(opened) > _DEEPEST:
            problem = f"it has more than {_MOST_VALUES:,} values or {_DEEPEST} levels"
            raise ConstructorError(None, None, problem, event.start_mark)  # type: ignore[arg-type]
