"""Every failure that selfgym expects, sorted by what happens next."""

import shlex
import sys
from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    from selfgym.core.messages import Reply

Party = Literal["provider", "sandbox", "verifier", "grader", "environment", "learner", "cluster"]


class SelfgymError(Exception):
    """The base of selfgym's errors. The message is complete without a traceback."""

    spent: "Reply | None" = None  # A model call was billed this usage before it failed.


class InputError(SelfgymError):
    """Bad input. The message names the file, the place and the fix. Exit status 2."""


class BadSetup(SelfgymError):
    """An outside agent's trial episode has failed. Exit status 2, or 1 if it had made a call."""

    def __init__(self, message: str, was_paid_for: bool) -> None:
        super().__init__(message)
        self.was_paid_for = was_paid_for


class RunStopped(SelfgymError):
    """The whole run must stop, as for a spent budget or a revoked key. It resumes. Exit status 1."""


class Fault(SelfgymError):
    """The infrastructure failed an episode or update. It is missing, never scored, and a rerun retries it."""

    def __init__(self, party: Party, message: str) -> None:
        super().__init__(party, message)
        self.party = party
        self.message = message

    def __str__(self) -> str:
        return f"{self.party}: {self.message}"


class Rejected(Fault):
    """The provider will not process this one request, so sending it again is unlikely to help."""


class Overflow(Fault):
    """The prompt does not fit the model's context window or the account's rate limit."""


class Unanswerable(SelfgymError):
    """A provider will never answer this request, though it answers others.

    The episode is `ungraded`, or the update `failed`, and the run goes on without it.
    """


class HarnessCrash(SelfgymError):
    """Code that a learner wrote failed. The episode ends, and that counts against the learner."""


class UnusableReply(SelfgymError):
    """A learner could not use its model's reply. The snapshot stays, and the update is recorded as failed."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """The fix for a misspelt name: the closest known one, or else all of them."""
    names = sorted(known)
    close = get_close_matches(word[:100].lower(), names, n=1)
    if close:
        return f'Did you mean "{close[0]}"?'
    return f"Choose from: {', '.join(names)}." if names else "Remove it."


def missing_extra(extra: str, purpose: str) -> InputError:
    return InputError(f'{purpose} needs the extra "{extra}". Run: {install_command(extra)}')


def install_command(extra: str) -> str:
    """It names this Python, in which selfgym is installed already, so only the extra is fetched."""
    if extra == "harbor" and sys.version_info < (3, 12):  # Here the extra would install nothing.
        return 'python3.12 -m pip install ".[harbor]" in a clone of selfgym, since Harbor needs Python 3.12'
    python = shlex.quote(sys.executable)
    installer = f"{python} -m pip install" if find_spec("pip") else f"uv pip install --python {python}"
    return f'{installer} "selfgym[{extra}]"'
