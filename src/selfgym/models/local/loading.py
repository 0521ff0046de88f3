"""Finding a model's files and putting it on a device."""

import logging
from pathlib import Path
from typing import Any

import torch
import transformers

from selfgym.core.errors import InputError
from selfgym.core.text import clip

_UNKNOWN_WINDOW = 32_768  # for networks that have no positions, and so state no limit


def load(name: str, folder: Path, device: str | None) -> tuple[Any, Any]:
    """The network, frozen and on its device, and its tokeniser."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    source, place = name.removeprefix("local/"), _device(name, device)
    if not source:
        raise InputError('The model "local/" needs a hub id or a folder after the slash.')
    path = folder / Path(source).expanduser()
    if not path.is_dir() and (source.startswith((".", "~")) or Path(source).is_absolute()):
        raise InputError(f"{name}: there is no folder {path}.")
    try:
        # Files on disk come first: that works offline, and a resumed run keeps its weights.
        return _read(name, str(path) if path.is_dir() else source, place, offline=True)
    except Exception as error:
        if path.is_dir():
            raise _unloadable(name, f"the folder {path} holds no usable model", error) from None
    try:
        return _read(name, source, place, offline=False)
    except Exception as error:
        problem = f'"{source}" is no folder in {folder}, and could not be loaded from the Hugging Face hub'
        advice = "Check the name and the network; a gated model needs HF_TOKEN"
        raise _unloadable(name, f"{problem}. {advice}", error) from None


def window_of(network: Any) -> int:
    config = network.config.get_text_config()
    return int(getattr(config, "max_position_embeddings", None) or _UNKNOWN_WINDOW)


def _read(name: str, source: str, device: torch.device, *, offline: bool) -> tuple[Any, Any]:
    common: dict[str, Any] = {"local_files_only": offline, "trust_remote_code": False}
    config = transformers.AutoConfig.from_pretrained(source, **common)
    tokenizer: Any = transformers.AutoTokenizer.from_pretrained(source, **common)
    if not tokenizer.chat_template:
        raise InputError(f"{name} has no chat template. Choose a chat model, often named Instruct.")
    loaded: Any = transformers.AutoModelForCausalLM.from_pretrained(
        source, config=config, dtype=_precision(device), output_loading_info=True, **common
    )
    network, report = loaded
    if missing := sorted(report["missing_keys"]):  # transformers would fill them with noise
        raise InputError(f"{name} lacks {len(missing)} of its weights, such as {missing[0]}.")
    return network.to(device).eval().requires_grad_(False), tokenizer


def _device(name: str, chosen: str | None) -> torch.device:
    if chosen is None:
        chosen = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    try:
        return torch.empty(1, device=chosen).device
    except Exception as error:
        raise _unloadable(
            name, f'the device "{chosen}" cannot be used. Change options.device', error
        ) from None


def _precision(device: torch.device) -> torch.dtype:
    """Most CPUs are several times slower in 16 bits, and float16 overflows in training."""
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float32


def _unloadable(name: str, problem: str, error: Exception) -> InputError:
    if isinstance(error, InputError):
        return error
    reason = clip(str(error).strip().partition("\n")[0], 300)
    return InputError(f"{name}: {problem}. ({type(error).__name__}: {reason})")
