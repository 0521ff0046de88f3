"""Many sequences in one pass through the network, with each shared prefix computed once.

The sequences form a tree. Each node has a slot, which holds its keys and values, and is one row of the
pass at most. A row attends to the slots of its ancestors. Playing and training both work this way.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import AttentionInterface

from selfgym.models.local.chat import Tokens

_NAME = "selfgym_packed"
_BLOCK_ROWS = 256
_UNSUPPORTED = ("softcap", "s_aux", "position_bias")
Slots = NDArray[np.int64]
# Takes a layer's new keys and values, and gives those of all slots. Each is (slot, head, width).
Keep = Callable[[int, Tensor, Tensor, Tensor], tuple[Tensor, Tensor]]


class Branch(NamedTuple):
    tokens: Tokens
    slots: list[int]


class Row(NamedTuple):
    branch: int
    depth: int


class _Run(NamedTuple):
    """Rows of one branch, and the slots that the deepest of them can see."""

    depths: Slots
    slots: Slots


class _Block:
    """Neighbouring rows that see nearly the same slots, and so share one call of attention."""

    def __init__(self, runs: Sequence[_Run], slots: Slots, device: torch.device) -> None:
        self.size = sum(len(run.depths) for run in runs)
        self.slots = torch.from_numpy(slots).to(device)
        self._distance = np.full((self.size, len(slots)), -1, np.int32)  # back to each ancestor
        self._masks: dict[tuple[int | None, int], Tensor] = {}
        top = 0
        for run in runs:
            rows, top = slice(top, top + len(run.depths)), top + len(run.depths)
            columns = np.searchsorted(slots, run.slots)
            self._distance[rows, columns] = run.depths[:, None] - np.arange(len(run.slots))

    def mask(self, window: int | None, copies: int, like: Tensor) -> Tensor:
        if (window, copies) not in self._masks:
            hidden = (self._distance < 0) | (self._distance >= window) if window else self._distance < 0
            mask = like.new_zeros(hidden.shape).masked_fill(torch.from_numpy(hidden).to(like.device), -np.inf)
            self._masks[window, copies] = mask.repeat(copies, 1)[None, None]
        return self._masks[window, copies]


class Pack:
    """One pass. Without `keep`, row i must be slot i, and nothing outlasts the pass."""

    def __init__(
        self, branches: Sequence[Branch], rows: Sequence[Row], device: torch.device, keep: Keep | None = None
    ) -> None:
        self._tokens = torch.tensor([[branches[row.branch].tokens[row.depth] for row in rows]], device=device)
        self._positions = torch.tensor([[row.depth for row in rows]], device=device)
        self._slots = torch.tensor([branches[row.branch].slots[row.depth] for row in rows], device=device)
        self._blocks = [_Block(runs, slots, device) for runs, slots in _neighbours(_runs(branches, rows))]
        self._keep = keep
        self.windows: list[int | None] = []  # of the layers so far

    def logits(self, network: Any, wanted: Sequence[int]) -> Tensor:
        """The next token's logits after each wanted row."""
        output = network(
            input_ids=self._tokens,
            position_ids=self._positions,
            use_cache=False,
            logits_to_keep=torch.tensor(wanted, dtype=torch.long, device=self._tokens.device),
            pack=self,
        )
        logits: Tensor = output.logits[0].float()
        return logits

    def attend(
        self, query: Tensor, key: Tensor, value: Tensor, scale: float | None, window: int | None
    ) -> Tensor:
        keys, values = key[0].transpose(0, 1), value[0].transpose(0, 1)
        if self._keep:
            keys, values = self._keep(len(self.windows), self._slots, keys, values)
        self.windows.append(window)
        heads, shared = query.shape[1], key.shape[1]
        parts = []
        for block, rows in zip(self._blocks, query.split([b.size for b in self._blocks], 2), strict=True):
            # Heads that share keys are stacked as further rows, which saves copying the keys for each.
            mixed = torch.nn.functional.scaled_dot_product_attention(
                rows.reshape(1, shared, -1, rows.shape[-1]),
                keys.index_select(0, block.slots).transpose(0, 1)[None],
                values.index_select(0, block.slots).transpose(0, 1)[None],
                block.mask(window, heads // shared, query),
                scale=scale,
            )
            parts.append(mixed.reshape(1, heads, block.size, -1).transpose(1, 2))
        return torch.cat(parts, 1)


def use_packed_attention(network: Any) -> None:
    AttentionInterface.register(_NAME, _attention)
    network.set_attn_implementation(_NAME)


def tree_of(sequences: Sequence[Tokens]) -> tuple[list[Branch], list[Row]]:
    """Branches and rows for a pass that keeps nothing."""
    nodes: dict[tuple[int, int], int] = {}
    branches: list[Branch] = []
    rows: list[Row] = []
    for index, tokens in enumerate(sequences):
        slot, slots = -1, []
        for depth, token in enumerate(tokens):
            slot = nodes.setdefault((slot, token), len(nodes))
            slots.append(slot)
            if slot == len(rows):
                rows.append(Row(index, depth))
        branches.append(Branch(tokens, slots))
    return branches, rows


def _attention(
    module: Any, query: Tensor, key: Tensor, value: Tensor, attention_mask: Any, *, pack: Pack, **more: Any
) -> tuple[Tensor, None]:
    if attention_mask is not None or any(more.get(name) is not None for name in _UNSUPPORTED):
        raise NotImplementedError("This kind of attention cannot be packed.")
    return pack.attend(query, key, value, more.get("scaling"), more.get("sliding_window")), None


def _runs(branches: Sequence[Branch], rows: Sequence[Row]) -> Iterator[_Run]:
    for index, group in groupby(rows, key=lambda row: row.branch):
        depths, slots = np.array([row.depth for row in group]), np.array(branches[index].slots)
        for start in range(0, len(depths), _BLOCK_ROWS):
            part = depths[start : start + _BLOCK_ROWS]
            yield _Run(part, slots[: part[-1] + 1])


def _neighbours(runs: Iterator[_Run]) -> Iterator[tuple[list[_Run], Slots]]:
    group: list[_Run] = []
    seen: Slots = np.empty(0, np.int64)
    for run in runs:
        both = np.union1d(seen, run.slots)
        rows = sum(len(item.depths) for item in (*group, run))
        if group and (rows > _BLOCK_ROWS or len(both) > 1.25 * len(run.slots) + _BLOCK_ROWS):
            yield group, seen
            group, both = [], np.sort(run.slots)
        group.append(run)
        seen = both
    yield group, seen
