"""Owners of repositories, their teams and webhooks, and what only they may set up.

An owner is an organisation or a user. A user is treated as one that has no teams.
"""

from pydantic import AliasChoices, AliasPath, Field

from bot.forge.client import Forge, ForgeError, ignoring, repo_route, route
from bot.forge.models import Model, Readers, Repo, Team, User
from bot.forge.repos import StatusChecks, assignees, find_branch, org_repos
from bot.forge.version import forge_version

# The plain `pull_request` would also bring labels, milestones and assignments.
HOOK_EVENTS = (
    "push",
    "create",
    "delete",
    "repository",
    "pull_request_only",
    "pull_request_sync",
    "pull_request_review",
    "pull_request_comment",
)


class Org(Model):
    # Both forges deprecate `username`.
    name: str = Field(validation_alias=AliasChoices("name", "username"))
    visibility: str


class Hook(Model):
    id: int
    active: bool
    # Forgejo deprecates `config`, and Gitea has the address nowhere else.
    url: str = Field("", validation_alias=AliasChoices(AliasPath("config", "url"), "url"))


class Protection(StatusChecks):
    rule_name: str
    enable_push: bool = True
    enable_push_whitelist: bool = False
    push_whitelist_teams: list[str] | None = None
    unprotected_file_patterns: str = ""
    enable_merge_whitelist: bool = False
    merge_whitelist_teams: list[str] | None = None

    def keeps_out(self, team: Team) -> bool:
        """Could this team neither push nor merge, though it has write access?"""
        allowed = (self.push_whitelist_teams or []) + (self.merge_whitelist_teams or [])
        limits_pushes = self.enable_push_whitelist or not self.enable_push
        is_limited = limits_pushes and self.enable_merge_whitelist
        return is_limited and team.name not in allowed and not self.unprotected_file_patterns


class _Described(Model):
    description: str = ""


async def find_org(forge: Forge, org: str) -> Org | None:
    return await forge.find(Org, route("orgs", org))


async def is_self(forge: Forge, org: str) -> bool:
    """Is this owner the token's own account? No, if the token may not tell."""
    with ignoring(403):
        return (await forge.me()).login.lower() == org.lower()
    return False


async def is_personal(forge: Forge, org: str) -> bool:
    """Is this owner a user? A private one shows only in their `.rules`."""
    if await find_org(forge, org):
        return False
    return bool(await forge.find(User, route("users", org))) or await _shares_repos(forge, org)


async def is_member(forge: Forge, org: str) -> bool:
    """Is the token's own account in the organisation, or a collaborator of the user?"""
    if any(mine.name.lower() == org.lower() for mine in await forge.all(Org, "/user/orgs")):
        return True
    return not await find_org(forge, org) and await _shares_repos(forge, org)


async def _shares_repos(forge: Forge, user: str) -> bool:
    with ignoring(404):
        return any(repo.permissions.push for repo in await org_repos(forge, user))
    return False


async def repo_count(forge: Forge, user: str) -> int:
    """Count a user's repositories, also those that the token cannot see. 0 for a private user."""
    with ignoring(404):
        reply = await forge.call("GET", route("users", user, "repos"), query={"limit": 1})
        return reply.total or 0
    return 0


async def _owner_route(forge: Forge, org: str, *rest: str | int) -> str:
    return route("user", *rest) if await is_self(forge, org) else route("orgs", org, *rest)


async def members(forge: Forge, org: str) -> list[User]:
    return await forge.all(User, route("orgs", org, "members"))


async def teams(forge: Forge, org: str) -> list[Team]:
    return [] if await is_self(forge, org) else await forge.all(Team, route("orgs", org, "teams"))


async def repo_teams(forge: Forge, repo: Repo) -> list[Team]:
    return await _teams_unless_personal(forge, repo) or []


async def _teams_unless_personal(forge: Forge, repo: Repo) -> list[Team] | None:
    with ignoring(405):  # "The repository is not owned by an organization."
        return await forge.get(list[Team], repo_route(repo, "teams"))
    return None


async def collaborators(forge: Forge, repo: Repo) -> list[User]:
    return await forge.all(User, repo_route(repo, "collaborators"))


async def add_collaborator(forge: Forge, repo: Repo, login: str) -> None:
    await forge.call("PUT", repo_route(repo, "collaborators", login), {"permission": "write"})


async def remove_collaborator(forge: Forge, repo: Repo, login: str) -> None:
    await forge.call("DELETE", repo_route(repo, "collaborators", login))


async def with_readers(forge: Forge, repo: Repo) -> Repo:
    """Add who can read a repository that is not public. It stays unknown if the forge refuses."""
    readers = None
    with ignoring(403, 404):
        people = _logins(await collaborators(forge, repo))
        if (own_teams := await _teams_unless_personal(forge, repo)) is None:
            personal = Readers(collaborators=people | {repo.owner.login})
            return repo.model_copy(update={"readers": personal})
        hides_teams = repo.private or (await forge_version(forge)).is_gitea_from(1, 27)
        readers = Readers(
            teams=tuple(own_teams),
            collaborators=people,
            assignees=_logins(await assignees(forge, repo)),
            members=_logins([] if repo.private else await members(forge, repo.org)),
            all_teams=() if hides_teams else tuple(await teams(forge, repo.org)),
        )
    # Someone who is no member is shown only the members who have made that public.
    if readers and not repo.private and (await forge.me()).login not in readers.members:
        readers = None
    return repo.model_copy(update={"readers": readers})


