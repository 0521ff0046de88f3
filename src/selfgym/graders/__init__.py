"""The graders, which score a transcript."""

from pathlib import Path

from selfgym.core.plugins import find_plugin
from selfgym.graders.base import Grader
from selfgym.graders.checks.grader import RubricGrader
from selfgym.graders.code import CodeGrader
from selfgym.graders.judge import JudgeGrader
from selfgym.graders.match.grader import MatchGrader
from selfgym.graders.match.math import MathGrader
from selfgym.graders.own import OwnGrader

__all__ = ["GRADERS", "Grader", "default_grader", "load_grader"]

GRADERS: dict[str, type[Grader]] = {
    "match": MatchGrader,
    "judge": JudgeGrader,
    "math": MathGrader,
    "code": CodeGrader,
    "rubric": RubricGrader,
}


def load_grader(name: str, seconds: float | None, folder: Path, place: str) -> Grader:
    if name in GRADERS:
        return GRADERS[name](name, seconds)
    function = find_plugin("grader", name, dict.fromkeys(GRADERS, ""), folder, place)
    return OwnGrader(name, seconds, function, place)


def default_grader(has_judge: bool) -> Grader:
    """Where no grader is named, an experiment's judge grades if it has one, and else matching does."""
    return JudgeGrader("judge") if has_judge else MatchGrader("match")
