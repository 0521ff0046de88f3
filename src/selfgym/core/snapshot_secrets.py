"""Taking secrets out of a snapshot's files, before it is stored or shown to a model."""

from selfgym.core.censor import Censor
from selfgym.core.snapshot import Snapshot, changes_between


def censored(snapshot: Snapshot, censor: Censor, parent: Snapshot | None = None) -> Snapshot:
    """Weights are not searched, and nor are the files that it shares with `parent`."""
    changes = {}
    for path, blob in changes_between(parent or Snapshot(), snapshot).items():
        if blob and not path.startswith("adapter/") and (data := censor.in_file(blob.data)) != blob.data:
            changes[path] = data
    return snapshot.edit(changes) if changes else snapshot
