"""Whether a run is going on, how far it is, and what to do if it is not."""

import time
from collections.abc import Sequence

from selfgym.analysis.formats import amount, dollars, duration
from selfgym.core.text import counted
from selfgym.report.records import Record
from selfgym.store.folder import writer_of
from selfgym.store.heartbeat import Heartbeat, read_heartbeat
from selfgym.store.reader import Reader
from selfgym.store.results import progress_counts

_SILENT_SECONDS = 15


def status_record(readers: Sequence[Reader]) -> Record:
    """Its `state` is a text that changes whenever any other record might."""
    database = readers[0].database
    writer, heartbeat = writer_of(database), read_heartbeat(database)
    is_complete = all(reader.manifest.complete for reader in readers)
    if writer == "alive":
        phase, reason = _while_alive(heartbeat)
    elif writer == "dead":
        phase, reason = (
            "dead",
            "Its process ended without a word, as after a kill or a power cut. What it stored is safe.",
        )
    elif heartbeat and heartbeat.stopped:
        phase, reason = "stopped", heartbeat.stopped
    elif is_complete:
        phase, reason = "finished", ""
    else:
        phase, reason = "stopped", "It is not complete, and nothing is running."
        heartbeat = None  # It is from another command, such as `tips`, which finished its own work.
    can_resume = phase in ("dead", "stopped")
    missing = heartbeat.missing if heartbeat else 0
    regradings = [reader.manifest.regradings for reader in readers]
    return {
        "state": repr((progress_counts(readers[0]), missing, is_complete, writer, regradings)),
        "phase": phase,
        "isRunning": writer == "alive",
        "reason": reason,
        "finished": heartbeat.finished if heartbeat else None,
        "planned": heartbeat.planned if heartbeat else None,
        "figures": _figures(heartbeat, phase == "running") if heartbeat else [],
        "command": heartbeat.command if heartbeat and can_resume else "",
    }


def _while_alive(heartbeat: Heartbeat | None) -> tuple[str, str]:
    if heartbeat is None:
        return "starting", "It is checking the tasks, and loading or reaching the model."
    if (silence := time.time() - heartbeat.time) > _SILENT_SECONDS:
        return (
            "silent",
            f"Its process exists, but has not reported for {duration(silence)}. It may be paused or busy.",
        )
    if heartbeat.stopped:
        return "stopping", heartbeat.stopped
    return ("retrying", heartbeat.trouble) if heartbeat.trouble else ("running", "")


def _figures(heartbeat: Heartbeat, is_moving: bool) -> list[str]:
    figures = [f"{heartbeat.finished:,} of {heartbeat.planned:,} episodes"]
    if is_moving and heartbeat.seconds_left is not None:
        figures.append(f"about {duration(heartbeat.seconds_left)} left")
    if is_moving and heartbeat.updating:
        figures.append(f"{counted(heartbeat.updating, 'update')} under way")
    if heartbeat.open_tests:
        figures.append(f"{counted(heartbeat.open_tests, 'verdict')} open, so more may follow")
    if heartbeat.tokens:  # If the model reports no usage, the count is unknown and not zero.
        figures.append(f"{amount(heartbeat.tokens)} tokens")
    if heartbeat.usd:
        figures.append(f"{dollars(heartbeat.usd)} spent")
    if heartbeat.missing:
        figures.append(f"{heartbeat.missing:,} missing")
    return figures
