"""Answers to a judge's trial, so that a scripted judge need know only its own test's tasks."""


def is_trial(data):
    return b"Pellworth library" in data


def right_marks(messages):
    from selfgym.graders.trial import ANSWERS, WORK

    sample = next(each for each in (*ANSWERS, *WORK) if each.task in messages[1][1])
    marks = list(sample.marks.values())
    if sample in ANSWERS:
        return f"Verdict: {'correct' if marks[0] else 'incorrect'}"
    return "\n".join(f"{number}: {'met' if mark else 'not met'}" for number, mark in enumerate(marks, 1))
