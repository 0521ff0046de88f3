"""Deciding whether a request that a provider keeps failing is itself at fault.

If it is, no later start could do better, and waiting for it would hold up the run for good. If instead the
server or a setting is at fault, nothing must be given up. Small test requests tell the two apart.
"""

from selfgym.core.errors import Fault, Overflow, Rejected, RunStopped, Unanswerable
from selfgym.core.messages import Message, Reply, Request
from selfgym.core.model import Ask

# After this many starts in which the same episode or update has failed, it is given up, if the server works.
MOST_FAILED_STARTS = 3
_RESENDS = 2
_TEST_MESSAGE = Message("user", "This is a connection test. Reply with the word OK.")


async def resend_or_give_up(
    error: Fault, request: Request, failed_starts: int, send: Ask, send_test: Ask
) -> Reply:
    """Returns a reply if sending the failed request again gets one.

    Raises Unanswerable if the request is at fault, RunStopped if the server rejects every request, and
    otherwise the Fault that leaves the episode or update missing until the next start.
    """
    is_last_start = failed_starts >= MOST_FAILED_STARTS
    if isinstance(error, Rejected):
        if await _test(send_test, _without_task(request)) is None:
            return await _resend(request, send)
        # The system message may be what the server minds. That holds for many tasks, so it is worth mending.
        failure = await _test(send_test, Request((_TEST_MESSAGE,), seed=request.seed))
        if isinstance(failure, Rejected):
            raise _rejects_everything(error.message)
        is_at_fault = is_last_start and failure is None
    elif isinstance(error, Overflow):
        # A lower limit can shorten a snapshot or the past turns, but not a task that is too long by itself.
        is_task_alone = len(request.messages) <= 2
        is_at_fault = (
            is_last_start and is_task_alone and await _test(send_test, _without_task(request)) is None
        )
    else:
        is_at_fault = (
            is_last_start and await _test(send_test, Request((_TEST_MESSAGE,), seed=request.seed)) is None
        )
    if is_at_fault:
        raise Unanswerable(
            f"The provider failed this request in {failed_starts} starts, while it answered others. "
            f"{error.message}"
        )
    raise error


async def require_working_server(rejection: str, seed: int, send_test: Ask) -> None:
    """Raises RunStopped if the server, which has rejected a request, rejects a short test as well."""
    if isinstance(await _test(send_test, Request((_TEST_MESSAGE,), seed=seed)), Rejected):
        raise _rejects_everything(rejection)


def _rejects_everything(rejection: str) -> RunStopped:
    return RunStopped(f"The server rejects every request, even a short test. {rejection}")


def _without_task(request: Request) -> Request:
    """The same tools and system message, followed by a harmless one in place of the task."""
    system = [message for message in request.messages[:1] if message.role == "system"]
    return Request((*system, _TEST_MESSAGE), request.tools, request.seed, adapter=request.adapter)


async def _test(send_test: Ask, request: Request) -> Fault | None:
    """Returns how the test request failed, or None if it was answered."""
    try:
        await send_test(request)
    except Fault as failure:
        return failure
    return None


async def _resend(request: Request, send: Ask) -> Reply:
    message = ""
    for _ in range(_RESENDS):
        try:
            return await send(request)
        except Rejected as error:
            message = error.message
    raise Unanswerable(f"The provider keeps rejecting this request, while it answers others. {message}")
