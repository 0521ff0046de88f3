"""Questions that the sources hold more than once, under different ids.

Repeats have the same text, apart from letter case, runs of spaces and the order of options. Twins may also
differ in the spaces around signs, in their quotes, or in the mark that ends them.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence

from selfgym.core.text import counted
from selfgym.tasks.questions.question import Question
from selfgym.tasks.sources import LoadedTasks

Groups = list[list[str]]
# A space between two digits or two letters may change the meaning, so it stays.
_NEEDLESS_SPACE = re.compile(r" (?:(?<!\w )|(?!\w))")
_PLAIN_SIGNS = str.maketrans('‘’“”"', "'''''", "\u00ad\u200b\u200c\u200d\u2060\ufeff")
_MOST_HELD_OUT_FIRST = ("ood", "test", "val", "train", "spare")


def grouped(questions: Iterable[Question], key: Callable[[Question], Hashable]) -> Groups:
    """The ids of the questions that share their key with another, in order."""
    first_ids: dict[Hashable, str] = {}
    others = defaultdict(list)
    for question in questions:
        if (first := first_ids.setdefault(key(question), question.id)) != question.id:
            others[first].append(question.id)
    return sorted(sorted([first, *ids]) for first, ids in others.items())


class Repeats:
    """Making this leaves out the repeats whose answers conflict."""

    def __init__(self, loaded: LoadedTasks) -> None:
        self._loaded = loaded
        self._groups = grouped(loaded.questions(), twin_key)
        conflicting = [ids for ids in self._within_groups(Question.fingerprint) if self._disagree(ids)]
        if conflicting:
            self._leave_out(task for ids in conflicting for task in ids)
            loaded.notes.append(
                f"left out {counted(len(conflicting), 'question')} whose repeats give conflicting answers, "
                f'such as "{conflicting[0][0]}".'
            )

    @property
    def groups(self) -> Groups:
        """The repeats and twins of each question that still has any."""
        kept = ([task for task in ids if task in self._loaded.tasks] for ids in self._groups)
        return [ids for ids in kept if len(ids) > 1]

    def keep_apart(self, splits: Mapping[str, Collection[str]]) -> None:
        """Where the user's own splits part twins, only those in the most held-out split are kept."""
        related = {task for ids in self.groups for task in ids}
        ranks = {
            task: rank
            for rank, name in enumerate(_MOST_HELD_OUT_FIRST)
            for task in related.intersection(splits.get(name, ()))
        }
        parted = []
        for ids in self.groups:
            own = {task: ranks.get(task, len(_MOST_HELD_OUT_FIRST)) for task in ids}
            best = min(own.values())
            parted += [task for task in ids if own[task] > best]
        if parted:
            self._leave_out(parted)
            self._loaded.notes.append(
                f"left out {counted(len(parted), 'question')} with a twin in another split, such as "
                f'"{parted[0]}".'
            )

    def keep_one_of_each(self) -> None:
        """A repeat that is asked and graded like an earlier one adds nothing."""
        extra = [task for ids in self._within_groups(_copy_key) for task in ids[1:]]
        if extra:
            self._leave_out(extra)
            self._loaded.notes.append(
                f"left out {counted(len(extra), 'repeat')} of a question under another id, such as "
                f'"{extra[0]}".'
            )
        if twins := self.groups:
            self._loaded.notes.append(
                f"{counted(len(twins), 'question has', 'questions have')} a twin that is worded alike, such "
                f'as "{twins[0][0]}" and "{twins[0][1]}". Twins stay in one split, and count once.'
            )

    def _within_groups(self, key: Callable[[Question], Hashable]) -> Groups:
        return grouped(self._loaded.questions(task for ids in self.groups for task in ids), key)

    def _disagree(self, ids: Sequence[str]) -> bool:
        """Two solutions or two rubrics for one prompt may both be right."""
        answers = [
            question.right_answer()
            for question in self._loaded.questions(ids)
            if question.reference and not (question.grader and question.grader.name == "code")
        ]
        return any(other != answers[0] for other in answers)

    def _leave_out(self, ids: Iterable[str]) -> None:
        for task in list(ids):
            del self._loaded.tasks[task]
            self._loaded.left_out.add(task)


def twin_key(question: Question) -> int:
    text = "\0".join([_plain(question.stem), *sorted(map(_plain, question.choices))])
    return hash((text, question.image))


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text)
    if '"' in text or not text.isascii():
        text = text.translate(_PLAIN_SIGNS)
    return _NEEDLESS_SPACE.sub("", " ".join(text.casefold().split())).rstrip("?.!:。")


def _copy_key(question: Question) -> Hashable:
    grading = (question.right_answer(), question.alternatives, question.grader and question.grader.name)
    return question.fingerprint(), question.choices, repr(grading)
