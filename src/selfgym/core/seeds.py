"""Seeds and hashes that are the same on every platform and Python version."""

import hashlib
from pathlib import Path


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def digest_of_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]


def derive_seed(*parts: object) -> int:
    """A 63-bit seed made from the parts. Different parts give independent seeds."""
    name = "\0".join(map(str, parts)).encode(errors="replace")
    return int.from_bytes(hashlib.sha256(name).digest()[:8], "big") >> 1
