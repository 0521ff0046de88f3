"""Where a model is served, and the secrets that must never be shown."""

import os
import re
from urllib.parse import SplitResult, unquote, unquote_plus, urlsplit

from selfgym.core.censor import HIDDEN, Censor
from selfgym.core.credentials import TOKEN_IN_PATH
from selfgym.core.errors import InputError
from selfgym.models.config import ModelConfig, is_http_address

ADDRESS_VARIABLES = {"openai": "OPENAI_BASE_URL", "anthropic": "ANTHROPIC_BASE_URL"}
HOMES = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com/v1"}
_CALL_PATH = re.compile(r"/(chat/completions|responses|messages)$")


def effective_base_url(config: ModelConfig) -> str | None:
    """The model's `base_url`, or else the address in its provider's environment variable.

    None means the provider's own server. The providers' SDKs choose in the same order.
    """
    variable = address_variable(config)
    if variable is None:
        return config.base_url
    address = os.environ[variable].strip()
    if not is_http_address(address):
        # The value is not repeated, since it may hold a key.
        raise InputError(
            f"The environment variable {variable} is not a whole address. Set it to one such as "
            '"http://127.0.0.1:8000/v1", or unset it.'
        )
    return address


def address_variable(config: ModelConfig) -> str | None:
    """The name of the environment variable that decides this model's address, if one does."""
    variable = ADDRESS_VARIABLES.get(config.name.partition("/")[0])
    if config.base_url is None and variable is not None and os.environ.get(variable, "").strip():
        return variable
    return None


def describe_address(config: ModelConfig) -> str | None:
    """Where the model's calls go, without any secret. None for a model that is not behind an HTTP API."""
    if config.name.partition("/")[0] not in HOMES:
        return None
    censor = Censor(secrets_in_environment(config.api_key_env))
    address = censor(public_url(api_root(config).geturl()))
    variable = address_variable(config)
    return f"{address} (from {variable})" if variable else address


def api_root(config: ModelConfig) -> SplitResult:
    """The address that the API's paths are added to."""
    provider = config.name.partition("/")[0]
    url = urlsplit(effective_base_url(config) or HOMES[provider])
    path = _CALL_PATH.sub("", url.path.rstrip("/"))
    # Anthropic's own clients leave the version out of the address, and OpenAI's put it in.
    if not path or (provider == "anthropic" and not path.endswith("/v1")):
        path += "/v1"
    return url._replace(path=path, fragment="")


def public_url(url: str) -> str:
    """An address that is safe to show or store: it has no password, query or token."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{TOKEN_IN_PATH.sub(HIDDEN, parts.path)}"


def secrets_in(url: str) -> list[str]:
    parts = urlsplit(url)
    login = parts.password or parts.username or ""
    found = [login, unquote(login), *TOKEN_IN_PATH.findall(parts.path)]
    for parameter in parts.query.split("&"):
        name, _, value = parameter.partition("=")
        if "version" not in name.lower():
            found += [value, unquote(value), unquote_plus(value)]
    return found


def secrets_in_environment(*named: str | None) -> list[str]:
    """The keys in the environment, and the secrets inside the addresses of its servers and proxies."""
    found = []
    for name, value in os.environ.items():
        if name.endswith(("_KEY", "_TOKEN", "_SECRET")) or name in named:
            found.append(value.strip())
        elif name.upper().endswith(("_BASE_URL", "_PROXY")) and is_http_address(value.strip()):
            found += secrets_in(value.strip())
    return found
