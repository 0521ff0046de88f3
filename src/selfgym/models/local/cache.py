"""The keys and values of the prefixes read so far, as a tree with one root for each adapter."""

from collections import OrderedDict
from collections.abc import Sequence

from torch import Tensor

from selfgym.models.local.chat import Tokens
from selfgym.models.local.packing import Branch

_Edge = tuple[int | str, int]  # the parent's slot, or an adapter's id at the root; and a token


class PrefixCache:
    """Holds `capacity` tokens, or one sequence if that is longer. The least recently used go first."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        # A parent always comes after its children here, so the first entry is a leaf.
        self._slots: OrderedDict[_Edge, int] = OrderedDict()
        self._layers: dict[int, list[Tensor]] = {}

    def __len__(self) -> int:
        return len(self._slots)

    @property
    def bytes_a_token(self) -> int:
        return sum(store[0].nbytes for stores in self._layers.values() for store in stores)

    def clear(self) -> None:
        self._slots.clear()
        self._layers.clear()

    def find(self, adapter: str, tokens: Tokens) -> list[int]:
        """The slots of the longest known prefix."""
        slots: list[int] = []
        parent: int | str = adapter
        for token in tokens:
            if (slot := self._slots.get((parent, token))) is None:
                break
            slots.append(parent := slot)
        return slots

    def place(self, adapter: str, sequences: Sequence[Tokens], size: int) -> list[tuple[Branch, int]]:
        """Slots for sequences of `size` distinct nodes, and how many tokens of each were there before it.

        The caller must fill the new slots, or else clear the cache.
        """
        for tokens in sequences:
            self._touch(adapter, tokens, self.find(adapter, tokens))
        placed = []
        for tokens in sequences:
            slots = self.find(adapter, tokens)
            known = len(slots)
            for token in tokens[known:]:
                full = len(self._slots) >= max(self.capacity, size)
                slot = self._slots.popitem(last=False)[1] if full else len(self._slots)
                self._slots[slots[-1] if slots else adapter, token] = slot
                slots.append(slot)
            self._touch(adapter, tokens, slots)
            placed.append((Branch(tokens, slots), known))
        return placed

    def keep(self, layer: int, slots: Tensor, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        stores = self._layers.setdefault(layer, [keys[:0], values[:0]])
        for index, new in enumerate((keys, values)):
            if len(old := stores[index]) < len(self):
                rows = min(2 * len(self), max(self.capacity, len(self) + 256))
                stores[index] = new.new_empty(rows, *new.shape[1:])
                stores[index][: len(old)] = old
            stores[index].index_copy_(0, slots, new)
        return stores[0], stores[1]

    def _touch(self, adapter: str, tokens: Tokens, slots: list[int]) -> None:
        parents: list[int | str] = [adapter, *slots]
        for edge in reversed(list(zip(parents, tokens[: len(slots)], strict=False))):
            self._slots.move_to_end(edge)
