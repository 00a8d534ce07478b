"""Short names for values."""

import hashlib
import re

# Raise it in a release that works out anything stored differently: every stamp then changes, and
# the first sweep does that work again.
DERIVED_VERSION = 3
LFS_POINTER = re.compile(rb"version https://git-lfs\S+\noid sha256:([0-9a-f]{64})\n")


def content_hash(data: bytes) -> str:
    """Give a file's SHA-256, also where the forge has moved the file into Git LFS."""
    pointer = LFS_POINTER.match(data)
    return pointer[1].decode() if pointer else hashlib.sha256(data).hexdigest()


def fingerprint(*parts: object) -> str:
    """Hash the parts. The result is stored, also as an id, so it must never change."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def stamp(*inputs: object) -> str:
    """Hash what a stored result was worked out from, with the version of the code that did so."""
    return fingerprint(DERIVED_VERSION, *inputs)
