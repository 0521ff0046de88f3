"""Release 2 did not play the two sides of `ab` together, so its episodes cannot go into a new verdict."""

from collections.abc import Iterable

from selfgym.core.comparison import Side
from selfgym.core.errors import InputError
from selfgym.experiment.given import GivenPlan
from selfgym.store.comparisons import given_comparison
from selfgym.store.migrations.format_2_comparisons import PLAYED_APART
from selfgym.store.reader import Reader
from selfgym.store.records import AGENT


def require_not_bought_before(given: GivenPlan, conditions: Iterable[Reader]) -> None:
    """The command that would have resumed such a comparison, or shown it again, must not pay for it anew."""
    for reader in conditions:
        if reader.manifest.key.startswith(PLAYED_APART) and _is_same(given, reader):
            advice = f"`selfgym stats {reader.folder}` shows its results"
            if reader.manifest.earlier_release and not reader.manifest.complete:
                advice = (
                    f"The folder is as it was, and selfgym {reader.manifest.earlier_release} can finish it"
                )
            raise InputError(
                f"{reader.folder} has this comparison from release 2, which did not play the two sides "
                f"together. So its replies cannot count now. {advice}. To pay for both sides anew, choose "
                "another --out."
            )


def _is_same(given: GivenPlan, reader: Reader) -> bool:
    old, new = given_comparison(reader), given.comparison
    if old is None or reader.manifest.models[AGENT]["name"] != given.plan.experiment.model.name:
        return False
    return reader.manifest.suites == list(given.plan.suites) and all(
        one.snapshot == other.snapshot or _texts(one) == _texts(other) != []
        for one, other in ((old.a, new.a), (old.b, new.b))
    )


def _texts(side: Side) -> list[str]:
    """Release 2 gave a skill's files other paths, so its snapshot had another id."""
    return sorted(file["text"] for file in side.files.values() if "text" in file)
