"""Where a model is served, and the secrets that must never be shown."""

import os
import re
from collections.abc import Iterable
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from selfgym.models.config import ModelConfig

HOMES = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com/v1"}
HIDDEN = "[hidden]"
_CALL_PATH = re.compile(r"/(chat/completions|messages)$")
_TOKEN_IN_PATH = re.compile(r"(?<=/)(?=[^/]*\d)(?=[^/]*[A-Za-z0-9]{16})[^/]{20,}")


def api_root(config: ModelConfig) -> SplitResult:
    """The address that the API's paths are added to."""
    provider = config.name.partition("/")[0]
    url = urlsplit(config.base_url or HOMES[provider])
    path = _CALL_PATH.sub("", url.path.rstrip("/"))
    # Anthropic's own clients leave the version out of the address, and OpenAI's put it in.
    if not path or (provider == "anthropic" and not path.endswith("/v1")):
        path += "/v1"
    return url._replace(path=path, fragment="")


def public_url(url: str) -> str:
    """An address that is safe to show or store: it has no password, query or token."""
    parts = urlsplit(url)
    return f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{_TOKEN_IN_PATH.sub(HIDDEN, parts.path)}"


def secrets_in(url: str) -> list[str]:
    parts = urlsplit(url)
    login = parts.password or parts.username or ""
    values = [value for name, value in parse_qsl(parts.query) if "version" not in name.lower()]
    return [login, unquote(login), *values, *_TOKEN_IN_PATH.findall(parts.path)]


def secrets_in_environment(*named: str | None) -> list[str]:
    endings = ("_KEY", "_TOKEN", "_SECRET")
    return [value.strip() for name, value in os.environ.items() if name.endswith(endings) or name in named]


class Censor:
    """Takes secrets out of text. A stand-in key such as EMPTY is left, since replies use that word."""

    def __init__(self, secrets: Iterable[str]) -> None:
        real = {secret for secret in secrets if len(secret) >= (16 if secret.isalpha() else 8)}
        self._secrets = sorted(real, key=len, reverse=True)

    def __call__(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, HIDDEN)
        return text
