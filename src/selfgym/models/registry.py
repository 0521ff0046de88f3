"""From a `[model]` table to a model."""

from collections.abc import Collection
from importlib.metadata import entry_points
from pathlib import Path

from selfgym.core.errors import InputError, suggestion
from selfgym.core.model import Model
from selfgym.core.plugins import find_plugin
from selfgym.models.address import effective_base_url
from selfgym.models.config import ModelConfig
from selfgym.models.scripted import PLAYERS, ScriptedModel

_ALWAYS_READ = {"name", "max_input_tokens", "max_output_tokens", "concurrency", "price"}
_SAMPLING = {"temperature", "top_p"}
_SERVER = {
    *_SAMPLING,
    "options",
    "base_url",
    "api_key_env",
    "retries",
    "timeout",
    "stream",
    "requests_per_minute",
    "tokens_per_minute",
}
_READ_BY = {
    "openai": {*_SERVER, "api", "weights", "adapter_folder", "device", "dtype"},
    "anthropic": _SERVER,
    "local": {*_SAMPLING, "options", "decoder", "device", "dtype"},
    "scripted": set[str](),
}


def open_model(config: ModelConfig, folder: Path, place: str) -> Model:
    """Checks the table and returns the model, without reaching it. Paths are relative to `folder`."""
    provider, _, name = config.name.partition("/")
    if provider not in _READ_BY:
        return _open_plugin(config, folder, place)
    if provider == "scripted" and name not in PLAYERS:
        known = [f"scripted/{player}" for player in PLAYERS]
        raise InputError(f'{place}: unknown model "{config.name}". {suggestion(config.name, known)}')
    if not name.strip():
        raise InputError(f'{place}: "{config.name}" names no model. Write it as "{provider}/NAME".')
    _refuse_unread(config, _READ_BY[provider], place)
    if provider == "scripted":
        return ScriptedModel(name)
    if provider == "local":
        return _open_local(config, folder)
    return _open_remote(provider, config, folder, place)


def _open_local(config: ModelConfig, folder: Path) -> Model:
    from selfgym.models.local import LocalModel

    return LocalModel(config, folder)


def _open_remote(provider: str, config: ModelConfig, folder: Path, place: str) -> Model:
    from selfgym.models.apis.chat import ChatCompletions
    from selfgym.models.apis.messages import Messages
    from selfgym.models.apis.responses import Responses
    from selfgym.models.remote.client import RemoteModel

    apis = {"chat": ChatCompletions, "responses": Responses}
    api = Messages(config, place) if provider == "anthropic" else apis[config.api](config, place)
    if config.weights is None:
        return RemoteModel(config, api, place)
    if effective_base_url(config) is None:
        raise InputError(f'{place}: "weights" needs the address of a vLLM server. Add "base_url".')
    from selfgym.models.remote.vllm import TrainableModel

    return TrainableModel(config, api, place, folder)


def _open_plugin(config: ModelConfig, folder: Path, place: str) -> Model:
    from selfgym.models.plugin import settings_taken, wrap

    source = config.name.rpartition(":")[0]
    is_path = source.endswith(".py") or (source and all(map(str.isidentifier, source.split("."))))
    installed = set() if is_path else entry_points(group="selfgym.models").names
    if not is_path and config.name not in installed:
        raise InputError(f'{place}: unknown model "{config.name}". {_better_name(config.name, installed)}')
    factory = find_plugin("model", config.name, {}, folder, place)
    _refuse_unread(config, {"options", *settings_taken(factory)}, place)
    return wrap(factory, config, place)


def _better_name(name: str, installed: Collection[str]) -> str:
    provider, slash, rest = name.partition("/")
    if name in PLAYERS:
        return f'Did you mean "scripted/{name}"?'
    hint = suggestion(provider, _READ_BY if slash else installed)
    if hint.startswith("Did you mean"):
        return hint.replace('"?', f'{slash}{rest}"?')
    return (
        f'Write "openai/{name}" for OpenAI, or with base_url for any server that has its API; '
        f'"anthropic/{name}" for Anthropic; or "local/{name}" for a Hugging Face model in this process.'
    )


def _refuse_unread(config: ModelConfig, read: Collection[str], place: str) -> None:
    changed = config.model_dump(exclude_defaults=True)
    if unread := [key for key in changed if key not in read and key not in _ALWAYS_READ]:
        keys = " and ".join(f'"{key}"' for key in unread)
        raise InputError(f'{place}: {keys} would have no effect on the model "{config.name}". Remove that.')
