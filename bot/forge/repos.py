"""Repositories, branches and commits."""

import base64
import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from fnmatch import fnmatchcase
from itertools import count
from typing import Annotated, Any

from pydantic import AliasPath, BeforeValidator, Field

from bot.forge.client import PAGE_SIZE, Forge, NotFound, Query, ignoring, repo_route, route
from bot.forge.models import Model, Repo, User
from bot.rules.layout import RULES_REPO


class StatusChecks(Model):
    enable_status_check: bool = False
    status_check_contexts: list[str] | None = None

    def requires(self, status: str) -> bool:
        patterns = (self.enable_status_check and self.status_check_contexts) or []
        # A bare `*` is satisfied by any other check.
        return any(pattern.strip("*") and _matches(status, pattern) for pattern in patterns)


def _matches(status: str, pattern: str) -> bool:
    """Match as the forges do, whose patterns also know `{this,that}`."""
    if not (braces := re.search(r"\{([^{}]*)\}", pattern)):
        return fnmatchcase(status, pattern)
    before, after = pattern[: braces.start()], pattern[braces.end() :]
    return any(_matches(status, before + choice + after) for choice in braces[1].split(","))


class Branch(StatusChecks):
    name: str
    sha: str = Field(validation_alias=AliasPath("commit", "id"))
    protected: bool = False
    effective_branch_protection_name: str = ""  # Shown to administrators only.
    required_approvals: int = 0
    user_can_push: bool = False
    user_can_merge: bool = False


class Ref(Model):
    ref: str
    sha: str = Field(validation_alias=AliasPath("object", "sha"))


def _shas(commits: list[dict[str, str]] | None) -> list[str]:
    return [each["sha"] for each in commits or ()]


class Commit(Model):
    sha: str
    message: str = Field(validation_alias=AliasPath("commit", "message"))
    created: datetime
    author: User | None = None  # Matched by e-mail address, so anyone can fake it.
    committer: User | None = None
    parents: Annotated[Sequence[str], BeforeValidator(_shas)] = ()


@dataclass(frozen=True)
class FileEdit:
    path: str
    content: bytes | None  # None deletes the file.
    blob: str | None = None  # The blob that it replaces; None creates the file.


# Each of these costs the forge a git call for every commit listed.
BARE_COMMITS = {"stat": "false", "verification": "false", "files": "false"}


async def repo_by_id(forge: Forge, repo_id: int) -> Repo | None:
    return await forge.find(Repo, route("repositories", repo_id))


async def repo_by_name(forge: Forge, owner: str, name: str) -> Repo | None:
    """The repository that has this name now; a former name counts as none."""
    with ignoring(301, 307):
        return await forge.find(Repo, route("repos", owner, name))
    return None


async def org_repos(forge: Forge, org: str) -> list[Repo]:
    """List the repositories of an organisation or a user, as far as the token sees them."""
    with ignoring(403, 404):  # A user's token needs no scope for organisations.
        return await forge.all(Repo, route("orgs", org, "repos"))
    if await forge.find(User, route("users", org)):
        return await forge.all(Repo, route("users", org, "repos"))
    # A private user is hidden even from their collaborators, but their `.rules` has their id.
    if rules := await repo_by_name(forge, org, RULES_REPO):
        return [repo async for repo in _repos_of(forge, rules.owner)]
    raise NotFound(f"{forge.url} has no organisation or user {org}. Check the name.", 404)


class _Found(Model):
    data: list[Repo] | None = None


async def _repos_of(forge: Forge, owner: User) -> AsyncIterator[Repo]:
    """Not `/user/repos`, which Forgejo fails whole for one unreadable repository of any owner."""
    query: dict[str, Query] = {"uid": owner.id, "exclusive": "true", "limit": PAGE_SIZE}
    for page in count(1):
        if not (found := (await forge.get(_Found, "/repos/search", page=page, **query)).data):
            return
        for repo in found:
            yield repo


async def assignees(forge: Forge, repo: Repo) -> list[User]:
    return await forge.get(list[User], repo_route(repo, "assignees"))


