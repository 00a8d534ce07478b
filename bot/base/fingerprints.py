"""Short names for values."""

import hashlib

# Raise it in a release that works out anything stored differently: every stamp then changes, and
# the first sweep does that work again.
DERIVED_VERSION = 3


def fingerprint(*parts: object) -> str:
    """Hash the parts. The result is stored, also as an id, so it must never change."""
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def stamp(*inputs: object) -> str:
    """Hash what a stored result was worked out from, with the version of the code that did so."""
    return fingerprint(DERIVED_VERSION, *inputs)
