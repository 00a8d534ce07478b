"""A pull request's branch: its own commits, bringing its base in, and merging it."""

from bot.forge.client import Forge, repo_route
from bot.forge.models import Model, Repo
from bot.forge.repos import BARE_COMMITS, Commit


class _MergeSettings(Model):
    default_merge_style: str = "merge"


async def commits_ahead(forge: Forge, repo: Repo, head: str, base: str) -> list[Commit]:
    """Asked by sha, because a pull request's own list follows a push only after a while."""
    query = {"sha": head, "not": base, **BARE_COMMITS}
    return await forge.all(Commit, repo_route(repo, "commits"), **query)


async def merge_base_in(forge: Forge, repo: Repo, number: int) -> None:
    """What the button "Update branch by merge" does. A conflict is 409."""
    await forge.call("POST", repo_route(repo, "pulls", number, "update"), query={"style": "merge"})


async def merge_pull(forge: Forge, repo: Repo, number: int, head: str) -> None:
    """Merge in the repository's default style, unless the branch has moved on from `head`."""
    settings = await forge.get(_MergeSettings, repo_route(repo))
    body = {
        "Do": settings.default_merge_style or "merge",
        "head_commit_id": head,
        "delete_branch_after_merge": True,
    }
    await forge.call("POST", repo_route(repo, "pulls", number, "merge"), body)
