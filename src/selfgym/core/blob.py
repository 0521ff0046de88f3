"""The content of one file in a snapshot."""

from dataclasses import dataclass
from functools import cached_property

from selfgym.core.seeds import digest
from selfgym.core.text import count_tokens


@dataclass(frozen=True)
class Blob:
    """Snapshots share the blobs of unchanged files, so each blob is hashed and measured only once."""

    data: bytes

    @cached_property
    def id(self) -> str:
        return digest(self.data)

    @property
    def text(self) -> str:
        return self.data.decode(errors="replace")

    @cached_property
    def stripped_text(self) -> str:
        return self.text.strip()

    @cached_property
    def tokens(self) -> int:
        return count_tokens(self.text)
