"""What counts as a file of credentials or as a secret value. Names and shapes decide."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from fnmatch import translate
from pathlib import PurePath
from typing import NamedTuple
from urllib.parse import unquote, unquote_plus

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

_SECRET_NAME = re.compile(
    r"(^|[\W_])(key|pass|pat|auth|bearer|cookie|sig)(_?\d+)?$"
    r"|(api|access|secret|private)_?keys?(_?\d+)?$|(token|passwd|passphrase|credentials?|authorization)$"
    r"|(secret|password)(_?\d+|_key_base)?$|[\W_]pwd$"
)
_CAPITAL = re.compile(r"(?<=[a-z])(?=[A-Z])")
# Providers mark the keys that they issue with these beginnings.
_ISSUED = re.compile(
    r"(?<![\w-])(?:(?:sk|pk-lf|tvly|pplx|xai|glpat|xox[abprs])-|(?:[sr]k_live|gh[pousr]|github_pat|hf|gsk|r8|lsv2)_"
    r"|AIza)[\w-]{16,}|\bAKIA[A-Z0-9]{16}\b|\beyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{10,}",
    re.A,
)
_RANDOM = re.compile(r"(?<![\w+/=-])(?=[\w+/=-]*\d)(?=[\w+/=-]*[A-Za-z0-9]{16})[\w+/=-]{20,}", re.A)
_LOGIN = re.compile(r"://([^\s/:@\"']*)(?::([^\s/\"']+))?@")
_SCHEME = r"(?:(?:Bearer|Basic|Token) )?"
# This finds NAME=value, "name": "value" and --name value. It looks ahead, as a value may hold another.
_ASSIGNMENT = re.compile(
    rf"""(?<![\w-])(?=(?P<name>[\w-]{{3,60}}+)(?:["']?[ \t]*[:=][ \t]*|(?P<space> ))"""
    rf"""(?:"{_SCHEME}([^"\n]{{1,4000}})"|'{_SCHEME}([^'\n]{{1,4000}})'|{_SCHEME}([^\s"',;&]{{1,4000}})))""",
    re.A,
)
TOKEN_IN_PATH = re.compile(r"(?<=/)(?=[^/]*\d)(?=[^/]*[A-Za-z0-9]{16})[^/]{20,}")


class Secret(NamedTuple):
    name: str  # It says where the value was found, and gives nothing of it away.
    value: str


def is_credential_file(path: str | PurePath, content: bytes = b"") -> bool:
    """Whether the file's purpose is to hold credentials. Its content, if given, shows a private key."""
    folder, _, name = os.fspath(path).replace(os.sep, "/").rpartition("/")
    if _KEY_FILE.match(content[:10_000]):
        return True
    is_named = _FILE_NAME.match(name) or _FILE_PATH.search(f"{folder}/{name}")
    return bool(is_named) and not _TEMPLATE_NAME.match(name)


def is_secret_name(name: str) -> bool:
    """Whether a variable, flag, header or setting of this name is meant for a secret."""
    return bool(_SECRET_NAME.search(_CAPITAL.sub("_", name).lower().replace("-", "_")))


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
    found = []
    for match in _ASSIGNMENT.finditer(text):
        name, value = match["name"], match[match.lastindex or 0]
        is_assigned = name.startswith("--") or not match["space"]
        if is_assigned and (is_setting or _looks_issued(value)) and _is_secret(name, value):
            found += [Secret(name, value), Secret(name, unquote_plus(value))]
    # Unlike a key, a name such as hf_hub_download_to_folder has no digits or capitals.
    found += [Secret("key", value) for value in _ISSUED.findall(text) if re.search(r"[\dA-Z]", value[4:])]
    for user, password in _LOGIN.findall(text):
        if password and not re.search(r"[{$<]", password[0]):
            # With its user's name, a password is told from an ordinary word however short it is.
            found += [Secret("password", each) for each in (password, unquote(password))]
            found.append(Secret("login", f"{user}:{password}@"))
        elif _looks_issued(user):
            found.append(Secret("login", user))
    return found


def secrets_in_settings(value: object, name: str = "") -> Iterator[Secret]:
    """Searches tables, lists and texts. In a list, as in a command, a flag names the word after it."""
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from secrets_in_settings(item, str(key))
    elif isinstance(value, str):
        if _is_secret(name, value):
            yield Secret(name, re.sub(f"^{_SCHEME}", "", value.strip()))
            yield Secret(f"{name} line", f"{name} {value}" if name.startswith("-") else f"{name}={value}")
        yield from secrets_in_text(value, is_setting=True)
        for path in re.findall(r"https?://[^/\s]+(/[^\s?#\"']*)", value):
            yield from (Secret(name, token) for token in TOKEN_IN_PATH.findall(path))
    elif isinstance(value, Sequence):
        for before, item in zip((None, *value), value, strict=False):
            is_flag = isinstance(before, str) and before.startswith("-") and not str(item).startswith("--")
            yield from secrets_in_settings(item, str(before) if is_flag else name)


def _is_secret(name: str, value: str) -> bool:
    """A path or a variable's name says only where a secret is kept."""
    is_pointer = re.fullmatch(r"(~|\.{1,2}|\{\w+\})/.*|\$\{?[A-Z_]+\}?|\{\w+\}|/[a-z_./-]+", value)
    return bool(value) and is_secret_name(name) and not is_pointer


def _looks_issued(value: str) -> bool:
    has_both = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    return len(value) >= 16 and bool(has_both) and not re.search(r"[\s(){}\[\]<>]", value)
