"""The tests of a promptfoo configuration, each with what it inherits."""

import csv
import io
import math
from collections.abc import Iterator, Mapping
from functools import partial, reduce
from itertools import islice, product
from typing import Any

from selfgym.core.text import well_formed
from selfgym.tasks.evals.fixtures import as_list
from selfgym.tasks.evals.promptfoo.asserts import from_cell
from selfgym.tasks.evals.promptfoo.files import FILE, ConfigFiles
from selfgym.tasks.evals.promptfoo.prompts import loaded_variables
from selfgym.tasks.evals.promptfoo.templates import shown
from selfgym.tasks.questions.cells import BadCell

MOST_CASES = 10_000
Test = dict[str, Any]


def request_of(test: Test, files: ConfigFiles) -> str:
    """What a test asks. A skill, or a file that all tests quote, is part of the prompt instead."""
    asked = {
        name: value
        for name, value in test["vars"].items()
        if not (shown(value).startswith(FILE) and (name in test["shared"] or value.endswith("SKILL.md")))
    }
    texts = {name: shown(value) for name, value in loaded_variables(asked, files).items()}
    lines = texts.values() if len(texts) == 1 else (f"{name}: {text}" for name, text in texts.items())
    return well_formed("\n".join(lines)).strip()


def tests_in(settings: Mapping[str, Any], files: ConfigFiles) -> Iterator[Test]:
    [default, *_] = _listed(settings.get("defaultTest"), files) or [{}]
    tests = [[test] for test in _listed(settings.get("tests"), files)]
    for scenario in _listed(settings.get("scenarios"), files):
        both = product(*(_listed(scenario.get(key), files) or [{}] for key in ("config", "tests")))
        tests += map(list, islice(both, max(0, MOST_CASES + 1 - len(tests))))
    inherited, count = _over(settings, files, {}, default), 0
    for layers in tests or [[]] * bool(default):
        test = reduce(partial(_over, settings, files), layers, inherited)
        variables, is_expanded = test["vars"], not test["options"].get("disableVarExpansion")
        shared = set(variables).difference(*(_named(layer, "vars", files) for layer in layers))
        choices = [
            value
            if is_expanded and isinstance(value, list) and value and isinstance(value[0], str)
            else [value]
            for value in variables.values()
        ]
        count += math.prod(map(len, choices))
        if count > MOST_CASES:
            raise BadCell(
                f"its tests, with the lists in their vars, make more than {MOST_CASES:,} cases. Use fewer"
            )
        for values in product(*choices):
            yield test | {"vars": dict(zip(map(str, variables), values, strict=True)), "shared": shared}


def _over(settings: Mapping[str, Any], files: ConfigFiles, base: Test, test: Test) -> Test:
    merged = base | test
    for key in ("vars", "options", "metadata"):
        merged[key] = base.get(key, {}) | _named(test, key, files)
    inherited = [] if merged["options"].get("disableDefaultAsserts") else base.get("assert", [])
    merged["assert"] = [*inherited, *(_referred(each, settings) for each in as_list(test.get("assert")))]
    return merged


def _named(test: Test, key: str, files: ConfigFiles) -> dict[str, Any]:
    own = files.data(test[key]) if isinstance(test.get(key), str) else test.get(key) or {}
    if not isinstance(own, dict):
        raise BadCell(f'"{key}" of a test must hold names with values. Fix it')
    return own


def _referred(item: Any, settings: Mapping[str, Any]) -> Any:
    if not (isinstance(item, Mapping) and "$ref" in item):
        return item
    found: Any = settings
    for key in str(item["$ref"]).removeprefix("#/").split("/"):
        if not isinstance(found, Mapping) or key not in found:
            raise BadCell(f'"{item["$ref"]!s:.80}" names nothing in this file. Fix it')
        found = found[key]
    return found


def _listed(written: Any, files: ConfigFiles) -> list[Test]:
    found: list[Any] = []
    for entry in as_list(written):
        if not isinstance(entry, str):
            found.append(entry)
            continue
        for name in files.matching(entry):
            found += _in_spreadsheet(files.text(name)) if name.endswith(".csv") else as_list(files.data(name))
    if not all(isinstance(each, dict) and "path" not in each for each in found):
        raise BadCell(
            f"tests must be written out, or be in a file of YAML, JSON or CSV, as in {FILE}tests.yaml"
        )
    return found


def _in_spreadsheet(text: str) -> Iterator[Test]:
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    for row in csv.DictReader(io.StringIO(text, newline=""), restval=""):
        cells = {key.strip(): value for key, value in row.items() if key is not None}
        yield {
            "description": cells.get("__description"),
            "vars": {key: value for key, value in cells.items() if not key.startswith("__")},
            "assert": [
                from_cell(value)
                for key, value in cells.items()
                if key.startswith("__expected") and value.strip()
            ],
            "options": {key: cells.get(f"__{key}") for key in ("prefix", "suffix")},
        }
