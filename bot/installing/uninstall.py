"""Takes the bot off an organisation, closes what it had open, and leaves the rules."""

from collections.abc import Sequence
from dataclasses import dataclass

from bot.agentfiles.plan import plan_removal
from bot.agentfiles.workspace import NO_RULES
from bot.base.wording import count
from bot.forge import issues, orgs, pulls, repos
from bot.forge.client import Forge, ForgeError, ignoring, is_outage
from bot.forge.models import Repo, Team, User
from bot.forge.pulls import STATUS_CONTEXT
from bot.installing.checks import require_owner
from bot.installing.install import BOT_TEAM, bot_team
from bot.installing.readers import made_by_install
from bot.installing.report import Report
from bot.installing.webhook import our_hooks
from bot.installing.welcome import head_of
from bot.overview.messages import MARKER as OVERVIEW
from bot.publish.bot_pull import CLOSED_TOPIC
from bot.publish.comments import ensure_comment
from bot.publish.pull_branch import are_ours
from bot.publish.text import listed
from bot.rollout import removal
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import forget_layer, load_org, load_repos, repo_ids, take_ticket
from bot.rules.layout import RULES_REPO
from bot.rules.model import TeamRules
from bot.services import Services
from bot.store import keys
from bot.store.ownership import served_orgs, set_owner

_CLOSED = "Closed, because an owner has uninstalled Rulekeeper, the bot that kept this current."


