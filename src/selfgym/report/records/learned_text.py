"""Finding the learned items in a request, and the update that wrote each of their lines."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import msgspec

from selfgym.core.retrieval import RETRIEVED, BankItem, always_shown
from selfgym.core.snapshot import BANK, HOME, MOUNT, titled
from selfgym.core.text import as_displayed
from selfgym.report.addresses import chain_name
from selfgym.report.memory_files import LOG, is_side_file, stored_texts
from selfgym.report.records import Record
from selfgym.store.chains import chains
from selfgym.store.reader import Reader
from selfgym.store.records import ChainKey

_TITLE = titled("…").removesuffix("…")
_LARGEST_FILE = 2_000_000
_SHORTEST_PASSAGE = 12  # A shorter line of an outside agent's file could stand in a request by chance.
_MOST_PASSAGES = 2_000

# A line without the space around it, and how many equal lines stand before it in its file.
Line = tuple[str, int]


class Item(NamedTuple):
    name: str
    text: str
    chain: str
    # Its lines, each with the update that wrote it, or None if no update has stored it. Those of a plain
    # file join to `text`. A memory in SQLite or JSON has the lines of the texts in it.
    lines: Sequence[tuple[str, int | None]]
    is_plain: bool = True


class _File(NamedTuple):
    text: str
    lines: dict[Line, str]
    is_plain: bool


class LearnedText:
    def __init__(self, reader: Reader, condition: str | None) -> None:
        self._reader = reader
        self._condition = condition
        self._chains = {
            chain: found for chain, found in chains(reader).items() if found[-1].status != "given"
        }
        self._manifest = lru_cache(64)(self._read_manifest)
        self._file = lru_cache(4_096)(self._read_file)
        self._bank = lru_cache(4_096)(lambda blob: reader.snapshots.blob(blob).text)
        self._always = lru_cache(64)(lambda snapshot: always_shown(reader.snapshots.load(snapshot)))
        self._versions = lru_cache(256)(self._find_versions)
        self._arrivals = lru_cache(256)(self._find_arrivals)

    def items(self, chain: ChainKey, updates: int, snapshot: str, retrieved: list[str] | None) -> list[Item]:
        """What the snapshot could put into a prompt, in the order of the prompt."""
        manifest, found = self._manifest(snapshot), {}
        name = chain_name(self._condition, chain)
        for path in sorted(manifest, key=lambda path: (path != "system.md", path)):
            update = self._writer(chain, updates, path, manifest[path]) or None
            if path == "system.md" or path.startswith(("memory/", "skills/", HOME, MOUNT)):
                file = self._file(path, manifest[path])
                older = self._writers_of_lines(chain, updates, path, manifest[path])
                lines = [(text, older.get(line, update) or None) for line, text in file.lines.items()]
                found[path] = Item(path, file.text, name, lines, file.is_plain)
            elif path.startswith(BANK) and retrieved:
                for item in self._banked(manifest[path], retrieved):
                    text = as_displayed(item.text).strip()
                    found[item.episode] = Item(item.episode, text, name, [(text, update)])
        if retrieved is None:
            return list(found.values())
        files = manifest.keys() & {*self._always(snapshot), *retrieved}
        memories = sorted(path for path in files if path.startswith("memory/"))
        banked = [name for name in retrieved if name not in files]
        before = [path for path in memories if path < RETRIEVED]
        shown = ["system.md", *before, *banked, *sorted(files)]
        return [found[name] for name in dict.fromkeys(shown) if name in found]

    def _banked(self, blob: str, wanted: list[str]) -> Iterator[BankItem]:
        text = self._bank(blob)
        for name in wanted:
            start = text.find(f'{{"episode":{msgspec.json.encode(name).decode()},')
            if start >= 0:
                yield msgspec.json.decode(text[start:].partition("\n")[0], type=BankItem)

    def _read_manifest(self, snapshot: str) -> dict[str, str]:
        """A database and its log are one file here, with the ids of both."""
        manifest = self._reader.snapshots.manifest(snapshot)
        return {
            path: f"{blob} {manifest[path + LOG]}" if path + LOG in manifest else blob
            for path, blob in manifest.items()
            if not is_side_file(path, manifest)
        }

    def _read_file(self, path: str, blob_ids: str) -> _File:
        blob, *log = (self._reader.snapshots.blob(each) for each in blob_ids.split())
        texts = None
        if path.startswith((HOME, MOUNT)):
            texts = stored_texts(path, blob.data, *(each.data for each in log))
        text = as_displayed(blob.text).strip() if len(blob.data) <= _LARGEST_FILE else ""
        seen, lines = Counter[str](), {}
        for each in [text] if texts is None else texts:
            for line in each.splitlines(keepends=True):
                lines[line.strip(), seen[line.strip()]] = line
                seen[line.strip()] += 1
        return _File(text, lines, texts is None)

    def _writer(self, chain: ChainKey, updates: int, path: str, blob: str) -> int | None:
        """The update that brought this file to a snapshot which plays after so many updates."""
        entries = self._chains.get(chain, [])[updates : updates + 2]
        if entries and self._manifest(entries[0].snapshot).get(path) == blob:
            return max(number for number, _ in self._versions(chain)[path] if number <= updates)
        # The chain does not have it yet, or never will, as with the candidate at a gate.
        for entry in reversed(entries):
            if self._manifest(entry.rejected or entry.snapshot).get(path) == blob:
                return entry.updates
        return None

    def _writers_of_lines(self, chain: ChainKey, updates: int, path: str, blob: str) -> dict[Line, int]:
        """The lines that the file has after so many updates, if it has had any other content than this."""
        versions = self._versions(chain).get(path, ()) if chain in self._chains else ()
        earlier = [content for number, content in versions if number <= updates]
        if earlier in ([], [blob]) or earlier[-1] is None:
            return {}
        arrivals = self._arrivals(chain, path)
        return {
            line: max(number for number in arrivals[line] if number <= updates)
            for line in self._file(path, earlier[-1]).lines
        }

    def _find_versions(self, chain: ChainKey) -> dict[str, list[tuple[int, str | None]]]:
        """For each path, the updates that changed it, with its new content. The start counts as 0."""
        versions: dict[str, list[tuple[int, str | None]]] = {}
        before: dict[str, str] = {}
        for entry in self._chains[chain]:
            manifest = self._manifest(entry.snapshot)
            for path in {path for path, _ in manifest.items() ^ before.items()}:
                versions.setdefault(path, []).append((entry.updates, manifest.get(path)))
            before = manifest
        return versions

    def _find_arrivals(self, chain: ChainKey, path: str) -> dict[Line, list[int]]:
        """For each line, the updates that brought it into the file."""
        arrivals: dict[Line, list[int]] = {}
        before: dict[Line, str] = {}
        for number, blob in self._versions(chain)[path]:
            lines = self._file(path, blob).lines if blob else {}
            for line in lines.keys() - before.keys():
                arrivals.setdefault(line, []).append(number)
            before = lines
        return arrivals


class _Span(NamedTuple):
    start: int
    end: int
    item: Item
    update: int | None


def marked(text: str, items: list[Item], is_first: bool) -> list[Record]:
    """Cuts a message into parts that join to it exactly. A part that is learned text names its item."""
    spans: list[_Span] = []
    position = text.find(_TITLE) if is_first else -1
    for item in items:
        if item.name.startswith((HOME, MOUNT)):
            spans += _quoted(text, item)
        elif position >= 0 and item.text and (start := text.find(f"\n\n{item.text}", position)) >= 0:
            position = start + 2 + len(item.text)
            spans += _whole(item, start + 2)
    parts: list[Record] = []
    position = 0
    for start, end, item, update in sorted(spans, key=lambda span: (span.start, -span.end)):
        if start >= position:
            parts += [{"text": text[position:start]}] if start > position else []
            origin = {"item": item.name, "chain": item.chain if update else None, "update": update}
            parts.append({"text": text[start:end], **origin})
            position = end
    return [*parts, {"text": text[position:]}] if position < len(text) else parts


def _whole(item: Item, start: int) -> list[_Span]:
    """The lines of one update that follow each other make one span."""
    spans: list[_Span] = []
    end, writer = start, None
    for line, update in item.lines:
        if end == start:
            writer = update
        elif update != writer and not line.isspace():
            spans.append(_Span(start, end, item, writer))
            start, writer = end, update
        end += len(line)
    return [*spans, _Span(start, end, item, writer)] if end > start else spans


def _quoted(text: str, item: Item) -> list[_Span]:
    """An outside agent may quote a file whole, or only some of its lines, and may write them as JSON."""
    start = text.find(item.text) if len(item.text) >= _SHORTEST_PASSAGE else -1
    if start >= 0 and item.is_plain:
        return _whole(item, start)
    spans, ends = [], dict[str, int]()
    for line, update in item.lines[-_MOST_PASSAGES:]:
        if len(line := line.strip()) < _SHORTEST_PASSAGE:
            continue
        for form in dict.fromkeys((line, json.dumps(line, ensure_ascii=False)[1:-1], json.dumps(line)[1:-1])):
            if (found := text.find(form, ends.get(line, 0))) >= 0:
                ends[line] = found + len(form)
                spans.append(_Span(found, ends[line], item, update))
                break
    # A memory of numbers and short words has no line that could be found.
    return spans or ([_Span(start, start + len(item.text), item, None)] if start >= 0 else [])
