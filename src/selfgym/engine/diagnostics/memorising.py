"""Noticing a learner that copies its train tasks into its text. Its gain on `replay` then says nothing."""

import re
from collections import Counter

from selfgym.core.retrieval import bank_of
from selfgym.core.snapshot import Snapshot, code_of
from selfgym.engine.context import Context
from selfgym.experiment.schedule import Chain
from selfgym.experiment.suites import Suite
from selfgym.experiment.suites.moment import Moment
from selfgym.store.manifest import Memorised

_MOST_TASKS = 2_000
# Shorter texts, such as "12" or "Yes", turn up by chance.
_SHORTEST_REFERENCE = 3
_SHORTEST_QUESTION = 15
_EVERYDAY = re.compile(r"\d0+|yes|none|true|false|zero|one|two|three|four|five|six|seven|eight|nine|ten")
_TIMES_CHANCE = 3
_MOST_SHARING = 2  # An answer that more tasks have is a label, and no sign of copying.


def note_memorised(context: Context, chain: Chain, last: Snapshot) -> None:
    """Stores the counts of the learner's run that has copied the most."""
    learner = chain.learner
    if not chain.train_tasks or learner.traits.keeps_episodes or not (text := _text_of(last)):
        return
    suite, given = chain.learns_on[0], _text_of(context.plan.start)
    tasks = [task for task in sorted(chain.train_tasks)[:_MOST_TASKS] if not suite.describe(task).has_machine]
    references = {task: _answer_of(suite, task) for task in tasks}
    sharing = Counter(references.values())

    def is_copied(words: str, shortest: int) -> bool:
        return len(words.strip()) >= shortest and words in text and words not in given

    def question_of(task: str) -> str:
        asked = suite.environment(task, "train", Moment()).first_observation()
        return _words(asked.partition("\n\nA. ")[0])

    # Where answers are ordinary words or numbers, any text has some, and has those of held-out tasks too.
    held_out = [task for task in suite.supply.listed if task not in chain.train_tasks][:_MOST_TASKS]
    others = {_answer_of(suite, task) for task in held_out} - sharing.keys()
    by_chance = sum(is_copied(words, _SHORTEST_REFERENCE) for words in others) / max(1, len(others))
    questions = sum(is_copied(question_of(task), _SHORTEST_QUESTION) for task in tasks)
    answers = sum(
        sharing[words] <= _MOST_SHARING and is_copied(words, _SHORTEST_REFERENCE)
        for words in references.values()
    )
    answers = answers if answers > _TIMES_CHANCE * by_chance * len(tasks) else 0
    stored = context.store.manifest.memorised
    found = Memorised(chain.key.run, questions, answers, len(tasks))
    if questions + answers:
        # The run that has copied most is kept, and of equal ones the earliest.
        both = (stored.get(learner.label, found), found)
        most = max(both, key=lambda each: (each.questions + each.answers, -each.run))
        context.store.manifest.memorised = stored | {learner.label: most}


def _answer_of(suite: Suite, task: str) -> str:
    """It is empty for an answer that any text might hold."""
    words = _words(re.sub(r"^[A-Z]\. ", "", suite.describe(task).reference))
    return "" if _EVERYDAY.fullmatch(words.strip()) else words


def _text_of(snapshot: Snapshot) -> str:
    texts = [
        snapshot.text,
        *(item.text for item in bank_of(snapshot)),
        *(blob.text for blob in code_of(snapshot).values()),
    ]
    return _words("\n".join(texts)) if any(texts) else ""


def _words(text: str) -> str:
    """With a space at each end, so that only whole words are found."""
    return " ".join(["", *re.findall(r"\w+(?:[.,/]\d+)*", text.casefold()), ""])
