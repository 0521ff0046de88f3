"""Finding a model's files and putting it on a device."""

import logging
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers

from selfgym.core.errors import InputError
from selfgym.models.local.devices import default_device, default_dtype
from selfgym.models.local.failures import FLOAT16_ADVICE, describe, is_out_of_memory, too_large_to_load

_UNKNOWN_WINDOW = 32_768  # Some networks have no position embeddings, and so state no limit.


def load(name: str, folder: Path, device: str | None, dtype: str | None) -> tuple[Any, Any]:
    """The network, frozen and on its device, and its tokeniser."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    usable_device = _open_device(name, device or default_device())
    network, tokenizer = _find_and_read(name, folder, partial(_read, name, usable_device, dtype))
    network = network.to(usable_device).eval().requires_grad_(False)
    if network.dtype == torch.float16 and _overflows(network, tokenizer):
        raise InputError(f"{name} gives probabilities that are not numbers. {FLOAT16_ADVICE}")
    return network, tokenizer


def window_of(network: Any) -> int:
    config = network.config.get_text_config()
    return int(getattr(config, "max_position_embeddings", None) or _UNKNOWN_WINDOW)


def _open_device(name: str, device: str) -> torch.device:
    try:
        return torch.empty(1, device=device).device
    except Exception as error:
        problem = f'the device "{device}" cannot be used. Choose another with the model\'s "device"'
        raise _cannot_load(name, problem, error) from None


def _find_and_read(name: str, folder: Path, read: Callable[..., tuple[Any, Any]]) -> tuple[Any, Any]:
    """Files on disk come before the hub. That works offline, and a resumed run keeps the same weights."""
    source = name.removeprefix("local/")
    if not source:
        raise InputError('The model "local/" needs a hub id or a folder after the slash.')
    path = folder / Path(source).expanduser()
    if path.is_dir():
        try:
            return read(str(path), offline=True)
        except Exception as error:
            raise _cannot_load(name, f"the folder {path} holds no usable model", error) from None
    if source.startswith((".", "~")) or Path(source).is_absolute():
        raise InputError(f"{name}: there is no folder {path}.")
    try:
        return read(source, offline=True)
    except Exception as error:
        if is_out_of_memory(error):
            raise too_large_to_load(name, error) from None
    try:
        return read(source, offline=False)
    except Exception as error:
        problem = (
            f'"{source}" is not a folder in {folder}, and could not be loaded from the Hugging Face hub. '
            "Check the name and the network; a gated model needs HF_TOKEN"
        )
        raise _cannot_load(name, problem, error) from None


def _read(
    name: str, device: torch.device, dtype: str | None, source: str, *, offline: bool
) -> tuple[Any, Any]:
    common: dict[str, Any] = {"local_files_only": offline, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(source, **common)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(source, **common)
    if not tokenizer.chat_template:
        raise InputError(f"{name} has no chat template. Choose a chat model, often named Instruct.")
    number_type = getattr(torch, dtype) if dtype else default_dtype(device, _count_parameters(config))
    loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
        source, config=config, dtype=number_type, output_loading_info=True, **common
    )
    network, report = loaded
    if missing := sorted(report["missing_keys"]):  # transformers would fill them with random numbers.
        raise InputError(f"{name} lacks {len(missing)} of its weights, such as {missing[0]}.")
    return network, tokenizer


def _count_parameters(config: Any) -> int:
    with torch.device("meta"):  # A network on this device takes no memory.
        empty: Any = transformers.AutoModelForCausalLM
        return int(empty.from_config(deepcopy(config), trust_remote_code=False).num_parameters())


def _overflows(network: Any, tokenizer: Any) -> bool:
    """Some networks that were trained in bfloat16 exceed the range of float16 on any text."""
    tokens = torch.tensor([tokenizer.encode("Hello. Which move is best?")], device=network.device)
    return not network(input_ids=tokens).logits.isfinite().all()


def _cannot_load(name: str, problem: str, error: Exception) -> InputError:
    if isinstance(error, InputError):
        return error
    if is_out_of_memory(error):
        return too_large_to_load(name, error)
    return InputError(f"{name}: {problem}. ({describe(error)})")
