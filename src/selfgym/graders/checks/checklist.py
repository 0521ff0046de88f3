"""Grading a case by its checks. The score is the share that passes, by weight."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from selfgym.core.grade import Check, Grade, Transcript, Work
from selfgym.core.messages import Message, assistant_message
from selfgym.core.model import AskRole
from selfgym.core.text import clip
from selfgym.core.thinking import without_thinking
from selfgym.graders.base import too_slow
from selfgym.graders.checks.judging import NoVerdict, judge_work
from selfgym.graders.checks.kinds import Expectation, Finding, Judged, Played
from selfgym.graders.checks.scripts import ScriptError, ScriptFiles, ScriptPasses, call_all


@dataclass(frozen=True)
class Checklist:
    expectations: Sequence[Expectation]
    reference: str = ""  # This describes a good result to the judge.
    script_files: ScriptFiles = field(default_factory=lambda: ScriptFiles({}))

    def has(self, *kinds: type) -> bool:
        return not self._kinds.isdisjoint(kinds)

    @cached_property
    def _kinds(self) -> set[type]:
        return {type(each.test) for each in self.expectations}

    async def grade(self, transcript: Transcript, work: Work, ask: AskRole, seconds: float) -> Grade:
        """The transcript must not hold a skill's text, since the judge reads it."""
        said = [each for each in transcript.messages[transcript.opened :] if each.role == "assistant"]
        replies = [without_thinking(each.content) for each in said if not each.tool_calls]
        if said and said[-1].tool_calls:  # It was stopped, so it has no last reply.
            replies.append("")
        by_code = {
            number: (each, replies[each.turn] if -len(replies) <= each.turn < len(replies) else "")
            for number, each in enumerate(self.expectations)
            if not isinstance(each.test, Judged)
        }
        calls = [
            (each.test.script, [reply, each.test.context])
            for each, reply in by_code.values()
            if isinstance(each.test, ScriptPasses)
        ]
        outcomes = iter(await call_all(self.script_files, calls, seconds))
        checks: dict[int, Check] = {}
        for number, (each, reply) in by_code.items():
            try:
                if isinstance(each.test, ScriptPasses):
                    finding = each.test.finding_in(next(outcomes))
                else:
                    finding = await each.test.find(Played(reply, transcript, work, seconds))
                checks[number] = _check(each, finding)
            except (
                ScriptError
            ) as error:  # A function that parses the reply may well raise one for a bad reply.
                checks[number] = Check(each.name, each.is_advice, str(error))
            except TimeoutError:
                return too_slow(f'The check "{each.name:.80}"', seconds)
        judged = {number: each for number, each in enumerate(self.expectations) if number not in checks}
        has_worked = work.made or any(each.tool_calls for each in said) or "".join(replies).strip()
        for sees_loading, group in _by_sight(judged, transcript).items():
            findings = [(False, "The agent said and did nothing.")] * len(group)
            shown = transcript if sees_loading else _without_loading(transcript)
            try:
                if has_worked:
                    names = [each.name for each in group.values()]
                    findings = await judge_work(names, self.reference, shown, work, ask)
            except NoVerdict as problem:
                return Grade(None, note=str(problem))
            checks |= {
                number: _check(group[number], found) for number, found in zip(group, findings, strict=True)
            }
        weights = [each.weight for each in self.expectations]
        return weighed([checks[number] for number in range(len(checks))], weights)


def _by_sight(
    judged: Mapping[int, Expectation], transcript: Transcript
) -> dict[bool, dict[int, Expectation]]:
    """Only the checks that speak of skills may see which were loaded, since that tells the sides apart."""
    groups: dict[bool, dict[int, Expectation]] = {}
    words = ["skill", *(name for name in transcript.loaded_skills if "-" in name)]
    for number, each in judged.items():
        speaks_of_skills = not each.weight or any(word in each.name.lower() for word in words)
        groups.setdefault(speaks_of_skills, {})[number] = each
    return groups


def _without_loading(transcript: Transcript) -> Transcript:
    loads = transcript.loads | {call.id for call in transcript.tool_calls if "SKILL.md" in call.arguments}
    messages = []
    for message in transcript.messages:
        calls = [call for call in message.tool_calls if call.id not in loads]
        results = [result for result in message.tool_results if result.call_id not in loads]
        if message.tool_calls and calls:
            messages.append(assistant_message(message.content, calls))
        elif results or not (message.tool_calls or message.tool_results):
            messages.append(Message("tool", results) if results else message)
    return replace(transcript, messages=tuple(messages))


def _check(expectation: Expectation, finding: Finding) -> Check:
    is_so, evidence = finding
    return Check(expectation.name, expectation.is_advice or is_so != expectation.is_negated, evidence)


def weighed(checks: Sequence[Check], weights: Sequence[float]) -> Grade:
    lines = [f"{'Met' if check.passed else 'Not met'}: {check.name}" for check in checks]
    score = sum(weight for weight, check in zip(weights, checks, strict=True) if check.passed) / sum(weights)
    note = " ".join(line for line in lines if line.startswith("Not"))
    return Grade(score, "\n".join(lines), clip(note, 500), checks=tuple(checks))
