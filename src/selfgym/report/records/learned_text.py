"""Finding the learned items in a request, and the update that wrote each."""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import msgspec

from selfgym.core.retrieval import RETRIEVED, BankItem, always_shown
from selfgym.core.snapshot import BANK, HOME, MOUNT, titled
from selfgym.report.addresses import chain_name
from selfgym.report.records import Record
from selfgym.store.chains import chains
from selfgym.store.reader import Reader
from selfgym.store.records import ChainKey

_TITLE = titled("…").removesuffix("…")
_LARGEST_FILE = 2_000_000
_SHORTEST_PASSAGE = 12  # A shorter line of an outside agent's file could stand in a request by chance.
_MOST_PASSAGES = 2_000


class Item(NamedTuple):
    name: str
    text: str
    chain: str | None  # This and the next are None for an item that no update has stored.
    update: int | None


class LearnedText:
    def __init__(self, reader: Reader, condition: str | None) -> None:
        self._reader = reader
        self._condition = condition
        self._chains = {
            chain: found for chain, found in chains(reader).items() if found[-1].status != "given"
        }
        self._manifest = lru_cache(64)(reader.snapshots.manifest)
        self._text = lru_cache(4_096)(self._read_text)
        self._always = lru_cache(64)(lambda snapshot: always_shown(reader.snapshots.load(snapshot)))
        self._arrivals = lru_cache(256)(self._find_arrivals)

    def items(self, chain: ChainKey, updates: int, snapshot: str, retrieved: list[str] | None) -> list[Item]:
        """What the snapshot could put into a prompt, in the order of the prompt."""
        manifest, found = self._manifest(snapshot), {}
        for path in sorted(manifest, key=lambda path: (path != "system.md", path)):
            update = self._writer(chain, updates, path, manifest[path])
            place = (chain_name(self._condition, chain), update) if update else (None, None)
            if path == "system.md" or path.startswith(("memory/", "skills/", HOME, MOUNT)):
                found[path] = Item(path, self._text(manifest[path]), *place)
            elif path.startswith(BANK) and retrieved:
                for item in self._banked(manifest[path], retrieved):
                    found[item.episode] = Item(item.episode, item.text.strip(), *place)
        if retrieved is None:
            return list(found.values())
        files = manifest.keys() & {*self._always(snapshot), *retrieved}
        memories = sorted(path for path in files if path.startswith("memory/"))
        banked = [name for name in retrieved if name not in files]
        before = [path for path in memories if path < RETRIEVED]
        shown = ["system.md", *before, *banked, *sorted(files)]
        return [found[name] for name in dict.fromkeys(shown) if name in found]

    def _banked(self, blob: str, wanted: list[str]) -> Iterator[BankItem]:
        text = self._text(blob)
        for name in wanted:
            start = text.find(f'{{"episode":{msgspec.json.encode(name).decode()},')
            if start >= 0:
                yield msgspec.json.decode(text[start:].partition("\n")[0], type=BankItem)

    def _read_text(self, blob_id: str) -> str:
        blob = self._reader.snapshots.blob(blob_id)
        return (
            blob.text.strip()
            if len(blob.data) <= _LARGEST_FILE or blob.data.startswith(b'{"episode"')
            else ""
        )

    def _writer(self, chain: ChainKey, updates: int, path: str, blob: str) -> int | None:
        """The update that brought this file to a snapshot which plays after so many updates."""
        entries = self._chains.get(chain, [])[updates : updates + 2]
        if entries and self._manifest(entries[0].snapshot).get(path) == blob:
            return max(number for number in self._arrivals(chain)[path, blob] if number <= updates)
        # The chain does not have it yet, or never will, as with the candidate at a gate.
        for entry in reversed(entries):
            if self._manifest(entry.rejected or entry.snapshot).get(path) == blob:
                return entry.updates
        return None

    def _find_arrivals(self, chain: ChainKey) -> dict[tuple[str, str], list[int]]:
        """For each path and content, the updates that brought it into the chain. The start counts as 0."""
        arrivals: dict[tuple[str, str], list[int]] = {}
        before: dict[str, str] = {}
        for entry in self._chains[chain]:
            manifest = self._manifest(entry.snapshot)
            for file in manifest.items() - before.items():
                arrivals.setdefault(file, []).append(entry.updates)
            before = manifest
        return arrivals


def marked(text: str, items: list[Item], is_first: bool) -> list[Record]:
    """Cuts a message into parts that join to it exactly. A part that is a learned item names it."""
    spans = []
    position = text.find(_TITLE) if is_first else -1
    for item in items:
        if item.name.startswith((HOME, MOUNT)):
            spans += [(start, end, item) for start, end in _passages(text, item.text)]
        elif position >= 0 and item.text and (start := text.find(f"\n\n{item.text}", position)) >= 0:
            position = start + 2 + len(item.text)
            spans.append((start + 2, position, item))
    parts: list[Record] = []
    position = 0
    for start, end, item in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= position:
            parts += [{"text": text[position:start]}] if start > position else []
            parts.append(
                {"text": text[start:end], "item": item.name, "chain": item.chain, "update": item.update}
            )
            position = end
    return [*parts, {"text": text[position:]}] if position < len(text) else parts


def _passages(text: str, file: str) -> Iterator[tuple[int, int]]:
    """An outside agent may quote a file whole, or only some of its lines."""
    for passage in [file] if file in text else file.splitlines()[-_MOST_PASSAGES:]:
        passage = passage.strip()
        if len(passage) >= _SHORTEST_PASSAGE and (start := text.find(passage)) >= 0:
            yield start, start + len(passage)
