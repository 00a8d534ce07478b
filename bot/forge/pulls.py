"""Pull requests and commit statuses."""

from collections.abc import AsyncIterator
from contextlib import suppress
from datetime import datetime
from itertools import count

from pydantic import AliasPath, Field

from bot.forge.client import PAGE_SIZE, Forge, Moved, Query, repo_route
from bot.forge.models import Model, Opened, Repo
from bot.forge.repos import BARE_COMMITS, Commit, refs, repo_by_id

STATUS_CONTEXT = "rulekeeper/rules"


class Side(Model):
    label: str  # The branch's name, also once it is deleted; empty for AGit.
    ref: str
    sha: str
    repo_id: int


class Pull(Opened):
    repo: Repo = Field(validation_alias=AliasPath("base", "repo"))
    base: Side
    head: Side
    merge_base: str = ""
    merged: bool = False
    review_comments: int = 0  # Despite its name, the number of submitted reviews.
    merged_at: datetime | None = None


class CommitStatus(Model):
    context: str
    status: str
    description: str = ""


class _Combined(Model):
    statuses: list[CommitStatus] | None = None


async def find_pull(forge: Forge, repo: Repo, number: int) -> Pull | None:
    return await forge.find(Pull, repo_route(repo, "pulls", number))


def list_pulls(forge: Forge, repo: Repo, **query: Query) -> AsyncIterator[Pull]:
    return forge.pages(Pull, repo_route(repo, "pulls"), **query)


async def own_pulls(forge: Forge, repo: Repo, state: str = "all") -> list[Pull]:
    """List the pull requests of the bot's accounts, newest first."""
    found = await forge.all_ours(Pull, repo_route(repo, "pulls"), "poster", state=state)
    # A ghost may have been anyone, but only a writer has branches in the repository itself.
    ours = [pull for pull in found if not pull.user.is_ghost or pull.head.repo_id == repo.id]
    return sorted(ours, key=lambda pull: -pull.number)


async def pull_commits(forge: Forge, repo: Repo, number: int) -> list[Commit]:
    return await forge.all(Commit, repo_route(repo, "pulls", number, "commits"), **BARE_COMMITS)


async def last_head(forge: Forge, repo: Repo, number: int) -> str | None:
    """The true head of a closed pull request, whose `head.sha` follows any branch of that name."""
    found = await refs(forge, repo, f"pull/{number}/head")
    return found[0].sha if found else None


async def create_pull(forge: Forge, repo: Repo, branch: str, title: str, body: str) -> Pull:
    fields = {"head": branch, "base": repo.default_branch, "title": title, "body": body}
    return (await forge.call("POST", repo_route(repo, "pulls"), fields)).read(Pull)


async def newest_statuses(forge: Forge, repo: Repo, sha: str) -> AsyncIterator[CommitStatus]:
    """List a commit's newest status for each context."""
    path = repo_route(repo, "commits", sha, "status")
    for page in count(1):
        statuses = (await forge.get(_Combined, path, page=page, limit=PAGE_SIZE)).statuses
        if not statuses:
            break
        for status in statuses:
            yield status


async def newest_status(forge: Forge, repo: Repo, sha: str, context: str) -> CommitStatus | None:
    async for status in newest_statuses(forge, repo, sha):
        if status.context == context:
            return status
    return None


async def post_status(
    forge: Forge, repo: Repo, sha: str, context: str, fails: bool, text: str, url: str
) -> None:
    state = "failure" if fails else "success"  # Never `warning`: Gitea passes it, Forgejo blocks.
    body = {"context": context, "state": state, "description": text, "target_url": url}
    await forge.call("POST", repo_route(repo, "statuses", sha), body)


async def pull_details(forge: Forge, last_seen: Repo, number: int) -> Pull | None:
    """Find a pull request, also after a rename. None when it or its repository is gone."""
    with suppress(Moved):
        pull = await find_pull(forge, last_seen, number)
        if pull and pull.repo.id == last_seen.id:
            return pull
    # The name may have changed, or have passed to another repository.
    repo = await repo_by_id(forge, last_seen.id)
    return await find_pull(forge, repo, number) if repo else None


class _MergeSettings(Model):
    default_merge_style: str = "merge"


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
