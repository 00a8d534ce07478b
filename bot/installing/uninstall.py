"""Takes the bot off an organisation, and leaves the rules."""

from collections.abc import AsyncIterator

from bot.forge import orgs
from bot.forge.client import Forge, ignoring
from bot.forge.models import Repo, Team, User
from bot.forge.pulls import STATUS_CONTEXT
from bot.forge.repos import org_repos
from bot.installing.checks import Line, require_owner
from bot.installing.install import BOT_TEAM
from bot.installing.leftovers import clear_up
from bot.installing.readers import made_by_install
from bot.installing.webhook import our_hooks
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import forget_layer, load_org, load_repos, repo_ids, take_ticket
from bot.rules.layout import RULES_REPO
from bot.rules.model import TeamRules
from bot.services import Services
from bot.store import keys
from bot.store.ownership import served_orgs, set_owner


async def uninstall_from(
    services: Services, owner: Forge, org: str, remove_files: bool = False
) -> AsyncIterator[Line]:
    await require_owner(owner, org)
    current, former = await our_hooks(services, owner, org)
    for hook in filter(None, (current, *former)):
        await orgs.delete_hook(owner, org, hook)
        yield Line("done", f"Removed the webhook to {hook.url}.")
    rules, all_repos = await _forget(services, org), await org_repos(owner, org)
    async for line in clear_up(services.forge, owner, org, all_repos, rules, remove_files):
        yield line
    for team in await orgs.teams(owner, org):
        if team.name.lower() == BOT_TEAM:
            yield await _leave(services, owner, team)
    if await orgs.is_self(owner, org):
        yield await _leave_each(services, owner, all_repos)
    await _forget(services, org)  # A sweep may have come in between.
    home = next((repo for repo in all_repos if repo.name == RULES_REPO), None)
    if home and not home.archived and await made_by_install(owner, home):
        async for line in _lift_requirement(owner, home):
            yield line

    yield Line("ok", f"{RULES_REPO} and every rule file stay.")
    async for line in _still_required(owner, all_repos):
        yield line
    if services.settings.serves(org):
        yield Line(
            "note",
            f"Take {org} out of RULEKEEPER_ORGS in the bot's settings and restart it, or stop "
            "it and revoke its token.",
        )


async def _forget(services: Services, org: str) -> dict[int, TeamRules]:
    """Stop serving what nothing keeps current any more. Returns each repository's last rules."""
    redis = services.redis
    rulebook = Rulebook((await load_org(redis, org)).rules)
    rules = {cached.repo.id: rulebook.rules_for(cached) for cached in await load_repos(redis, org)}
    ticket = await take_ticket(redis)
    for repo_id in await repo_ids(redis, org):
        await forget_layer(redis, ticket, repo_id, org)
    await redis.delete(keys.org(org))
    await set_owner(redis, services.forge.url, await served_orgs(redis) - {org})
    return rules


async def _leave(services: Services, owner: Forge, team: Team) -> Line:
    """Deleting the team would take people's access with it, so one that holds any stays."""
    members = await orgs.team_members(owner, team)
    ours = await _bots_among(services, members)
    if len(ours) == len(members):
        await orgs.delete_team(owner, team)
        return Line("done", f"Removed the team {team.name}.")
    for login in ours:
        await orgs.remove_team_member(owner, team, login)
    if ours:
        bots = " and ".join(ours)
        return Line("done", f"Took {bots} off the team {team.name}, which has other members.")
    logins = ", ".join(member.login for member in members)
    return Line("note", f"The team {team.name} stays, because it holds {logins}.")


async def _leave_each(services: Services, owner: Forge, all_repos: list[Repo]) -> Line:
    for repo in all_repos:
        for login in await _bots_among(services, await orgs.collaborators(owner, repo)):
            await orgs.remove_collaborator(owner, repo, login)
    return Line("done", "The bot is no longer a collaborator on any of your repositories.")


async def _bots_among(services: Services, members: list[User]) -> list[str]:
    with ignoring(401, 403):
        ours = await services.forge.accounts()
        return [member.login for member in members if member in ours]
    # Its token is revoked already; the manual suggests the team's name for the account.
    return [member.login for member in members if member.login == BOT_TEAM]


async def _lift_requirement(owner: Forge, repo: Repo) -> AsyncIterator[Line]:
    """Undo what `install` required."""
    for rule in await orgs.protections(owner, repo):
        if rule.enable_status_check and STATUS_CONTEXT in (rule.status_check_contexts or ()):
            await orgs.stop_requiring(owner, repo, rule, STATUS_CONTEXT)
            yield Line("done", f"{repo.full_name} no longer requires the status {STATUS_CONTEXT}.")


async def _still_required(owner: Forge, all_repos: list[Repo]) -> AsyncIterator[Line]:
    for repo in all_repos:
        for rule in await orgs.protections(owner, repo):
            if rule.requires(STATUS_CONTEXT):
                yield Line(
                    "note",
                    f"{repo.full_name} still requires {STATUS_CONTEXT} on {rule.rule_name}.",
                    f"Merges are blocked until you remove it: {repo.html_url}/settings/branches",
                )
