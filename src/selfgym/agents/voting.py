"""Taking the majority of several replies."""

from collections import Counter
from collections.abc import Sequence


def majority(answers: Sequence[str | None]) -> int:
    """The index of the first reply that has the most common answer. A reply with no answer has no vote."""
    keys = [None if answer is None else _key(answer) for answer in answers]
    counts = Counter(key for key in keys if key is not None)
    return keys.index(counts.most_common(1)[0][0]) if counts else 0


def _key(answer: str) -> object:
    """Answers agree if they differ only in notation, as 0.5 and 1/2 do."""
    from selfgym.graders.match.normal import plain, text_key
    from selfgym.graders.match.numbers import read_quantity

    text = plain(answer)
    quantity = read_quantity(text)
    return (
        (quantity.value, quantity.unit)
        if quantity
        else text_key(text.strip("()") if len(text) == 3 else text)
    )
