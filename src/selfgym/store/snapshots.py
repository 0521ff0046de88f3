"""Snapshots on disk: each file once, by its hash, and each snapshot as changes to an earlier one."""

import json
import zlib
from collections import defaultdict

from selfgym.core.errors import InputError
from selfgym.core.snapshot import HOME, Blob, Snapshot, blobs_of, changes_between, snapshot_id
from selfgym.store.database import Database

_LARGEST_PACKED = 1_000_000  # Larger files are weights, which do not compress.
_CHUNK_BYTES = 65_536
_IN_CHUNKS = 2

Manifest = dict[str, str]  # The id of each file's blob, by its path.


class Snapshots:
    def __init__(self, database: Database) -> None:
        self._database = database

    def save(self, snapshot: Snapshot, base: Snapshot | None = None) -> None:
        """The base, if given, must be stored already."""
        if self._database.one("SELECT 1 FROM snapshots WHERE id = ?", (snapshot.id,)):
            return
        changed = changes_between(base or Snapshot(), snapshot)
        written = {path: blob for path, blob in changed.items() if blob}
        changes = {path: blob and blob.id for path, blob in changed.items()}
        with self._database.transaction():
            for path, blob in written.items():
                if path.startswith(HOME) and len(blob.data) > 2 * _CHUNK_BYTES:
                    self._save_in_chunks(blob)
                else:
                    self.save_blob(blob)
            row = (snapshot.id, base.id if base else None, json.dumps(changes))
            self._database.execute("INSERT INTO snapshots VALUES (?, ?, ?)", row)

    def _save_in_chunks(self, blob: Blob) -> None:
        """A large file in a home, such as a database or a log, changes in a few places or at its end."""
        chunks = [
            Blob(blob.data[start : start + _CHUNK_BYTES]) for start in range(0, len(blob.data), _CHUNK_BYTES)
        ]
        for chunk in chunks:
            self.save_blob(chunk)
        ids = " ".join(chunk.id for chunk in chunks).encode()
        self._database.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)", (blob.id, _IN_CHUNKS, ids))

    def save_blob(self, blob: Blob) -> None:
        if self._database.one("SELECT 1 FROM blobs WHERE id = ?", (blob.id,)):
            return
        packed = len(blob.data) <= _LARGEST_PACKED
        data = zlib.compress(blob.data) if packed else blob.data
        self._database.execute("INSERT INTO blobs VALUES (?, ?, ?)", (blob.id, packed, data))

    def blob(self, name: str) -> Blob:
        row = self._database.one("SELECT packed, data FROM blobs WHERE id = ?", (name,))
        if row is None:
            raise self._damaged(f"the stored file {name} is missing")
        try:
            if row[0] == _IN_CHUNKS:
                blob = Blob(
                    b"".join(self.blob(chunk).data for chunk in row[1].decode(errors="replace").split())
                )
            else:
                blob = Blob(zlib.decompress(row[1]) if row[0] else row[1])
            if blob.id == name:
                return blob
        except (zlib.error, TypeError):
            pass
        raise self._damaged(f"the stored file {name} was altered")

    def load(self, name: str, near: Snapshot | None = None) -> Snapshot:
        """Files that the snapshot shares with `near`, such as its parent, are not read again."""
        if near is not None and near.id == name:
            return near
        known = {blob.id: blob for blob in blobs_of(near).values()} if near else {}
        files = self.manifest(name, near)
        return Snapshot({path: known.get(blob) or self.blob(blob) for path, blob in files.items()})

    def manifest(self, name: str, near: Snapshot | None = None) -> Manifest:
        changes_by_ancestor: dict[str, str] = {}
        base: str | None = name
        while base is not None and base not in changes_by_ancestor and (near is None or base != near.id):
            row = self._database.one("SELECT base, changes FROM snapshots WHERE id = ?", (base,))
            if row is None:
                raise self._damaged(f"snapshot {base} is missing")
            changes_by_ancestor[base] = row[1]
            base = row[0]
        files = {path: blob.id for path, blob in blobs_of(near).items()} if near and base else {}
        for changes in reversed(changes_by_ancestor.values()):
            self._apply(files, changes, name)
        return self._checked(files, name)

    def verify(self) -> None:
        """Raises InputError unless every snapshot that is referred to is stored, and matches its hash."""
        blobs = {self.blob(name).id for (name,) in self._database.rows("SELECT id FROM blobs")}
        children = defaultdict(list)
        for name, base in self._database.rows("SELECT id, base FROM snapshots"):
            children[base].append(name)
        sound: set[str] = set()
        pending: list[tuple[str, Manifest]] = [(name, {}) for name in children[None]]
        while pending:
            name, inherited = pending.pop()
            files = dict(inherited)
            (changes,) = self._database.one("SELECT changes FROM snapshots WHERE id = ?", (name,))
            self._apply(files, changes, name)
            if not blobs.issuperset(self._checked(files, name).values()):
                raise self._damaged(f"a file of snapshot {name} is missing")
            sound.add(name)
            pending += [(child, files) for child in children[name]]
        named = "SELECT snapshot FROM rounds UNION SELECT proposed FROM updates WHERE proposed IS NOT NULL"
        for (name,) in self._database.rows(named):
            if name not in sound:
                raise self._damaged(f"snapshot {name} is missing")

    def _apply(self, files: Manifest, changes: str, name: str) -> None:
        try:
            for path, blob in json.loads(changes).items():
                if blob is None:
                    del files[path]
                else:
                    files[path] = blob
        except (ValueError, KeyError, AttributeError):
            raise self._damaged(f"snapshot {name} was altered") from None

    def _checked(self, files: Manifest, name: str) -> Manifest:
        if snapshot_id(files) != name:
            raise self._damaged(f"snapshot {name} was altered")
        return files

    def _damaged(self, what: str) -> InputError:
        return InputError(
            f"{self._database.folder}: {what}. Restore the folder from a copy, or start a new one."
        )
