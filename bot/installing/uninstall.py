"""Takes the bot off an organisation, and leaves the rules."""

from collections.abc import AsyncIterator

from bot.forge import orgs
from bot.forge.client import Forge, ForgeError
from bot.forge.models import Repo, Team, User
from bot.forge.pulls import STATUS_CONTEXT
from bot.forge.repos import org_repos, repo_by_name
from bot.installing.checks import Line, require_owner
from bot.installing.install import BOT_TEAM
from bot.installing.readers import made_by_install
from bot.installing.webhook import our_hooks
from bot.rulebook.store import forget_layer, repo_ids, take_ticket
from bot.rules.layout import RULES_REPO
from bot.services import Services
from bot.store import keys
from bot.store.ownership import served_orgs, set_owner


async def uninstall_from(services: Services, owner: Forge, org: str) -> AsyncIterator[Line]:
    await require_owner(owner, org)
    current, former = await our_hooks(services, owner, org)
    for hook in filter(None, (current, *former)):
        await orgs.delete_hook(owner, org, hook)
        yield Line("done", f"Removed the webhook to {hook.url}.")
    for team in await orgs.teams(owner, org):
        if team.name.lower() == BOT_TEAM:
            yield await _leave(services, owner, team)
    rules = await repo_by_name(owner, org, RULES_REPO)
    if rules and not rules.archived and await made_by_install(owner, rules):
        async for line in _lift_requirement(owner, rules):
            yield line

    # What nothing keeps current any more must not be served as if it were.
    ticket = await take_ticket(services.redis)
    for repo_id in await repo_ids(services.redis, org):
        await forget_layer(services.redis, ticket, repo_id, org)
    await services.redis.delete(keys.org(org))
    await set_owner(services.redis, services.forge.url, await served_orgs(services.redis) - {org})

    yield Line("ok", f"{RULES_REPO} and every rule file stay.")
    async for line in _still_required(owner, org):
        yield line
    if services.settings.serves(org):
        yield Line("note", f"Take {org} out of RULEKEEPER_ORGS, and restart the bot.")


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


async def _bots_among(services: Services, members: list[User]) -> list[str]:
    try:
        ours = await services.forge.accounts()
    except ForgeError as error:
        if error.status not in (401, 403):
            raise
        # Its token is revoked already; the manual suggests the team's name for the account.
        return [member.login for member in members if member.login == BOT_TEAM]
    return [member.login for member in members if member in ours]


async def _lift_requirement(owner: Forge, repo: Repo) -> AsyncIterator[Line]:
    """Undo what `install` required."""
    for rule in await orgs.protections(owner, repo):
        if rule.enable_status_check and STATUS_CONTEXT in (rule.status_check_contexts or ()):
            await orgs.stop_requiring(owner, repo, rule, STATUS_CONTEXT)
            yield Line("done", f"{repo.full_name} no longer requires {STATUS_CONTEXT}.")


async def _still_required(owner: Forge, org: str) -> AsyncIterator[Line]:
    for repo in await org_repos(owner, org):
        for rule in await orgs.protections(owner, repo):
            if rule.requires(STATUS_CONTEXT):
                yield Line(
                    "note",
                    f"{repo.full_name} still requires {STATUS_CONTEXT} on {rule.rule_name}.",
                    f"Merges are blocked until you remove it: {repo.html_url}/settings/branches",
                )
