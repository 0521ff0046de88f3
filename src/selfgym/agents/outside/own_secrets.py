"""The secrets that an outside agent is given. It may use them, and nothing that it leaves holds them."""

import re
from collections.abc import Iterable

from selfgym.core.blob import Blob
from selfgym.core.censor import is_distinctive
from selfgym.core.credentials import Secret


class OwnSecrets:
    """In a snapshot each has a mark in its stead, such as [hidden TAVILY_KEY].

    A mark depends on the secret's name alone, so a key may be replaced while a run is stopped.
    """

    def __init__(self) -> None:
        self._marks: dict[bytes, bytes] = {}  # By the secret, with the longest first.

    @property
    def values(self) -> list[str]:
        return [value.decode() for value in self._marks]

    def add(self, secrets: Iterable[Secret]) -> None:
        marks = dict(self._marks)
        for name, text in ((secret.name, secret.telltale) for secret in secrets):
            value = text.encode(errors="replace")
            if is_distinctive(text) and value not in marks and b"[hidden" not in value:
                start = b"[hidden " + re.sub(r"\W+", "_", name, flags=re.A).strip("_").encode()
                earlier = sum(mark.startswith((start + b"]", start + b" ")) for mark in marks.values())
                marks[value] = start + (b" %d]" % (earlier + 1) if earlier else b"]")
        self._marks = dict(sorted(marks.items(), key=lambda item: -len(item[0])))

    def marked(self, blob: Blob) -> Blob:
        """A file that is not text is left, since a mark would shift its contents."""
        return self._replaced(blob, self._marks.items())

    def restored(self, blob: Blob) -> Blob:
        return self._replaced(blob, ((mark, value) for value, mark in self._marks.items()))

    def _replaced(self, blob: Blob, pairs: Iterable[tuple[bytes, bytes]]) -> Blob:
        if not self._marks or b"\0" in blob.data:
            return blob
        data = blob.data
        for old, new in pairs:
            data = data.replace(old, new)
        return blob if data == blob.data else Blob(data)
