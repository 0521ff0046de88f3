"""An edit works only on what it changes, and yet gives the snapshot that the same files would give."""

import hashlib

import pytest

from selfgym import Rng, Snapshot, UnusableReply
from selfgym.store.folder import RunFolder
from selfgym.store.snapshots import Snapshots

PATHS = ["system.md", "memory/a", "memory/a/b", "memory/a-b", "memory/1-try/c", "memory0", "skills/s/d", "a"]


def test_any_edits_give_the_snapshot_of_their_files_and_are_stored_as_that(tmp_path):
    rng, snapshot, files, refused = Rng("edits"), Snapshot(), {}, 0
    with RunFolder(tmp_path) as folder:
        stored = Snapshots(folder.database)
        stored.save(base := snapshot)
        for _ in range(400):
            changes = {
                path: rng.choice([None, b"", b" one\n", b"two words"]) for path in rng.sample(PATHS, 2)
            }
            wanted = {path: data for path, data in sorted((files | changes).items()) if data is not None}
            if {"memory/a", "memory/a/b"} <= wanted.keys():
                with pytest.raises(UnusableReply, match="both a file and a folder"):
                    snapshot.edit(changes)
                refused += 1
                continue
            snapshot, files = snapshot.edit(changes), wanted
            if rng.below(2):  # An edit may start from a snapshot that has not been measured.
                continue
            anew = Snapshot(files)
            lines = (f"{path}\0{hashlib.sha256(data).hexdigest()[:32]}\n" for path, data in files.items())
            assert snapshot.id == hashlib.sha256("".join(lines).encode()).hexdigest()[:32]
            assert list(snapshot.items()) == list(files.items())
            assert (snapshot.text, snapshot.tokens) == (anew.text, anew.tokens)
            stored.save(snapshot, base)
            assert stored.load(snapshot.id) == anew
            base = snapshot
    assert refused
