"""`selfgym check` on questions: each reference must pass, and a wrong answer must not."""

from collections.abc import Sequence
from string import ascii_uppercase as LETTERS

from selfgym.core.errors import SelfgymError
from selfgym.core.grade import Grade, Transcript
from selfgym.core.messages import Reply
from selfgym.core.rng import Rng
from selfgym.core.snapshot import Snapshot
from selfgym.graders.code import CodeGrader
from selfgym.replies import format_of
from selfgym.replies.environment import ask_nobody
from selfgym.tasks.check import CheckResult
from selfgym.tasks.questions.question import Question

_WRONG_ANSWER = "-987654.321 zzz"


def can_check(question: Question, has_judge: bool) -> bool:
    """A judge costs money, so its questions are left out."""
    return not (question.grader.needs_judge if question.grader else has_judge)


async def check_question(question: Question) -> CheckResult:
    try:
        if question.reference:
            right = await grade_answer(question, question.environment().scripted("reference", Rng(0)))
            if right.score is None or right.score < question.threshold:
                outcome = "got no score" if right.score is None else f"scored {right.score:g}"
                problem = f"Its reference {outcome}, so perhaps no reply can pass: {question.reference:.80}"
                return CheckResult(question.id, problem, output=right.output if question.row else "")
        is_code = isinstance(question.grader, CodeGrader)
        answer = "pass" if is_code else _wrong_answer(question.choices, question.reference)
        wrong = await grade_answer(question, answer)
    except SelfgymError as error:
        return CheckResult(question.id, str(error))
    if is_code and wrong.score is None:
        return CheckResult(question.id, wrong.note)
    if wrong.score is not None and wrong.score >= question.threshold:
        return CheckResult(question.id, f'The wrong answer "{answer}" scored {wrong.score:g}.')
    return CheckResult(question.id)


def _wrong_answer(choices: Sequence[str], reference: str) -> str:
    """An option whose text is that of the right one is no wrong answer."""
    right_texts = {choices[LETTERS.index(letter)] for letter in reference} - {""} if choices else set()
    options = zip(LETTERS, choices, strict=False)
    return next(
        (letter for letter, text in options if letter not in reference and text not in right_texts),
        _WRONG_ANSWER,
    )


async def grade_answer(question: Question, answer: str) -> Grade:
    """The answer goes through a whole reply, since one that cannot be read back can never be right."""
    environment = question.environment()
    opening = await environment.reset(Snapshot(), ask_nobody)
    reply = Reply(format_of(question.briefing).past_turn(answer, 1.0))
    transcript = Transcript((*opening.messages, reply.message), environment.read(reply).action)
    return await environment.grade(transcript, ask_nobody)
