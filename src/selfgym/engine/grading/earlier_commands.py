"""Finding stored terminal episodes that would go otherwise today. They cannot be graded again.

Up to release 2 every shell block of a reply ran. Beside new episodes, those could pass for a change.
"""

from contextlib import suppress

from selfgym.core.errors import InputError
from selfgym.experiment.plan import Plan
from selfgym.replies import format_of
from selfgym.store.grades import held_out_episodes
from selfgym.store.reader import Reader


def require_same_commands(reader: Reader, plan: Plan) -> None:
    for each in held_out_episodes(reader) if plan.needs_machines else ():
        with suppress(KeyError):  # A task that is gone is reported by what needs it.
            if not plan.suites[each.suite].describe(each.task).has_machine:
                continue
        if _ran_several_blocks(reader, each.id):
            raise InputError(
                f"{reader.folder} was played by an earlier release, which ran every shell block of a "
                f'reply, as in the task "{each.task}". Only the last runs now, so new episodes could not be '
                "compared with those. Go on with that release, or choose another --out."
            )


def _ran_several_blocks(reader: Reader, number: int) -> bool:
    episode = reader.episode(number)
    if episode is None:
        return False
    replies, reply_format = reader.replies("episode", number), format_of(episode.briefing)
    for step in episode.steps:
        if step.action and step.call in replies:
            parsed = reply_format.read(replies[step.call])
            if parsed.ignored and step.action.endswith(f"\n{parsed.action}"):
                return True
    return False
