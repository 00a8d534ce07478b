"""The keys of learning and proposals."""

from bot.store.keys import PREFIX

# Longer than any evidence counts, and renewed by every write: only an abandoned key runs out.
KEPT_SECONDS = 400 * 86_400

OPEN_PROPOSALS = f"{PREFIX}open-proposals"  # Hash: repository id to its open proposal's address.


def evidence(repo_id: int) -> str:
    """Hash: each piece of evidence, by its id."""
    return f"{PREFIX}learning:{repo_id}:evidence"


def pulls(repo_id: int) -> str:
    """Hash: for each pull request, the state in which it was read and the evidence it gave."""
    return f"{PREFIX}learning:{repo_id}:pulls"


def progress(repo_id: int) -> str:
    """Hash: how far collecting and mining have come."""
    return f"{PREFIX}learning:{repo_id}:progress"


def branches(repo_id: int) -> str:
    """Hash: for each branch, its learned rules and the code that they are linked to."""
    return f"{PREFIX}learning:{repo_id}:branches"


def active(repo_id: int) -> str:
    """Hash: for each branch, the rules that a brief may show."""
    return f"{PREFIX}learning:{repo_id}:active"


def verdicts(repo_id: int) -> str:
    """Hash: for each closed proposal, the rules that it held."""
    return f"{PREFIX}learning:{repo_id}:verdicts"


def observed_today(repo_id: int, person: str) -> str:
    """How many observations a person has recorded since this key was made, a day ago at most."""
    return f"{PREFIX}learning:{repo_id}:observed:{person}"


def of_repo(repo_id: int) -> list[str]:
    return [name(repo_id) for name in (evidence, pulls, progress, branches, active, verdicts)]
