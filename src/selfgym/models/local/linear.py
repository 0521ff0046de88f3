"""Faster frozen linear layers on a CPU. On AMD processors, oneDNN takes half the time of torch's default."""

import platform
from functools import partial
from typing import Any

import psutil
import torch
from torch import Tensor

from selfgym.models.local.devices import cpu_has_bfloat16

_SMALL_BYTES = 2_000_000_000
_TYPICAL_ROWS = 64


def speed_up(network: Any) -> None:
    """Makes the linear layers use oneDNN. The operator is private to torch, so it is tested first."""
    is_x86 = network.device.type == "cpu" and platform.machine() in ("x86_64", "AMD64")
    is_native = network.dtype == torch.float32 or (network.dtype == torch.bfloat16 and cpu_has_bfloat16())
    if is_x86 and is_native and _operator_works(network.dtype):
        layers = [module for module in network.modules() if type(module) is torch.nn.Linear]
        reorders = _has_room_for_copy(sum(layer.weight.nbytes for layer in layers), network.dtype)
        for layer in layers:
            weight = _reordered(layer.weight) if reorders else layer.weight
            layer.forward = partial(_forward, layer, weight)  # type: ignore[method-assign]


def _has_room_for_copy(size: int, dtype: torch.dtype) -> bool:
    """With a second copy of the weights, in the order that oneDNN reads them, a few rows take half the time.

    In bfloat16 the first copy is usually just the mapped file, which the system can drop until training.
    """
    return size <= _SMALL_BYTES or (dtype == torch.bfloat16 and 2 * size <= psutil.virtual_memory().available)


def _reordered(weight: Tensor) -> Tensor:
    result: Tensor = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
    return result


def _product(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    result: Tensor = torch.ops.mkldnn._linear_pointwise(rows.contiguous(), weight, bias, "none", [], "")
    return result


class _FrozenLinear(torch.autograd.Function):
    """Passes gradients back to its input, and computes none for the weights."""

    @staticmethod
    def forward(context: Any, rows: Tensor, layer: torch.nn.Linear, fast_weight: Tensor) -> Tensor:
        context.weight = layer.weight
        return _product(rows, fast_weight, layer.bias)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Tensor, None, None]:
        return _product(gradient, context.weight.T), None, None


def _forward(layer: torch.nn.Linear, fast_weight: Tensor, rows: Tensor) -> Tensor:
    if not rows.numel():
        return torch.nn.functional.linear(rows, layer.weight, layer.bias)
    if not rows.requires_grad:
        return _product(rows, fast_weight, layer.bias)
    result: Tensor = _FrozenLinear.apply(rows, layer, fast_weight)  # type: ignore[no-untyped-call]
    return result


def _operator_works(dtype: torch.dtype) -> bool:
    rows = torch.arange(6, dtype=dtype).view(1, 2, 3)
    weight = torch.arange(12, dtype=dtype).view(3, 4).T
    try:
        return all(
            torch.equal(_product(rows, form), rows @ weight.T) for form in (weight, _reordered(weight))
        )
    except Exception:
        return False
