"""The texts that a hook adds to an agent's context, within the hook's limit."""

from collections.abc import Iterable

from bot.briefs.text import GAP
from bot.rules.model import Trigger
from bot.wording import count

_CUT = " [cut for length]"


def joined(parts: Iterable[str]) -> str:
    return GAP.join(filter(None, parts))


def room_after(limit: int, *parts: str) -> int:
    return limit - sum(len(part) + len(GAP) for part in parts if part)


def guidance(fired: Iterable[Trigger], limit: int) -> str:
    """Triggers come by priority, so a cut takes the least important."""
    text = joined(f"The team's rule `{t.name}` applies to this:\n{t.content}" for t in fired)
    return text if len(text) <= limit else text[: limit - len(_CUT)] + _CUT


def scoped_rules_note(number: int) -> str:
    if not number:
        return ""
    return (
        f"This repository also has {count(number, 'rule')} for certain paths, "
        "shown at the first edit of a matching file."
    )
