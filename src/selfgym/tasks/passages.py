"""Finds tasks that are on one passage or file, and so are not independent evidence."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from statistics import median_low

from selfgym.tasks.questions.question import Question
from selfgym.tasks.repeats import Groups, grouped
from selfgym.tasks.sources import LoadedTasks

_SHORTEST_PASSAGE = 200


def find_passages(loaded: LoadedTasks) -> Groups:
    """A generator's puzzles share their rules, and are independent all the same."""
    by_source = defaultdict(list)
    for question in loaded.questions():
        by_source[question.attributes["source"][0]].append(question)
    for generator in loaded.generators:
        by_source.pop(generator.name, None)
    return [ids for questions in by_source.values() for ids in (*_apart(questions), *_inline(questions))]


def find_shared_inputs(loaded: LoadedTasks) -> Groups:
    """The cases that are given the same file. One that would join most of them is their equipment."""
    users = defaultdict[bytes, set[str]](set)
    for case in loaded.cases.values():
        for file in case.fixtures.files.values():
            users[file.data].add(case.id)
    users.pop(b"", None)
    groups = {id: frozenset([id]) for id in loaded.cases}
    for _, ids in sorted((len(ids), sorted(ids)) for ids in users.values()):
        joined = frozenset[str]().union(*{groups[id] for id in ids})
        if len(joined) <= len(loaded.tasks) / 2:
            groups |= dict.fromkeys(joined, joined)
    return sorted(sorted(ids) for ids in set(groups.values()) if len(ids) > 1)


def _apart(questions: Sequence[Question]) -> Groups:
    """The passage has a column of its own, or is an image. One that all questions have is their subject."""
    having = (question for question in questions if question.passage or question.image)
    return [
        ids for ids in grouped(having, lambda each: each.passage or each.image) if len(ids) < len(questions)
    ]


def _inline(questions: Sequence[Question]) -> Iterator[list[str]]:
    """The passage is a question's longest line or paragraph. What most questions share is an instruction."""
    long = [
        each for each in questions if len(each.stem) >= _SHORTEST_PASSAGE and not (each.passage or each.image)
    ]
    most = len(questions) / 2
    counts = Counter(hash(piece) for question in long for piece in set(_pieces(question)))
    instructions = {piece for piece, count in counts.items() if count > most}
    by_id = {question.id: question for question in long if _passage(question, instructions)}
    for ids in grouped(by_id.values(), lambda each: hash(_passage(each, instructions)[:_SHORTEST_PASSAGE])):
        # A question may follow its passage on the same line, but so may a passage follow an instruction.
        texts = [_passage(by_id[task], instructions) for task in ids]
        half = median_low(map(len, texts)) // 2
        if len(ids) <= most and len({text[:half] for text in texts}) == 1:
            yield ids


def _pieces(question: Question) -> Iterator[str]:
    """The long lines, and the long paragraphs that have none."""
    for paragraph in question.stem.split("\n\n"):
        if len(paragraph) >= _SHORTEST_PASSAGE:
            yield from [line for line in paragraph.split("\n") if len(line) >= _SHORTEST_PASSAGE] or [
                paragraph
            ]


def _passage(question: Question, instructions: Container[int]) -> str:
    return max((piece for piece in _pieces(question) if hash(piece) not in instructions), key=len, default="")
