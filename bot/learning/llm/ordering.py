"""Puts remarks in order, and alike lessons side by side."""

import re
from datetime import datetime

from bot.evidence.model import Remark

_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{3,}(?![a-z])")


def in_time(remark: Remark) -> tuple[datetime, int, str]:
    """A key to sort by. Within one second, the lower id came first."""
    return remark.created_at, len(remark.id), remark.id


def stems(text: str) -> set[str]:
    return {word.lower()[:5] for word in _WORD.findall(text)}
