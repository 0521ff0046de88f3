"""One case of an eval file, and what comes of reading such a file."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import msgspec

from selfgym.core.environment import Briefing
from selfgym.core.errors import Fault, InputError
from selfgym.core.messages import Message
from selfgym.core.seeds import digest
from selfgym.core.text import count_tokens, encode_json
from selfgym.graders.base import JudgeForm
from selfgym.graders.checks import kinds
from selfgym.graders.checks.checklist import Checklist
from selfgym.graders.checks.scripts import ScriptPasses
from selfgym.machines.files import digest_of
from selfgym.tasks.evals.environment import BRIEFING, CaseEnvironment, Conversation, Playing
from selfgym.tasks.evals.fixtures import Fixtures
from selfgym.tasks.task import Attributes, Task

_LOADING = (
    r"\bNAME(?:/skill\.md| skill\b| as the .{0,20}skill\b)|\bskill NAME\b"
    r"|\b(?:reads?|opens?|loads?) .{0,20}skill\.md"
    r"|\b(?:activat|trigger|invok)\w* (?:the )?(?:NAME(?![\w-])|skill\b)"
    # After these verbs, a name of one word may well mean something else.
    r"|\b(?:loads?|uses?|selects?|rout\w+ to) (?=\w+-)NAME(?![\w/-])"
)


class Owner(NamedTuple):
    """The skill that an eval file tests."""

    name: str
    folder: Path

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([self.name, self.folder.name]))


@dataclass(frozen=True)
class Case(Task):
    id: str
    title: str
    conversation: Conversation
    checklist: Checklist
    fixtures: Fixtures = field(default_factory=Fixtures)
    attributes: Attributes = field(default_factory=dict)
    playing: Playing = field(default_factory=Playing)

    is_conversation = True
    usual_steps = 2

    @property
    def briefing(self) -> Briefing:
        return BRIEFING

    @property
    def has_machine(self) -> bool:  # type: ignore[override]
        return self.playing.has_shell

    @property
    def needs_folder(self) -> bool:
        checks = (kinds.FileExists, kinds.CommandEnds, kinds.ToolUsed, kinds.FileUsed)
        tests = (each.test for each in self.checklist.expectations)
        searches_files = any(isinstance(test, kinds.Matches) and test.files for test in tests)
        return bool(
            self.fixtures.files or self.fixtures.commands or searches_files or self.checklist.has(*checks)
        )

    @property
    def is_trigger(self) -> bool:
        """Whether it only asks if a skill gets loaded."""
        return all(isinstance(each.test, kinds.SkillLoaded) for each in self.checklist.expectations)

    @property
    def roles(self) -> Mapping[str, float]:
        return {"judge": 1} if self.judge_form else {}

    @property
    def judge_form(self) -> JudgeForm | None:
        return "case" if self.checklist.has(kinds.Judged) else None

    @property
    def names_checks(self) -> bool:
        return True

    @property
    def shown_reference(self) -> str:
        return self.checklist.reference

    def tokens(self) -> int:
        return sum(count_tokens(message.content) for message in self.conversation.opening)

    def digest(self) -> str:
        checklist, fixtures = self.checklist, self.fixtures
        code = checklist.script_files.code_id if checklist.has(ScriptPasses) else ""
        files = (digest_of(fixtures.files), fixtures.links, fixtures.commands)
        playing = (self.playing.has_shell, self.playing.seconds)
        parts = (BRIEFING.version, self.conversation, checklist.expectations, checklist.reference, code)
        return digest(encode_json([*parts, files, playing]))

    async def require_working_setup(self, place: str) -> None:
        if not self.fixtures.commands:
            return
        environment = self.environment()
        try:
            await environment.open_folder()
        except Fault as fault:
            fix = "It runs in the sandbox, which has the system's programs and no network."
            raise InputError(
                f'{place}: the case "{self.id}" cannot be set up. {fault.message}\n{fix}'
            ) from None
        finally:
            await environment.close()

    def environment(self) -> CaseEnvironment:
        return CaseEnvironment(self.id, self.conversation, self.checklist, self.fixtures, self.playing)


def one_prompt(text: str) -> Conversation:
    return Conversation((Message("user", text),), asked=(text,))


def _asks_for_loading(expectation: kinds.Expectation, skills: Sequence[str]) -> bool:
    """A sentence for the judge may do so too, as "Reads pdf/SKILL.md first" does."""
    if not isinstance(expectation.test, kinds.Judged):
        is_tool = isinstance(expectation.test, kinds.ToolUsed) and expectation.test.tool.lower() == "skill"
        needs_skill = is_tool or isinstance(expectation.test, kinds.SkillLoaded | kinds.FileUsed)
        return needs_skill and not expectation.is_negated
    text = expectation.name.lower().replace("`", "")
    if re.search(r"\b(not|never|avoids)\b", text):
        return False
    names = "|".join(map(re.escape, skills)) or "(?!)"
    return re.search(_LOADING.replace("NAME", f"(?:{names})"), text) is not None


def checklist_of(
    expectations: list[kinds.Expectation], reference: str = "", skills: Sequence[str] = ()
) -> Checklist:
    """Beside other checks, loading a skill earns nothing. Any skill would otherwise be better than none."""
    loading = [_asks_for_loading(each, skills) for each in expectations]
    names: dict[str, int] = {}
    weighed = []
    for each, is_loading in zip(expectations, loading, strict=True):
        name = " ".join(each.name.split())
        names[name] = names.get(name, 0) + 1
        name = name if names[name] == 1 else f"{name} ({names[name]})"
        weight = 0.0 if is_loading and not all(loading) else each.weight
        weighed.append(msgspec.structs.replace(each, name=name, weight=weight))
    return Checklist(weighed, reference)


@dataclass
class EvalFile:
    path: Path
    cases: list[Case] = field(default_factory=list)
    refused: list[str] = field(default_factory=list)  # For each other case, its name and the reason.
    notes: list[str] = field(default_factory=list)
    uses_of_ids: dict[str, int] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"(the cases of {self.path.name})"

    def require_whole(self) -> None:
        if self.refused:
            raise InputError("\n".join(self.refused))
        if not self.cases:
            raise InputError(f"{self.path} has no cases. Add some.")
