"""The issues and pull requests that the token's own account opened."""

from datetime import UTC, datetime

from bot.forge.client import Forge, repo_route
from bot.forge.issues import Issue
from bot.forge.models import Repo


async def create_issue(forge: Forge, repo: Repo, title: str, body: str) -> Issue:
    fields = {"title": title, "body": body}
    return (await forge.call("POST", repo_route(repo, "issues"), fields)).read(Issue)


async def find_issue(forge: Forge, repo: Repo, number: int) -> Issue | None:
    return await forge.find(Issue, repo_route(repo, "issues", number))


async def own_issues(forge: Forge, repo: Repo) -> list[Issue]:
    """Open and closed ones, oldest first, without pull requests."""
    me = await forge.me()
    path = repo_route(repo, "issues")
    found = await forge.all(Issue, path, state="all", type="issues", created_by=me.login)
    return sorted((issue for issue in found if issue.user.id == me.id), key=lambda i: i.number)


async def own_pulls_since(forge: Forge, org: str, since: datetime) -> list[Issue]:
    """The pull requests opened since then, anywhere in the organisation."""
    query = {"owner": org, "type": "pulls", "state": "all", "created": "true"}
    found = await forge.all(
        Issue, "/repos/issues/search", since=f"{since.astimezone(UTC):%FT%TZ}", **query
    )
    me = await forge.me()
    return [pull for pull in found if pull.user.id == me.id and pull.created_at >= since]
