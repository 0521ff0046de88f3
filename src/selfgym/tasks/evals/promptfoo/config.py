"""Reads a promptfooconfig.yaml. Each test, with each prompt, is a case."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import structs

from selfgym.core.errors import InputError
from selfgym.graders.checks.kinds import Expectation
from selfgym.graders.checks.scripts import ScriptPasses
from selfgym.tasks.evals.case import Case, EvalFile, checklist_of
from selfgym.tasks.evals.environment import Conversation
from selfgym.tasks.evals.fixtures import as_list
from selfgym.tasks.evals.naming import add_case, first_words
from selfgym.tasks.evals.promptfoo.asserts import AssertReader
from selfgym.tasks.evals.promptfoo.files import ConfigFiles
from selfgym.tasks.evals.promptfoo.prompts import (
    PromptTemplate,
    conversation_of,
    loaded_variables,
    read_prompts,
)
from selfgym.tasks.evals.promptfoo.tests import MOST_CASES, Test, request_of, tests_in
from selfgym.tasks.questions.cells import BadCell

# These options change what is sent or what is checked.
_UNSUPPORTED = ("transform", "transformVars", "postprocess", "prefix", "suffix", "storeOutputAs")
_NAMED_FILE = re.compile(r"file://([^'\":]+)")
_DEPENDS_ON_TEST = re.compile(r"\{[{%]|javascript|python")


@dataclass
class PromptfooFile(EvalFile):
    skills: list[Path] = field(default_factory=list)  # The folders of those that its providers can load.
    tests: list[Test] = field(default_factory=list)
    prompts: list[PromptTemplate] = field(default_factory=list)
    # For each case, the position of its prompt, and that of the test of each turn.
    wordings: dict[str, tuple[int, Sequence[int]]] = field(default_factory=dict)
    shared_checks: dict[tuple[int, int, bool], list[Expectation]] = field(default_factory=dict)

    __repr__ = EvalFile.__repr__

    def has_same_tests(self, files: ConfigFiles) -> bool:
        try:
            return list(tests_in(_settings(files), files)) == self.tests
        except (BadCell, InputError):
            return False

    def conversations_with(self, files: ConfigFiles) -> dict[str, Conversation]:
        """Today's tests with the prompts that those files have, as far as that can be rendered.

        Such a prompt may use a variable that has since been renamed, so the test of that time fills in.
        """
        conversations, then = {}, []
        with suppress(BadCell, InputError):
            then = list(tests_in(_settings(files), files))
        described = {str(test["description"]): test for test in then if test.get("description")}

        def variables_of(number: int) -> Mapping[str, Any]:
            test = self.tests[number]
            old = described.get(str(test.get("description"))) or (
                then[number] if number < len(then) else test
            )
            return {**old["vars"], **test["vars"]}

        with suppress(BadCell, InputError):
            earlier = read_prompts(_settings(files).get("prompts"), files)
            by_label = {prompt.label: prompt for prompt in earlier}
            for case, (place, turns) in self.wordings.items():
                prompt = by_label.get(self.prompts[place].label, earlier[min(place, len(earlier) - 1)])
                with suppress(BadCell, InputError):
                    conversations[case] = conversation_of(prompt, list(map(variables_of, turns)), files)
        return conversations


def read_promptfoo(path: Path, name: str, files: ConfigFiles | None = None) -> PromptfooFile:
    files = files or ConfigFiles(path)
    try:
        settings = _settings(files)
        found = PromptfooFile(path, prompts=read_prompts(settings.get("prompts"), files))
        found.skills = [files.place(folder) for folder in _skills_in(settings)]
        found.tests = tests = list(tests_in(settings, files))
    except (BadCell, OSError) as error:
        raise InputError(f"{name}: {error}.") from None
    if not 0 < len(tests) * len(found.prompts) <= MOST_CASES:
        raise InputError(f'{name} needs 1 to {MOST_CASES:,} cases. List them under "tests".')
    for place, prompt in enumerate(found.prompts):
        for number, turns in enumerate(_in_conversations(tests, prompt), 1):
            title = str(tests[turns[0]].get("description") or number)
            title += f" with {prompt.label}" if len(found.prompts) > 1 else ""
            add_case(found, name, title, partial(_case, found, place, turns, files))
    return found


def files_with_answers(config: Path) -> tuple[set[Path], set[Path]]:
    """The files that hold its tests, and those that its assertions name, as far as it can be read."""
    files, of_assertions = ConfigFiles(config), ConfigFiles(config)
    with suppress(BadCell, InputError):
        for test in tests_in(_settings(files), files):
            for name in _NAMED_FILE.findall(repr(test["assert"])):
                of_assertions.place(name)
    return files.named, of_assertions.named


def _settings(files: ConfigFiles) -> Mapping[str, Any]:
    settings = files.data(files.config.name)
    if not isinstance(settings, Mapping):
        raise BadCell('it must have "prompts" and "tests". Add them')
    for key in ("extensions", "nunjucksFilters", "redteam"):
        if settings.get(key):
            raise BadCell(f'"{key}" is not supported. Remove it')
    return settings


def _skills_in(settings: Mapping[str, Any]) -> Iterator[str]:
    for provider in as_list(settings.get("providers")):
        config = provider.get("config") if isinstance(provider, Mapping) else None
        yield from map(str, as_list(config.get("skills"))) if isinstance(config, Mapping) else ()


def _in_conversations(tests: Sequence[Test], prompt: PromptTemplate) -> list[list[int]]:
    """Tests go on from each other's answers if the prompt repeats those."""
    groups: dict[Any, list[int]] = {}
    for number, test in enumerate(tests):
        goes_on = "_conversation" in prompt.text and not test["options"].get("disableConversationVar")
        groups.setdefault(str(test["metadata"].get("conversationId")) if goes_on else number, []).append(
            number
        )
    return list(groups.values())


def _case(found: PromptfooFile, place: int, turns: Sequence[int], files: ConfigFiles, case_id: str) -> Case:
    tests = [found.tests[number] for number in turns]
    if option := next((each for test in tests for each in _UNSUPPORTED if test["options"].get(each)), None):
        raise BadCell(f'the option "{option}" is not supported. Do that in the prompt or in an assertion')
    conversation = conversation_of(found.prompts[place], [test["vars"] for test in tests], files)
    asked = tuple(request_of(test, files) for test in tests)
    expectations: list[Expectation] = []
    for turn, (test, sent) in enumerate(
        zip(tests, (conversation.opening[-1].content, *conversation.later), strict=True)
    ):
        reader = AssertReader(loaded_variables(test["vars"], files), sent, files)
        for written in test["assert"]:
            # Most tests share the default ones, which are read only once unless they depend on the test.
            key = (id(written), turn, len(tests) > 1)
            read = found.shared_checks.get(key) or list(reader.read(written, *key[1:]))
            if key not in found.shared_checks:
                found.shared_checks[key] = [] if _DEPENDS_ON_TEST.search(repr(written)) else read
            expectations += read
    checklist = checklist_of(expectations)
    if not sum(each.weight for each in checklist.expectations):
        raise BadCell('it has no assertion with a weight above 0. Add one under "assert"')
    if checklist.has(ScriptPasses):
        checklist = replace(checklist, script_files=files.for_scripts)
    found.wordings[case_id] = (place, turns)
    return Case(
        case_id,
        first_words(str(tests[0].get("description") or asked[0] or case_id)),
        structs.replace(conversation, asked=asked),
        checklist,
    )
