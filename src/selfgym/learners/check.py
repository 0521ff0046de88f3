"""Finding the usual mistakes in a learner before a run pays for them."""

import asyncio
import random
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, get_args

from selfgym.core.environment import Briefing
from selfgym.core.errors import InputError, UnusableReply
from selfgym.core.learning import Experience, Feedback, Learner, TaskName, Trajectory, Turn
from selfgym.core.model import Message, ReplyShape
from selfgym.core.rng import Rng
from selfgym.core.snapshot import Snapshot
from selfgym.learners.calling import call_update

_UPDATES = 12
_ROOM = 400  # tokens, which a learner that keeps everything outgrows
_GAME = Briefing("Walk to the food with up, down, left or right. Food earns 1.", "action", "sample-v1")
_QUESTION = Briefing("Answer the question.", "answer", "sample-v1")


def check_learner(
    cls: Callable[..., Learner], *, reply: str = "Look before you act.", **options: Any
) -> None:
    """Runs some updates on made-up episodes, and raises InputError listing each mistake with its fix.

    No model is called: `lab.ask` always gives `reply`.
    """
    try:
        sample = cls(**options)
    except Exception as error:
        raise InputError(f"check_learner: building it failed with {type(error).__name__}: {error}") from None
    if not callable(getattr(sample, "update", None)):
        raise InputError("check_learner: it needs a method update(self, snapshot, experience, lab).")
    state = random.getstate()
    found = [
        item for feedback in get_args(Feedback) for item in _mistakes(lambda: cls(**options), feedback, reply)
    ]
    if random.getstate() != state:
        found.append("It draws from the global random generator. Use lab.rng.")
    if found:
        name = getattr(cls, "__name__", "The learner")
        raise InputError(
            "\n".join([f"{name} has mistakes:", *(f"- {item}" for item in dict.fromkeys(found))])
        )


def _mistakes(build: Callable[[], Learner], feedback: Feedback, reply: str) -> Iterator[str]:
    learner, snapshot, failed = build(), Snapshot(), False
    for number in range(_UPDATES):
        experience = Experience(
            tuple(_trajectory(number, feedback, kind) for kind in range(3)), feedback, number
        )
        try:
            made, resumed = (_update(one, snapshot, experience, reply) for one in (learner, build()))
        except UnusableReply:
            failed = True
            continue
        except InputError as error:
            yield str(error)
            return
        except Exception as error:
            yield (
                f"update() raised {type(error).__name__}: {error}. A score or an action can be None, and an "
                "episode can have no turns. For a reply that you cannot use, raise UnusableReply."
            )
            return
        if made.id != resumed.id:
            yield "A resumed run would differ. Keep all state in the snapshot, and take luck from lab.rng."
        if made.tokens > _ROOM:
            yield "Its text outgrows lab.room. Drop items while snapshot.tokens is more than that."
        if not all(map(made.sources, made.learned)):
            yield "An item names no episodes. Write it with snapshot.remember(path, text, episodes)."
        snapshot = made
    if not (snapshot or failed or getattr(learner, "control", False)):
        yield "It never changes the snapshot. Return the copy that edit() or remember() gives."


def _update(learner: Learner, snapshot: Snapshot, experience: Experience, reply: str) -> Snapshot:
    with ThreadPoolExecutor(1) as thread:  # the caller may be inside an event loop
        work = call_update(learner, snapshot, experience, _Lab(experience, reply))
        return thread.submit(asyncio.run, work).result()


def _trajectory(number: int, feedback: Feedback, kind: int) -> Trajectory:
    score, verified = None if feedback == "none" else float(number % 2), feedback == "verifier"
    turns = (
        Turn(f"The food is {number} steps up.", "up", "", score),
        Turn("The food is left.", None, "Your reply had no answer in the required form.", None),
    )
    name = (f"sample/{number}/{kind}", "sample", f"task-{number}-{kind}")
    if kind == 0:
        return Trajectory(*name, _GAME, turns, score)
    if kind == 1:
        turn = Turn(f"What is {number} × 7?", str(number * 7), "", score, "I multiplied.")
        return Trajectory(*name, _QUESTION, (turn,), score, bool(score) if verified else None)
    return Trajectory(
        *name, _GAME, (), 0.0 if verified else None, crash="tools/sample exited with status 127"
    )


class _Lab:
    room, prompt_room = _ROOM, 20_000

    def __init__(self, experience: Experience, reply: str) -> None:
        self.rng = Rng("check", experience.update)
        self._experience, self._reply = experience, reply

    async def ask(self, prompt: str | Sequence[Message], *, shape: ReplyShape = (), purpose: str = "") -> str:
        return self._reply

    def is_train_task(self, name: TaskName) -> bool:
        return True

    async def rollout(self, like: Trajectory | TaskName, snapshot: Snapshot) -> Trajectory | None:
        return like if isinstance(like, Trajectory) else self._experience.trajectories[0]

    def note(self, text: str) -> None:
        pass
