"""Issues, and the conversation that issues and pull requests share."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime

from bot.forge.client import Forge, repo_route
from bot.forge.models import Model, Repo, User


class _RepoMention(Model):
    id: int


class Issue(Model):
    number: int
    title: str
    body: str = ""
    state: str
    user: User
    html_url: str
    created_at: datetime
    updated_at: datetime
    pin_order: int = 0
    repository: _RepoMention


class Comment(Model):
    id: int
    body: str
    user: User
    html_url: str
    created_at: datetime
    updated_at: datetime


class TimelineEntry(Model):
    id: int
    type: str
    user: User | None = None
    body: str = ""
    created_at: datetime


async def comments(forge: Forge, repo: Repo, number: int) -> list[Comment]:
    # This list ignores paging and always comes whole.
    return await forge.get(list[Comment], repo_route(repo, "issues", number, "comments"))


async def add_comment(forge: Forge, repo: Repo, number: int, body: str) -> None:
    await forge.call("POST", repo_route(repo, "issues", number, "comments"), {"body": body})


async def edit_comment(forge: Forge, repo: Repo, comment_id: int, body: str) -> None:
    await forge.call("PATCH", repo_route(repo, "issues", "comments", comment_id), {"body": body})


async def delete_comment(forge: Forge, repo: Repo, comment_id: int) -> None:
    await forge.call("DELETE", repo_route(repo, "issues", "comments", comment_id))


async def timeline(forge: Forge, repo: Repo, number: int) -> list[TimelineEntry]:
    # Asked for whole: its pages are filtered after they are cut, and its total counts one page.
    path = repo_route(repo, "issues", number, "timeline")
    return await forge.get(list[TimelineEntry] | None, path) or []  # type: ignore[arg-type]


async def edit_issue(forge: Forge, repo: Repo, number: int, **fields: str) -> None:
    """Set the `title`, `body` or `state` of an issue or a pull request."""
    await forge.call("PATCH", repo_route(repo, "issues", number), fields)


def active_pulls(forge: Forge, org: str, since: datetime | None) -> AsyncIterator[Issue]:
    """An organisation's pull requests that changed since then; with no time, the open ones."""
    query = {"state": "all", "since": f"{since.astimezone(UTC):%FT%TZ}"} if since else {}
    return forge.pages(Issue, "/repos/issues/search", owner=org, type="pulls", **query)


def open_pulls(forge: Forge, repo: Repo) -> AsyncIterator[Issue]:
    return forge.pages(Issue, repo_route(repo, "issues"), type="pulls", state="open")
