"""What the agent is told about questions, by the part of its reply that their grader reads."""

from selfgym.core.environment import Briefing

# A version is part of each task's hash. A change to the grading raises GRADING_VERSION instead.
BRIEFINGS = {
    "answer": Briefing(
        "You get one question, and one attempt at it. Give the answer in its shortest exact form: a number, "
        "an expression or a few words. If the question lists lettered options, give the letter of the right "
        "one.",
        "answer",
        "questions-v1",
    ),
    "reply": Briefing(
        "You get one task, and one attempt at it. Your whole reply is graded, so give just what the task "
        "asks for.",
        "whole",
        "open-tasks-v1",
    ),
    "code": Briefing(
        "You get one programming task, and one attempt at it. Give your Python code in one fenced block, "
        "with the imports that it needs. Tests are run on it, with the standard library alone.",
        "whole",
        "code-v1",
    ),
}
