"""The keys of findings. Each expires a year after it was last written."""

from bot.store.keys import PREFIX

KEPT_SECONDS = 365 * 86_400


def record(repo_id: int, pull: int) -> str:
    """A pull request's findings and the decisions on them."""
    return f"{PREFIX}findings:{repo_id}:pull:{pull}"


def pulls(repo_id: int) -> str:
    """Sorted set: the pull requests that have a record, by the time it was last written."""
    return f"{PREFIX}findings:{repo_id}:pulls"


def pull_tallies(repo_id: int) -> str:
    """Hash: pull request to its decisions for each rule."""
    return f"{PREFIX}findings:{repo_id}:pull-tallies"


def tallies(repo_id: int) -> str:
    """The sum of those, ready to be read in bulk."""
    return f"{PREFIX}findings:{repo_id}:tallies"


def quoting(repo_id: int) -> str:
    """Hash: each pull request whose comment names organisation rules, to the id of `.rules`."""
    return f"{PREFIX}findings:{repo_id}:quoting"
