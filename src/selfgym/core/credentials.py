"""What counts as a file of credentials or as a secret value. Names and shapes decide."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from fnmatch import translate
from functools import cache
from pathlib import Path, PurePath
from typing import NamedTuple
from urllib.parse import unquote, unquote_plus

from selfgym.core.censor import HIDDEN, is_distinctive

LARGEST_SEARCHED = 1_000_000  # A larger file holds data, and is not searched for secrets.


def _any_of(patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, patterns.split())), re.I)


_FILE_NAME = _any_of(
    """.env .env.* .env-* .env_* *.env .envrc .flaskenv .dev.vars .netrc _netrc .npmrc .pypirc pip.conf
    .pgpass .my.cnf .htpasswd .git-credentials .vault-token .s3cfg .boto auth.json credentials .credentials
    *credentials.json credentials.toml credentials.y*ml credentials.ini *secrets.json *secrets.toml
    *secrets.y*ml secrets.ini oauth_creds.json token.json client_secret*.json service[-_]account*.json
    .secrets id_rsa id_dsa id_ecdsa id_ed25519 *.p12 *.pfx *.jks *.keystore *.ppk *.tfvars *.tfstate"""
)
_TEMPLATE_NAME = _any_of("*.example *.sample *.template *.dist example.env sample.env template.env")
_FILE_PATH = re.compile(
    r"(^|/)((\.ssh|\.aws|\.azure|\.gnupg|\.secrets|\.config/gcloud)/.+|\.kube/config|\.docker/config\.json"
    r"|gh/hosts\.yml|huggingface/(stored_)?tokens?|\.kaggle/kaggle\.json)$"
)
_KEY_FILE = re.compile(rb'\s*(-----BEGIN [A-Z ]*PRIVATE KEY|\{.*"private_key"\s*:\s*"-----BEGIN)', re.S)

_SURE_NAME = re.compile(
    r"(api|access|secret|private)_?keys?(_?\d+)?$|(token|passwd|passphrase|credentials?|authorization)$"
    r"|(secret|password)(_?\d+|_key_base)?$|[\W_]pwd$"
)
# Such a name may also be for something harmless, as `sort_key` is.
_LIKELY_NAME = re.compile(r"(^|[\W_])(key|pass|pat|auth|bearer|cookie|sig|signature)(_?\d+)?$")
_SWITCH_OR_COUNT = re.compile(r"true|false|yes|no|on|off|none|null|\d{1,7}", re.I)
# A path or a variable's name says only where a secret is kept.
_POINTER = re.compile(r"(~|\.{1,2}|\{\w+\})/.*|\$\{?[A-Z_]+\}?|\{\w+\}|/[a-z_./-]+")
_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])")
# Providers mark the keys that they issue with these beginnings.
_KEY_STARTS = (
    *("sk-", "pk-lf-", "tvly-", "pplx-", "xai-", "glpat-", "xoxb-", "xoxp-", "sk_live_", "rk_live_"),
    *("AIza", "AKIA"),
    *("ghp_", "gho_", "ghs_", "ghu_", "github_pat_", "hf_", "gsk_", "r8_", "lsv2_"),
)
_ISSUED = re.compile(
    rf"(?<![\w-])(?:(?:{'|'.join(_KEY_STARTS)})[\w-]{{16,}}|eyJ[\w-]{{10,}}\.eyJ[\w-]{{10,}}\.[\w-]{{10,}})",
    re.A,
)
_RANDOM = re.compile(r"(?<![\w+/=-])(?=[\w+/=-]*\d)(?=[\w+/=-]*[A-Za-z0-9]{16})[\w+/=-]{20,}", re.A)
_LOGIN = re.compile(r"://([^\s/:@\"']*)(?::([^\s/\"']+))?@")
_SCHEME = r"(?:(?:Bearer|Basic|Token) )?"
# This finds NAME=value, "name": "value" and --name value. It looks ahead, as a value may hold another.
_ASSIGNMENT = re.compile(
    rf"""(?<![\w-])(?=(?P<name>[\w-]{{3,60}}+)(?:["']?[ \t]*[:=][ \t]*|(?P<space> ))"""
    rf"""(?:"{_SCHEME}([^"\n]{{1,500}})"|'{_SCHEME}([^'\n]{{1,500}})'|{_SCHEME}([^\s"',;&]{{1,500}})))""",
    re.A,
)
_IN_SENTENCE = re.compile(r"[A-Za-z] [a-z]+: ")  # This is a name as in "Answer key: 7".
# Only a line with one of these can hold a secret. Looking for them first is several times quicker.
_HINTS = (
    *("key", "token", "secret", "pass", "pwd", "_pat", "auth", "bearer", "cookie", "signature", "sig="),
    *("credential", "@", "eyj", *(start.lower() for start in _KEY_STARTS)),
)
TOKEN_IN_PATH = re.compile(r"(?<=/)(?=[^/]*\d)(?=[^/]*[A-Za-z0-9]{16})[^/]{20,}")


class Secret(NamedTuple):
    name: str  # It says where the value was found, and gives nothing of it away.
    value: str
    phrase: str = ""  # This is the value with what stands before it, such as its name.

    @property
    def telltale(self) -> str:
        """What to search for. A short password is told from an ordinary word only by its phrase."""
        return self.value if is_distinctive(self.value) else self.phrase


def is_credential_file(path: str | PurePath, content: bytes = b"") -> bool:
    """Whether the file's purpose is to hold credentials. Its content, if given, shows a private key."""
    folder, _, name = os.fspath(path).replace(os.sep, "/").rpartition("/")
    if _KEY_FILE.match(content[:10_000]):
        return True
    is_named = _FILE_NAME.match(name) or _FILE_PATH.search(f"{folder}/{name}")
    return bool(is_named) and not _TEMPLATE_NAME.match(name)


def is_secret_name(name: str) -> bool:
    """Whether a variable, flag, header or setting of this name is meant for a secret."""
    return bool(_SURE_NAME.search(_words(name)) or _LIKELY_NAME.search(_words(name)))


def small_content(path: Path) -> bytes:
    """A file's content, or nothing if it is too large to search, special or unreadable."""
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= LARGEST_SEARCHED:
            return path.read_bytes()
    return b""


def secrets_in_file(path: str | PurePath, content: bytes) -> list[Secret]:
    if len(content) > LARGEST_SEARCHED or b"\0" in content:
        return []
    text = content.decode(errors="replace")
    if not is_credential_file(path, content):
        return secrets_in_text(text)
    found = secrets_in_text(text, is_setting=True)
    found += [Secret("password", value) for value in re.findall(r"\bpassword\s+(\S+)", text)]
    return found + [Secret("key", value) for value in _RANDOM.findall(text) if not value.startswith("/")]


def secrets_in_text(text: str, is_setting: bool = False) -> list[Secret]:
    """In code or prose, a name such as `key` counts only if its value looks like one that was issued."""
    text = _lines_with_hints(text)
    found = []
    for match in _ASSIGNMENT.finditer(text):
        name, group = match["name"], match.lastindex or 0
        is_assigned = name.startswith("--") or not match["space"]
        if not (is_assigned and _is_secret(name, match[group])):
            continue
        is_prose = match.start() >= 2 and _IN_SENTENCE.match(text, match.start() - 2)
        if (is_setting and not is_prose) or looks_issued(match[group]):
            phrase = text[match.start() : match.end(group)]
            found += [Secret(name, match[group], phrase), Secret(name, unquote_plus(match[group]))]
    found += [Secret("key", value) for value in issued_keys(text)]
    for user, password in _LOGIN.findall(text):
        if password and password[0] not in "{$<[" and (is_setting or is_distinctive(password)):
            found += [
                Secret("password", password, f"//{user}:{password}"),
                Secret("password", unquote(password)),
            ]
        elif looks_issued(user):
            found.append(Secret("login", user))
    return found


def issued_keys(text: str) -> list[str]:
    """Unlike a key, a name such as sk-learn-questions-2024 is made of words."""
    return [value for value in _ISSUED.findall(text) if re.search(r"(?=[a-z]{0,9}[\dA-Z])[^\W_]{10}", value)]


def secrets_in_settings(value: object, name: str = "") -> Iterator[Secret]:
    """Searches a setting of this name, and any tables and lists within it."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from secrets_in_settings(item, str(key))
    elif isinstance(value, list | tuple):
        for item_name, item in named_items(value, name):
            yield from secrets_in_settings(item, item_name)
    elif isinstance(value, str):
        if _is_secret(name, bare := _without_scheme(value)):
            yield Secret(name, bare, f"{name}{' ' if name.startswith('-') else '='}{bare}")
        yield from secrets_in_text(value, is_setting=True)
        for path in re.findall(r"https?://[^/\s]+(/[^\s?#\"']*)", value):
            yield from (Secret(name, token) for token in TOKEN_IN_PATH.findall(path))


def secrets_in_environment(*named: str | None) -> list[str]:
    """The secrets in this process's variables. Those that are `named` hold one, whatever they are called."""
    found = [secret for variable in os.environ.items() for secret in _in_variable(*variable)]
    return found + [os.environ.get(name, "").strip() for name in named if name]


@cache
def _in_variable(name: str, value: str) -> list[str]:
    return [secret.telltale for secret in secrets_in_settings(value, name)]


def named_items(items: Sequence[object], name: str) -> Iterator[tuple[str, object]]:
    """Gives each item of a list the list's name, or else that of the flag before it, as in a command."""
    for before, item in zip((None, *items), items, strict=False):
        is_flag = isinstance(before, str) and re.fullmatch(r"-[\w.-]+", before)
        yield str(before) if is_flag and not str(item).startswith("--") else name, item


def without_secrets(text: str, name: str) -> str:
    """A setting of this name, with [hidden] in place of each secret, however short that is."""
    if _is_secret(name, _without_scheme(text)):
        return HIDDEN
    for secret in sorted(secrets_in_settings(text, name), key=lambda secret: -len(secret.value)):
        if secret.telltale:
            text = text.replace(secret.telltale, secret.telltale.removesuffix(secret.value) + HIDDEN)
    return text


def looks_issued(value: str) -> bool:
    has_both = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    return len(value) >= 16 and bool(has_both) and not re.search(r"[\s(){}\[\]<>]", value)


def _lines_with_hints(text: str) -> str:
    data = text.encode(errors="replace") + b"\n"
    lowered, lines = data.lower(), set()
    for hint in map(str.encode, _HINTS):
        end = 0
        while (position := lowered.find(hint, end)) >= 0:
            end = data.find(b"\n", position)
            lines.add((data.rfind(b"\n", 0, position) + 1, end))
    return b"\n".join(data[start:end] for start, end in sorted(lines)).decode()


def _is_secret(name: str, value: str) -> bool:
    if not value or value == HIDDEN or not is_secret_name(name) or _POINTER.fullmatch(value):
        return False
    if _SWITCH_OR_COUNT.fullmatch(value):
        return "passw" in name.lower()
    is_plain_word = re.fullmatch(r"[A-Z]?[a-z_. ]+", value)
    return bool(_SURE_NAME.search(_words(name))) or name.isupper() or not is_plain_word


def _words(name: str) -> str:
    return _CAPITAL.sub("_", name).lower().replace("-", "_")


def _without_scheme(value: str) -> str:
    return re.sub(f"^{_SCHEME}", "", value.strip())
