"""The keys of agents' sessions."""

import hashlib

from bot.store.keys import PREFIX


def session(repo_id: int, caller: str, session: str) -> str:
    """Hash, expiring: the turn, and the turn at which each trigger or rule was last given."""
    name = hashlib.sha256(session.encode()).hexdigest()[:32]
    return f"{PREFIX}session:{repo_id}:{caller}:{name}"
