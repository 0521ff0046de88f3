"""Points out what would make a question file's scores say less than they seem to."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from selfgym.core.text import column_key, counted
from selfgym.tasks.questions.question import Question
from selfgym.tasks.questions.shuffling import usual_letter

CONTEXT_NAMES = {
    "body",
    "context",
    "passage",
    "story",
    "article",
    "paragraph",
    "premise",
    "narrative",
    "table",
}
_TEST_NAMES = {"testlist", "tests", "testcases", "unittests"}
_EXPECTATION_NAMES = {"expectations", "assertions", "rubric", "rubrics", "criteria"}
_RARE_SHARE = 0.1
_PACKED = re.compile(r"""\[['"][^\d'"]|\{['"]\w+['"]:""")


def doubtful_file_notes(questions: Sequence[Question], unused_columns: Sequence[str]) -> Iterator[str]:
    for column in unused_columns:
        if column_key(column) in CONTEXT_NAMES:
            setting = f'prompt = "{{{column}}}\\n\\n{{question}}"'
            yield f'the agent does not see the column "{column}". If it should, set {setting}.'
        elif column_key(column) in _TEST_NAMES and questions[0].row is None:
            yield f'the column "{column}" seems to hold tests. To run them, set grader = "code".'
        elif column_key(column) in _EXPECTATION_NAMES and questions[0].row is None:
            yield f'only the answer is graded. To check the column "{column}" instead, set grader = "rubric".'

    letters = Counter(question.reference for question in questions if question.choices)
    if letter := usual_letter(questions):
        yield (
            f"the right option is {letter} in {letters[letter]:,} of {letters.total():,} questions, which a "
            "learner could pick up in place of the subject. Vary the order of the options."
        )

    if several := sum(bool(question.alternatives) for question in questions):
        yield f"several answers are listed for {counted(several, 'question')}, and any one of them counts."

    if packed := [
        question for question in questions if not question.row and _PACKED.match(question.reference)
    ]:
        yield (
            f"{counted(len(packed), 'answer is', 'answers are')} a list or an object written as text, such "
            f"as {packed[0].reference:.60}, which a reply must give whole. If any item of it should count, "
            "save the file as JSON Lines or Parquet."
        )

    of_several = [question for question in questions if question.choices and len(question.reference) > 1]
    if 0 < len(of_several) < letters.total() * _RARE_SHARE:
        yield (
            f"only {counted(len(of_several), 'question has', 'questions have')} several right options, such "
            f'as "{" ".join(of_several[0].stem.split()):.60}", so every prompt says that several may be '
            "right. If that is a slip, mend it."
        )
