"""promptfoo's assertions, each as the check that gives the same result."""

import csv
import math
import re
from collections.abc import Iterator, Mapping
from typing import Any

from selfgym.core.documents import parse_yaml
from selfgym.graders.checks import kinds
from selfgym.graders.checks.kinds import Expectation, Test
from selfgym.graders.checks.patterns import from_javascript, why_unusable
from selfgym.graders.checks.scripts import Script, ScriptError, ScriptPasses
from selfgym.tasks.evals.assertions import json_test
from selfgym.tasks.evals.fixtures import as_list
from selfgym.tasks.evals.naming import first_words
from selfgym.tasks.evals.promptfoo.files import FILE, ConfigFiles
from selfgym.tasks.evals.promptfoo.templates import dump, rendered, shown
from selfgym.tasks.questions.cells import BadCell

_HEAVIEST = 1e100
_CONTAINS = re.compile(r"(?P<ignores_case>i)?contains(?:-(?P<needs>any|all))?")
_JUDGED = {
    "llm-rubric": "{}",
    "g-eval": "{}",
    "model-graded-closedqa": "{}",
    "factuality": "The reply agrees with this: {}",
    "model-graded-factuality": "The reply agrees with this: {}",
}
_OTHERS = (
    "equals",
    "starts-with",
    "regex",
    "is-json",
    "contains-json",
    "word-count",
    "skill-used",
    "javascript",
    "python",
)
_READ_KEYS = {
    "type",
    "value",
    "weight",
    "metric",
    "threshold",
    "provider",
    "config",
    "description",
    "rubricPrompt",
}
_SHORTHAND = re.compile(r"([a-z-]+)(?:\((\d+\.?\d*|\.\d+)\))?(?::(.*))?", re.DOTALL)
_SHORT_NAMES = {"fn": "javascript", "eval": "javascript", "grade": "llm-rubric"}
# promptfoo has these too, so in a spreadsheet's cell they are no text to compare with.
_UNCHECKED = re.compile(
    r"similar|levenshtein|cost|latency|perplexity.*|rouge-n|bleu|classifier|webhook|(is|contains|context|answer)-.+"
)


def from_cell(text: str) -> dict[str, Any]:
    """Reads an assertion as a spreadsheet's column `__expected` has it."""
    found = _SHORTHAND.fullmatch(text.strip())
    kind = _SHORT_NAMES.get(found[1], found[1]) if found else ""
    plain = kind.removeprefix("not-")
    if not found or not (
        _CONTAINS.fullmatch(plain) or _UNCHECKED.fullmatch(plain) or plain in (*_JUDGED, *_OTHERS)
    ):
        return {"type": "equals", "value": text.strip()}
    return {"type": kind, "value": found[3] and found[3].strip(), "threshold": found[2] and float(found[2])}


