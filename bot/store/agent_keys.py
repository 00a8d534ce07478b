"""The keys of agents' sessions."""

import hashlib

from bot.store.keys import PREFIX


def sessions(repo_id: int, caller: str) -> str:
    """Sorted set, expiring: the keys of a caller's sessions, by the time of their last use."""
    return f"{PREFIX}session:{repo_id}:{caller}"


def session(repo_id: int, caller: str, session: str) -> str:
    """Hash, expiring: the turn, and the turn at which each trigger or rule was last given."""
    return f"{sessions(repo_id, caller)}:{hashlib.sha256(session.encode()).hexdigest()[:32]}"
