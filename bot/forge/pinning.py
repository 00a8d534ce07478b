"""Pinning an issue, which only a repository's administrator may do."""

from bot.forge.client import Forge, ForgeError, repo_route
from bot.forge.issues import Issue
from bot.forge.models import Model, Repo


class _PinsAllowed(Model):
    issues: bool


async def pin_issue(forge: Forge, repo: Repo, number: int) -> None:
    """Does nothing to an issue that is pinned already."""
    if (await forge.get(Issue, repo_route(repo, "issues", number))).pin_order:
        return
    # One pin too many is answered with a bare 500.
    if not (await forge.get(_PinsAllowed, repo_route(repo, "new_pin_allowed"))).issues:
        raise ForgeError(f"{repo.full_name} has as many pinned issues as the forge allows.", 400)
    await forge.call("POST", repo_route(repo, "issues", number, "pin"))
