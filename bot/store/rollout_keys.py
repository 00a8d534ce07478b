"""The keys of the AGENTS.md rollout and of the overview."""

from bot.store.keys import PREFIX


def blocks(org: str) -> str:
    """Hash: repository id to where its block stands. Sweeps drop repositories that are gone."""
    return f"{PREFIX}rollout:{org}:blocks"


def inspections(org: str) -> str:
    """Hash: repository id to what was last found in its files. Pruned like `blocks`."""
    return f"{PREFIX}rollout:{org}:inspections"


def opened(org: str) -> str:
    """Sorted set: the pull requests opened in the last 24 hours, by time. Expires."""
    return f"{PREFIX}rollout:{org}:opened"


def overview(org: str) -> str:
    """Which issue is the overview, and a hash of what it says."""
    return f"{PREFIX}rollout:{org}:overview"
