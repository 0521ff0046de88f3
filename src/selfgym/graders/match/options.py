"""Finding the lettered options that a question lists in its own text."""

import re

_LINE_LABEL = re.compile(r"^[ \t]*+\(?([A-Za-z])[).:]", re.MULTILINE)
_ANY_LABEL = re.compile(r"(?<!\S)\(?([A-Z])[).:]")


def inline_choices(text: str, anywhere: bool = False) -> tuple[str, ...]:
    """The last list of options A, B, … in a text. Each starts a line, unless they may be `anywhere`."""
    run: list[re.Match[str]] = []
    last_list = run
    for label in (_ANY_LABEL if anywhere else _LINE_LABEL).finditer(text):
        # After a capital A, a small "a" starts the parts of an option, and not a new list.
        is_part = label[1] == "a" and bool(run) and run[0][1] == "A"
        if label[1] in "Aa" and not is_part:
            run = [label]
        elif run and ord(label[1]) - ord(run[0][1]) == len(run):
            run.append(label)
            last_list = run
    ends = [label.start() for label in last_list[1:]] + [len(text)]
    return tuple(
        text[label.end() : end].strip().split("\n\n")[0] for label, end in zip(last_list, ends, strict=False)
    )