def _logins(users: list[User]) -> frozenset[str]:
    return frozenset(user.login for user in users)


async def create_team_of_writers(forge: Forge, org: str, name: str, description: str) -> Team:
    body = {
        "name": name,
        "description": description,
        "permission": "write",
        "units_map": dict.fromkeys(("repo.code", "repo.issues", "repo.pulls"), "write"),
        "includes_all_repositories": True,
    }
    return (await forge.call("POST", route("orgs", org, "teams"), body)).read(Team)


async def delete_team(forge: Forge, team: Team) -> None:
    await forge.call("DELETE", route("teams", team.id))


async def team_members(forge: Forge, team: Team) -> list[User]:
    return await forge.all(User, route("teams", team.id, "members"))


async def add_team_member(forge: Forge, team: Team, login: str) -> None:
    """Forgejo 16 can be set to send an invitation instead."""
    with ignoring(409):  # Invited already.
        await forge.call("PUT", route("teams", team.id, "members", login))


async def remove_team_member(forge: Forge, team: Team, login: str) -> None:
    await forge.call("DELETE", route("teams", team.id, "members", login))


async def team_repos(forge: Forge, team: Team) -> list[Repo]:
    return await forge.all(Repo, route("teams", team.id, "repos"))


async def add_team_repo(forge: Forge, team: Team, repo: Repo) -> None:
    await forge.call("PUT", route("teams", team.id, "repos", repo.owner.login, repo.name))


async def hooks(forge: Forge, org: str) -> list[Hook]:
    return await forge.all(Hook, await _owner_route(forge, org, "hooks"))


async def create_hook(forge: Forge, org: str, url: str, secret: str) -> Hook:
    # Forgejo knows the type `gitea` too; Gitea does not know `forgejo`.
    config = {"url": url, "content_type": "json", "secret": secret}
    body = {"type": "gitea", "active": True, "events": HOOK_EVENTS, "config": config}
    return (await forge.call("POST", await _owner_route(forge, org, "hooks"), body)).read(Hook)


async def delete_hook(forge: Forge, org: str, hook: Hook) -> None:
    await forge.call("DELETE", await _owner_route(forge, org, "hooks", hook.id))


async def create_repo(forge: Forge, org: str, name: str, description: str, private: bool) -> Repo:
    # Without a first commit, the bot's branch would become the default branch.
    body = {"name": name, "description": description, "private": private, "auto_init": True}
    body |= {"readme": "Default"}
    return (await forge.call("POST", await _owner_route(forge, org, "repos"), body)).read(Repo)


async def protections(forge: Forge, repo: Repo) -> list[Protection]:
    return await forge.get(list[Protection], repo_route(repo, "branch_protections"))


async def default_branch_protection(forge: Forge, repo: Repo) -> Protection | None:
    branch = await find_branch(forge, repo, repo.default_branch)
    name = branch and branch.effective_branch_protection_name
    return next((rule for rule in await protections(forge, repo) if rule.rule_name == name), None)


async def description_of(forge: Forge, repo: Repo) -> str:
    return (await forge.get(_Described, repo_route(repo))).description


async def protect_default_branch(forge: Forge, repo: Repo, status: str) -> None:
    """Nobody pushes, and only owners merge, once this status is green."""
    body = {
        "rule_name": repo.default_branch,
        "enable_push": False,
        "enable_merge_whitelist": True,
        "enable_status_check": True,
        "status_check_contexts": [status],
    }
    if await is_self(forge, repo.org):
        body["merge_whitelist_usernames"] = [repo.owner.login]
    else:
        body["merge_whitelist_teams"] = ["Owners"]
    await forge.call("POST", repo_route(repo, "branch_protections"), body)


async def stop_requiring(forge: Forge, repo: Repo, rule: Protection, status: str) -> None:
    others = [context for context in rule.status_check_contexts or () if context != status]
    # Left on with an empty list, the check would ask for any status at all.
    body = {"enable_status_check": bool(others), "status_check_contexts": others}
    await forge.call("PATCH", repo_route(repo, "branch_protections", rule.rule_name), body)


async def missing_scopes(forge: Forge, org: str, scopes: tuple[str, ...]) -> list[str]:
    """Which of the scopes the token lacks. A token cannot list its own, so each is tried.

    The forge checks the scope before it looks for the thing, and no name can hold a `~`.
    """
    probes = {
        "read:user": ("GET", "/user"),
        "read:organization": ("GET", route("orgs", org)),
        "write:organization": ("DELETE", route("orgs", "~", "hooks", 0)),
        "write:user": ("DELETE", route("user", "following", "~")),
        "write:repository": ("DELETE", route("repos", org, "~", "branches", "~")),
        "write:issue": ("DELETE", route("repos", org, "~", "issues", "comments", 0)),
    }
    lacking = []
    for scope in scopes:
        try:
            await forge.call(*probes[scope])
        except ForgeError as error:
            if error.status == 403 and "scope" in str(error):
                lacking.append(scope)
            elif error.status not in ((403,) if scope == "read:user" else (403, 404)):
                raise
    return lacking
