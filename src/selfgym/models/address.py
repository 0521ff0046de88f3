"""Where a model is served, and the secrets that must never be shown."""

import ipaddress
import os
import re
from urllib.parse import SplitResult, unquote, unquote_plus, urlsplit

from selfgym.core.censor import HIDDEN, Censor
from selfgym.core.credentials import TOKEN_IN_PATH, secrets_in_environment, secrets_in_settings
from selfgym.core.errors import InputError
from selfgym.models.config import ModelConfig, is_http_address

ADDRESS_VARIABLES = {"openai": "OPENAI_BASE_URL", "anthropic": "ANTHROPIC_BASE_URL"}
PROVIDER_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com/v1"}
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
    if config.name.partition("/")[0] not in PROVIDER_URLS:
        return None
    censor = Censor(secrets_in_environment(config.api_key_env))
    address = censor(public_url(api_root(config).geturl()))
    variable = address_variable(config)
    return f"{address} (from {variable})" if variable else address


def api_root(config: ModelConfig) -> SplitResult:
    """The address that the API's paths are added to."""
    provider = config.name.partition("/")[0]
    url = urlsplit(effective_base_url(config) or PROVIDER_URLS[provider])
    path = _CALL_PATH.sub("", url.path.rstrip("/"))
    # Anthropic's own clients leave the version out of the address, and OpenAI's put it in.
    if not path or (provider == "anthropic" and not path.endswith("/v1")):
        path += "/v1"
    return url._replace(path=path, fragment="")


def may_get_providers_key(config: ModelConfig) -> bool:
    """Whether calls go to the provider, to this machine, or to the address in the provider's variable."""
    provider, root = config.name.partition("/")[0], api_root(config)
    own_host = urlsplit(PROVIDER_URLS[provider]).hostname
    # A provider's regions, such as eu.api.openai.com, lie under its host's name.
    if is_loopback(root) or (root.scheme == "https" and f".{root.hostname}".endswith(f".{own_host}")):
        return True
    chosen = os.environ.get(ADDRESS_VARIABLES[provider], "").strip()
    return is_http_address(chosen) and _origin(urlsplit(chosen)) == _origin(root)


def _origin(url: SplitResult) -> tuple[str, str | None, int]:
    return url.scheme, url.hostname, url.port or (443 if url.scheme == "https" else 80)


def is_loopback(url: SplitResult) -> bool:
    try:
        address = ipaddress.ip_address(url.hostname or "")
    except ValueError:
        return url.hostname == "localhost"
    return address.is_loopback or address.is_unspecified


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


def secrets_of(config: ModelConfig) -> list[str]:
    """The secrets in a model's settings, and all those in the environment."""
    in_options = [secret.telltale for secret in secrets_in_settings(config.options)]
    in_address = secrets_in(effective_base_url(config) or "")
    return [*in_options, *in_address, *secrets_in_environment(config.api_key_env)]
