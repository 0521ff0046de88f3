"""Taking secrets out of a snapshot's files, before it is stored or shown to a model."""

from selfgym.core.censor import Censor
from selfgym.core.snapshot import Snapshot, blobs_of


def censored(snapshot: Snapshot, censor: Censor, parent: Snapshot | None = None) -> Snapshot:
    """Weights are not searched, and nor are the files that it shares with `parent`."""
    passed_over = blobs_of(snapshot, "adapter/") | (blobs_of(parent) if parent else {})
    changes = {}
    for path, blob in blobs_of(snapshot).items():
        if blob is not passed_over.get(path) and (data := censor.in_file(blob.data)) != blob.data:
            changes[path] = data
    return snapshot.edit(changes) if changes else snapshot
