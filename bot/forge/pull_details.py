"""A pull request and its repository, both fresh, in one call."""

from pydantic import AliasPath, Field

from bot.forge.client import Forge, Moved, repo_route
from bot.forge.models import Repo
from bot.forge.pulls import Pull
from bot.forge.repos import repo_by_id


class PullDetails(Pull):
    repo: Repo = Field(validation_alias=AliasPath("base", "repo"))
    comments: int = 0


async def pull_details(forge: Forge, last_seen: Repo, number: int) -> PullDetails | None:
    """None when the pull request or its repository is gone."""
    try:
        pull = await forge.find(PullDetails, repo_route(last_seen, "pulls", number))
    except Moved:
        pull = None
    if pull and pull.repo.id == last_seen.id:
        return pull
    # The name may have changed, or have passed to another repository.
    repo = await repo_by_id(forge, last_seen.id)
    return await forge.find(PullDetails, repo_route(repo, "pulls", number)) if repo else None
