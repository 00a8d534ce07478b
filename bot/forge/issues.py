"""Issues, and the conversation that issues and pull requests share."""

from collections.abc import AsyncIterator
from datetime import UTC, datetime

from pydantic import AliasChoices, AliasPath, Field

from bot.forge.client import Forge, ForgeError, repo_route
from bot.forge.models import Model, Opened, Repo, User
from bot.forge.reviews import most_line_comments


class Issue(Opened):
    pin_order: int = 0
    repo_id: int = Field(validation_alias=AliasPath("repository", "id"))


class IssueComment(Model):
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
    # Of a request for a review: the user or the team that was asked.
    subject: str = Field(
        "",
        validation_alias=AliasChoices(
            AliasPath("assignee", "login"), AliasPath("assignee_team", "name")
        ),
    )


async def comments(forge: Forge, repo: Repo, number: int) -> list[IssueComment]:
    # This list ignores paging and always comes whole.
    return await forge.get(list[IssueComment], repo_route(repo, "issues", number, "comments"))


async def add_comment(forge: Forge, repo: Repo, number: int, body: str) -> None:
    await forge.call("POST", repo_route(repo, "issues", number, "comments"), {"body": body})


async def edit_comment(forge: Forge, repo: Repo, comment_id: int, body: str) -> None:
    await forge.call("PATCH", repo_route(repo, "issues", "comments", comment_id), {"body": body})


async def delete_comment(forge: Forge, repo: Repo, comment_id: int) -> None:
    await forge.call("DELETE", repo_route(repo, "issues", "comments", comment_id))


async def timeline(forge: Forge, repo: Repo, subject: Opened) -> list[TimelineEntry]:
    # Its total counts one page, and line comments take up rows without being listed.
    path = repo_route(repo, "issues", subject.number, "timeline")
    unlisted = await most_line_comments(forge, repo, subject.number)
    return [entry async for entry in forge.pages(TimelineEntry, path, unlisted)]


async def edit_issue(forge: Forge, repo: Repo, number: int, **fields: str) -> None:
    """Set the `title`, `body` or `state` of an issue or a pull request."""
    await forge.call("PATCH", repo_route(repo, "issues", number), fields)


def active_pulls(forge: Forge, org: str, since: datetime | None) -> AsyncIterator[Issue]:
    """An organisation's pull requests that changed since then; with no time, the open ones."""
    query = {"state": "all", "since": f"{since.astimezone(UTC):%FT%TZ}"} if since else {}
    return forge.pages(Issue, "/repos/issues/search", owner=org, type="pulls", **query)


def open_issues(forge: Forge, repo: Repo, kind: str = "issues") -> AsyncIterator[Issue]:
    """The other `kind` is `pulls`."""
    return forge.pages(Issue, repo_route(repo, "issues"), type=kind, state="open")


async def create_issue(forge: Forge, repo: Repo, title: str, body: str) -> Issue:
    fields = {"title": title, "body": body}
    return (await forge.call("POST", repo_route(repo, "issues"), fields)).read(Issue)


async def find_issue(forge: Forge, repo: Repo, number: int) -> Issue | None:
    return await forge.find(Issue, repo_route(repo, "issues", number))


async def own_issues(forge: Forge, repo: Repo) -> list[Issue]:
    """Open and closed ones, oldest first, without pull requests."""
    path = repo_route(repo, "issues")
    found = await forge.all_ours(Issue, path, "created_by", state="all", type="issues")
    return sorted(found, key=lambda issue: issue.number)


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
