"""Reading a run folder, also while its run goes on."""

import zlib
from pathlib import Path
from typing import Literal, Self

import msgspec

from selfgym.core.environment import Briefing
from selfgym.core.episode import Episode, Step
from selfgym.core.errors import InputError
from selfgym.core.model import Reply
from selfgym.store.database import Database, is_run_folder
from selfgym.store.schema import DATABASE
from selfgym.store.snapshots import Snapshots

Owner = Literal["episode", "update"]
REPLY_COLUMNS = (
    "reply, finish, reasoning, input_tokens, cached_tokens, cache_write_tokens, output_tokens, "
    "model, provider, decoder, seconds"
)


class Transcript(msgspec.Struct, array_like=True):
    briefing: str  # a blob's id
    steps: tuple[Step, ...]
    verifier_output: str


class Reader:
    """A context manager. All its reads see the run as it stood when it was opened."""

    def __init__(self, folder: Path, database: Database | None = None) -> None:
        self.folder = folder
        self.database = database or Database(folder, write=False)
        self.snapshots = Snapshots(self.database)
        self._briefings: dict[str, Briefing] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.database.close()

    def protect(self, output: Path) -> None:
        """Refuses a place to write to that is the run's own database."""
        if output.name.startswith(DATABASE) and is_run_folder(output.parent):
            raise InputError(f"{output} holds a run. Write to another file.")

    def episode(self, episode: int) -> Episode | None:
        """None while it is missing."""
        row = self.database.one(
            "SELECT data, score, status, note, tool_calls FROM episodes "
            "JOIN transcripts ON episode = id WHERE id = ?",
            (episode,),
        )
        if row is None:
            return None
        data, score, status, note, tool_calls = row
        try:
            transcript = msgspec.json.decode(zlib.decompress(data), type=Transcript)
        except (zlib.error, msgspec.DecodeError):
            raise InputError(
                f"{self.folder}: a transcript is damaged. Restore the folder from a copy."
            ) from None
        briefing = self._briefing(transcript.briefing)
        return Episode(
            briefing, transcript.steps, score, status, transcript.verifier_output, note, tool_calls
        )

    def _briefing(self, name: str) -> Briefing:
        if name not in self._briefings:
            self._briefings[name] = msgspec.json.decode(self.snapshots.blob(name).data, type=Briefing)
        return self._briefings[name]

    def replies(self, owner: Owner, number: int) -> dict[str, Reply]:
        """The stored replies of an episode or an update, by the call's name, in the order that they came."""
        sql = f'SELECT name, {REPLY_COLUMNS} FROM calls WHERE "{owner}" = ? ORDER BY id'
        return {name: Reply(*fields) for name, *fields in self.database.rows(sql, (number,))}
