"""Whether a commit is in a branch's history."""

from bot.forge.client import Forge, ForgeError, ForgeUnavailable, repo_route
from bot.forge.models import Repo
from bot.forge.repos import BARE_COMMITS, Commit, find_branch, find_commit


async def default_branch_commit(forge: Forge, repo: Repo, sha: str) -> str | None:
    """The full sha, if the default branch holds this commit.

    That the forge finds a commit proves nothing: it finds those of forks' pull requests too.
    """
    branch = None if repo.empty else await find_branch(forge, repo, repo.default_branch)
    if branch is None:
        return None
    try:
        commit = await find_commit(forge, repo, sha)
    except ForgeUnavailable:
        raise
    except ForgeError:
        return None
    if commit is None:
        return None
    query = {"sha": commit.sha, "not": branch.sha, "limit": "1", **BARE_COMMITS}
    unmerged = await forge.get(list[Commit], repo_route(repo, "commits"), **query)
    return None if unmerged else commit.sha