@dataclass(frozen=True)
class Uninstallation:
    services: Services
    owner: Forge
    org: str
    report: Report
    remove_files: bool = False

    async def run(self) -> None:
        owner, org, report = self.owner, self.org, self.report
        await require_owner(owner, org)
        current, former = await our_hooks(self.services, owner, org)
        for hook in filter(None, (current, *former)):
            await orgs.delete_hook(owner, org, hook)
            report.done(f"Removed the webhook to {hook.url}.")
        rules, all_repos = await self._forget(), await repos.org_repos(owner, org)
        await self._clear_up(all_repos, rules)
        if team := await bot_team(owner, org):
            await self._leave(team)
        if await orgs.is_self(owner, org):
            for repo in all_repos:
                for login in await self._bots_among(await orgs.collaborators(owner, repo)):
                    await orgs.remove_collaborator(owner, repo, login)
            report.done("The bot is no longer a collaborator on any of your repositories.")
        await self._forget()  # A sweep may have come in between.
        report.ok(f"{RULES_REPO} and every rule file stay.")
        for repo in all_repos:
            await self._see_to_required_status(repo)
        if self.services.settings.serves(org):
            report.note(
                f"Take {org} out of RULEKEEPER_ORGS in the bot's settings and restart it, or stop "
                "it and revoke its token."
            )

    async def _forget(self) -> dict[int, TeamRules]:
        """Stop serving what nothing keeps current any more. Gives each repository's last rules."""
        redis, org = self.services.redis, self.org
        rulebook = Rulebook((await load_org(redis, org)).rules)
        rules = {each.repo.id: rulebook.rules_for(each) for each in await load_repos(redis, org)}
        ticket = await take_ticket(redis)
        for repo_id in await repo_ids(redis, org):
            await forget_layer(redis, ticket, repo_id, org)
        await redis.delete(keys.org(org))
        await set_owner(redis, self.services.forge.url, await served_orgs(redis) - {org})
        return rules

    async def _clear_up(self, all_repos: Sequence[Repo], rules: dict[int, TeamRules]) -> None:
        """Only the bot closes its pull requests, since a person's close counts as a refusal."""
        bot, within_reach, with_files = self.services.forge, set(), []
        with ignoring(401, 403, 404):
            seen = await repos.org_repos(bot, self.org)
            within_reach = {repo.id for repo in seen if repo.permissions.push}
        if not within_reach:
            self.report.note("The bot has no access any more, so it cannot close pull requests.")
        for repo in all_repos:
            forge = bot if repo.id in within_reach else self.owner
            try:
                if forge is bot and repo.takes_pull_requests and not repo.empty:
                    await self._close_pulls(repo)
                if repo.name == RULES_REPO and repo.has_issues and not repo.archived:
                    await self._close_overview(forge, repo)
                if await self._leaves_files(forge, repo, rules.get(repo.id, NO_RULES)):
                    with_files.append(repo.name)
            except ForgeError as error:
                if is_outage(error):
                    raise
                self.report.fail(f"{repo.full_name} was not cleared up: {error}")
        if with_files:
            number = count(len(with_files), "repository")
            command = f"rulekeeper uninstall {self.org} --remove-files"
            fix = f"`{command}` opens pull requests that remove them."
            if self.remove_files:
                fix = "These take no pull requests, so remove it by hand."
            self.report.note(
                "Agents still read what the bot wrote into AGENTS.md and their own files in "
                f"{number}: {listed(with_files, 20)}.",
                fix,
            )

    async def _close_pulls(self, repo: Repo) -> None:
        bot = self.services.forge
        for pull in await pulls.own_pulls(bot, repo, "open"):
            if pull.head.label.startswith(removal.BRANCH_PREFIX):
                continue
            commits = await pulls.pull_commits(bot, repo, pull.number)
            is_untouched = await are_ours(bot, repo, pull, commits)
            await ensure_comment(bot, repo, pull.number, CLOSED_TOPIC, _CLOSED)
            await issues.edit_issue(bot, repo, pull.number, state="closed")
            if is_untouched:
                await repos.delete_branch(bot, repo, pull.head.label)
            branch = "" if is_untouched else " Its branch stays; it may hold people's work."
            self.report.done(f"Closed {pull.html_url}.{branch}")

    async def _close_overview(self, forge: Forge, repo: Repo) -> None:
        for issue in [each async for each in issues.open_issues(forge, repo)]:
            if issue.body.startswith(OVERVIEW):
                reopening = "After a new install, reopen this issue to have it updated again."
                await issues.add_comment(forge, repo, issue.number, f"{_CLOSED} {reopening}")
                await issues.edit_issue(forge, repo, issue.number, state="closed")
                self.report.done(f"Closed the overview, {issue.html_url}.")

    async def _leaves_files(self, forge: Forge, repo: Repo, rules: TeamRules) -> bool:
        """Offer to remove what the bot wrote, if asked. Is any left without such an offer?"""
        tree = await head_of(forge, repo)
        if tree is None:
            return False
        plan = await plan_removal(tree, rules, repo.forge_url)
        for fault in plan.faults:
            self.report.note(f"{repo.full_name}: clear {fault.path} by hand: {fault.message}")
        if plan.changes and self.remove_files and repo.takes_pull_requests:
            pull = await removal.offer_removal(tree, plan)
            self.report.note(f"Opened {pull.html_url}. Merge it to remove the bot's files there.")
            return False
        return bool(plan.changes)

    async def _leave(self, team: Team) -> None:
        """Deleting the team would take people's access with it, so one that holds any stays."""
        members = await orgs.team_members(self.owner, team)
        ours = await self._bots_among(members)
        if len(ours) == len(members):
            await orgs.delete_team(self.owner, team)
            self.report.done(f"Removed the team {team.name}.")
        elif ours:
            for login in ours:
                await orgs.remove_team_member(self.owner, team, login)
            bots = " and ".join(ours)
            self.report.done(f"Took {bots} off the team {team.name}, which has other members.")
        else:
            logins = ", ".join(member.login for member in members)
            self.report.note(f"The team {team.name} stays, because it holds {logins}.")

    async def _bots_among(self, members: list[User]) -> list[str]:
        with ignoring(401, 403):
            ours = await self.services.forge.accounts()
            return [member.login for member in members if member in ours]
        # Its token is revoked already; the manual suggests the team's name for the account.
        return [member.login for member in members if member.login == BOT_TEAM]

    async def _see_to_required_status(self, repo: Repo) -> None:
        """Undo what `install` required, and name what people require."""
        owner, name = self.owner, repo.full_name
        if repo.name == RULES_REPO and not repo.archived and await made_by_install(owner, repo):
            for rule in await orgs.protections(owner, repo):
                required = rule.status_check_contexts or ()
                if rule.enable_status_check and STATUS_CONTEXT in required:
                    await orgs.stop_requiring(owner, repo, rule, STATUS_CONTEXT)
                    self.report.done(f"{name} no longer requires the status {STATUS_CONTEXT}.")
        for rule in await orgs.protections(owner, repo):
            if rule.requires(STATUS_CONTEXT):
                self.report.note(
                    f"{name} still requires {STATUS_CONTEXT} on {rule.rule_name}.",
                    f"Merges are blocked until you remove it: {repo.html_url}/settings/branches",
                )
