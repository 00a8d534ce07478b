"""The keys of the pull request check. Both expire."""

from bot.store.keys import PREFIX

KEPT_SECONDS = 30 * 86_400


def checked_pulls(repo_id: int) -> str:
    """Hash: the number of each open pull request to the result of its last check."""
    return f"{PREFIX}review:pulls:{repo_id}"


def survey(repo_id: int, branch: str) -> str:
    """Where the branch has files for agents, and what they import."""
    return f"{PREFIX}review:survey:{repo_id}:{branch}"