class AssertReader:
    """For one test. Each method raises BadCell."""

    def __init__(self, variables: Mapping[str, Any], prompt: str, files: ConfigFiles) -> None:
        self._variables = variables
        self._prompt = prompt
        self._files = files

    def read(self, written: Any, turn: int, names_turn: bool) -> Iterator[Expectation]:
        if not isinstance(written, Mapping) or not isinstance(written.get("type"), str):
            raise BadCell(f'the assertion {written!r:.80} has no "type". Add one')
        kind = written["type"]
        if kind == "assert-set" and written.get("threshold") is None:
            yield from (
                each
                for inner in as_list(written.get("assert"))
                for each in self.read(inner, turn, names_turn)
            )
            return
        plain = kind.removeprefix("not-")
        if not (_CONTAINS.fullmatch(plain) or plain in (*_JUDGED, *_OTHERS)):
            known = ", ".join(
                ["contains", "icontains", "contains-any", "contains-all", "llm-rubric", *_OTHERS]
            )
            raise BadCell(f'the type "{kind:.40}" cannot be checked. Use {known}, or one of those with not-')
        if unread := written.keys() - _READ_KEYS:
            raise BadCell(f'an assertion of the type "{kind}" has "{min(map(str, unread)):.40}". Remove it')
        weight = written.get("weight", 1)
        if type(weight) not in (int, float) or not 0 <= weight < _HEAVIEST:
            raise BadCell(f"an assertion has the weight {weight!r:.40}. Give it a number from 0 up")
        is_negated, value = plain != kind, written.get("value")
        if plain in ("javascript", "python"):
            test = self._script(plain, written)
        else:
            value = self._value(value)
            test = _test_of(plain, value)
        if isinstance(test, kinds.Judged):
            name = _JUDGED[plain].format("; ".join(map(shown, as_list(value))))
            name, is_negated = f"The agent avoids this: {name}" if is_negated else name, False
        else:
            name = first_words(f"{kind}: {shown(value).removeprefix(FILE)}".removesuffix(": "), 200)
        name = f"In answer {turn + 1}: {name}" if names_turn else name
        yield Expectation(name, test, weight, is_negated, turn, is_advice=weight == 0)

    def _value(self, written: Any) -> Any:
        if isinstance(written, list):
            return [self._value(each) for each in written]
        if not isinstance(written, str):
            return written
        if written.startswith(FILE) and self._files.script(written):
            raise BadCell(
                f'the value "{written:.80}" comes from a function. Use the type javascript or python'
            )
        return self._files.data(written) if written.startswith(FILE) else rendered(written, self._variables)

    def _script(self, language: str, written: Mapping[str, Any]) -> Test:
        value, threshold = written.get("value"), written.get("threshold")
        if not isinstance(value, str) or type(threshold) not in (int, float, type(None)):
            raise BadCell(
                f'"{language}" needs code as its "value", and a "threshold" that is a number. Fix it'
            )
        script = self._files.script(value, "get_assert") if value.startswith(FILE) else None
        script = script or Script(
            "python" if language == "python" else "javascript", source=self._value(value)
        )
        try:
            script.require_loading(self._files.for_scripts)
        except ScriptError as error:
            raise BadCell(f'the function "{first_words(value)}" cannot be loaded: {error}') from None
        variables = {"vars": self._variables}
        context = {
            "prompt": self._prompt,
            **variables,
            "test": variables,
            "config": written.get("config", {}),
        }
        return ScriptPasses(script, context, threshold)


def _test_of(kind: str, value: Any) -> Test:
    if kind in ("is-json", "contains-json"):
        return json_test(
            parse_yaml(value, "the schema") if isinstance(value, str) else value, kind == "is-json"
        )
    if value is None or (value in ("", []) and kind != "equals"):
        raise BadCell(f'an assertion of the type "{kind}" needs a "value". Add one')
    if kind in _JUDGED:
        return kinds.Judged()
    if contains := _CONTAINS.fullmatch(kind):
        if contains["needs"] and isinstance(value, str):
            value = _listed_in(value)
        if isinstance(value, Mapping) or (isinstance(value, list) and not contains["needs"]):
            raise BadCell(f'"{kind}" takes one text. For a list, use {kind}-any or {kind}-all')
        texts = tuple(map(shown, as_list(value)))
        if not texts:
            raise BadCell(f'an assertion of the type "{kind}" needs a "value". Add one')
        return kinds.Contains(
            texts, "any" if contains["needs"] == "any" else "all", bool(contains["ignores_case"])
        )
    if kind == "word-count":
        return _words(value)
    if kind == "skill-used":
        return kinds.SkillLoaded(
            (shown(value.get("name") if isinstance(value, dict) else value).rpartition(":")[2],)
        )
    if kind == "equals" and isinstance(value, list | dict):
        return kinds.Json({"const": value})
    patterns = {"equals": rf"\A{re.escape(shown(value))}\Z", "starts-with": rf"\A{re.escape(shown(value))}"}
    pattern = patterns.get(kind) or from_javascript(shown(value))
    if problem := why_unusable(pattern):
        raise BadCell(f'the pattern "{shown(value):.80}" {problem}. Fix it')
    return kinds.Matches(pattern)


def _listed_in(text: str) -> list[str]:
    try:
        [row] = csv.reader([re.sub("[\r\n]", " ", text)], skipinitialspace=True)
    except csv.Error as error:
        raise BadCell(f'"{text:.80}" is no list of texts: {error}. Write it as a list') from None
    return [each.strip() for each in row if each.strip()]


def _words(value: Any) -> Test:
    limits = value if isinstance(value, Mapping) else {"min": value, "max": value}
    try:
        return kinds.Words(float(limits.get("min", 0)), float(limits.get("max", math.inf)))
    except (TypeError, ValueError, OverflowError):
        raise BadCell(f'"word-count" takes a number, or "min" and "max", and not {dump(value):.80}') from None