async def reviewers(forge: Forge, repo: Repo) -> list[User]:
    """List those who can be asked for a review. On a private repository, they can all read it."""
    return await forge.get(list[User], repo_route(repo, "reviewers"))


async def find_branch(forge: Forge, repo: Repo, name: str) -> Branch | None:
    return await forge.find(Branch, repo_route(repo, "branches", *name.split("/")))


async def refs(forge: Forge, repo: Repo, prefix: str) -> list[Ref]:
    """The refs whose names start with `refs/` and the prefix."""
    path = repo_route(repo, "git", "refs", *prefix.split("/"))
    found: list[Ref] | Ref | None = await forge.find(list[Ref] | Ref, path)  # type: ignore[arg-type]
    return [found] if isinstance(found, Ref) else found or []


async def create_branch(forge: Forge, repo: Repo, name: str) -> None:
    await forge.call("POST", repo_route(repo, "branches"), {"new_branch_name": name})


async def delete_branch(forge: Forge, repo: Repo, name: str) -> None:
    with ignoring(404):
        await forge.call("DELETE", repo_route(repo, "branches", *name.split("/")))


async def find_commit(forge: Forge, repo: Repo, sha: str) -> Commit | None:
    return await forge.find(Commit, repo_route(repo, "git", "commits", sha), **BARE_COMMITS)


async def file_history(forge: Forge, repo: Repo, sha: str, path: str) -> AsyncIterator[Commit]:
    """The commits up to `sha` that changed the path, newest first."""
    commits = forge.pages(Commit, repo_route(repo, "commits"), sha=sha, path=path, **BARE_COMMITS)
    try:
        async for commit in commits:
            yield commit
    except NotFound:
        # Also the answer for a repository that has just gone, which must not read as no history.
        await forge.get(Repo, repo_route(repo))


async def last_changes(forge: Forge, repo: Repo, sha: str, path: str, most: int) -> list[Commit]:
    """The newest of `file_history` in one call. The forge hands the path to git, wildcards too."""
    query = {"sha": sha, "path": path, "limit": str(most), **BARE_COMMITS}
    return (await forge.find(list[Commit], repo_route(repo, "commits"), **query) or [])[:most]


class _Written(Model):
    sha: str = Field(validation_alias=AliasPath("commit", "sha"))


async def commit_files(
    forge: Forge,
    repo: Repo,
    branch: str,
    message: str,
    edits: Sequence[FileEdit],
    new_branch: str | None = None,
) -> str:
    """Make one commit on `branch`, or on a new branch that starts there, and return its sha."""
    files = [_operation(edit) for edit in edits]
    # Signed off, since a required DCO check would block the pull request otherwise.
    body = {"branch": branch, "message": message, "files": files, "signoff": True}
    if new_branch:
        body["new_branch"] = new_branch
    return (await forge.call("POST", repo_route(repo, "contents"), body)).read(_Written).sha


def _operation(edit: FileEdit) -> dict[str, Any]:
    if edit.content is None:
        return {"operation": "delete", "path": edit.path, "sha": edit.blob}
    return {
        "operation": "update" if edit.blob else "create",
        "path": edit.path,
        "sha": edit.blob or "",
        "content": base64.b64encode(edit.content).decode(),
    }


async def default_branch_commit(forge: Forge, repo: Repo, sha: str) -> str | None:
    """The full sha, if the default branch holds this commit.

    That the forge finds a commit proves nothing: it finds those of forks' pull requests too.
    """
    branch = None if repo.empty else await find_branch(forge, repo, repo.default_branch)
    commit = None
    with ignoring():
        commit = await find_commit(forge, repo, sha) if branch else None
    if branch is None or commit is None:
        return None
    query = {"sha": commit.sha, "not": branch.sha, "limit": "1", **BARE_COMMITS}
    unmerged = await forge.get(list[Commit], repo_route(repo, "commits"), **query)
    return None if unmerged else commit.sha


async def commits_ahead(forge: Forge, repo: Repo, head: str, base: str) -> list[Commit]:
    """Asked by sha, because a pull request's own list follows a push only after a while."""
    query = {"sha": head, "not": base, **BARE_COMMITS}
    return await forge.all(Commit, repo_route(repo, "commits"), **query)
