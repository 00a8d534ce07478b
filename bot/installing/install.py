"""Sets an owner up. Each step looks first, so a second run finishes or changes nothing."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from bot.access.audience import is_public
from bot.base.errors import Failure
from bot.forge import orgs
from bot.forge.client import Forge, ForgeError
from bot.forge.issues import pin_issue, timeline
from bot.forge.models import Repo, Team, User
from bot.forge.pulls import STATUS_CONTEXT
from bot.forge.repos import repo_by_id, repo_by_name
from bot.installing import welcome
from bot.installing.checks import (
    Line,
    check_protection,
    check_version,
    require_bot_token,
    require_owner,
)
from bot.installing.collaborators import admit_bot
from bot.installing.readers import DESCRIPTION, admit_teams, made_by_install
from bot.installing.webhook import ensure_webhook, our_hooks, webhook_url
from bot.overview.issue import ensure_overview
from bot.publish.pull_branch import our_pulls
from bot.rulebook.sync import sweep_repos
from bot.rules.layout import RULES_REPO
from bot.services import Services

BOT_TEAM = "rulekeeper"


@dataclass(frozen=True)
class Installation:
    services: Services
    owner: Forge
    name: str
    bot: User
    teams: dict[str, Team]
    rules: Repo | None
    is_personal: bool

    @classmethod
    async def inspect(cls, services: Services, owner: Forge, name: str) -> "Installation":
        await require_bot_token(services.forge, name)
        if (version := await check_version(services.forge)).mark == "FAIL":
            raise Failure(f"{version.text} {version.fix}")
        await require_owner(owner, name)
        teams = {team.name.lower(): team for team in await orgs.teams(owner, name)}
        if BOT_TEAM in teams and not teams[BOT_TEAM].can_push:
            raise Failure(
                f"{name} has a team {BOT_TEAM} already, without write access. "
                "Rename it, or let it write code, issues and pull requests."
            )
        rules = await repo_by_name(owner, name, RULES_REPO)
        bot, is_personal = await services.forge.me(), await orgs.is_self(owner, name)
        if bot.login.lower() == name.lower():
            raise Failure("RULEKEEPER_FORGE_TOKEN is your own. Register an account for the bot.")
        return cls(services, owner, name.lower(), bot, teams, rules, is_personal)

    async def preview(self) -> AsyncIterator[Line]:
        if self.is_personal:
            yield await admit_bot(self.services, self.owner, self.name, dry_run=True)
        elif not await self._bot_is_on_team():
            yield Line("would", f"Give {self._access}.")
        if self.rules is None:
            terms = "your teams can read it, and only an owner's merge changes it"
            terms = "only your merge changes it" if self.is_personal else terms
            yield Line("would", f"Create the private repository {self.name}/{RULES_REPO}: {terms}.")
            yield Line(
                "would", "Open a pull request there with starter rules, and pin an overview."
            )
        else:
            yield self._exists(self.rules)
            if await made_by_install(self.owner, self.rules):
                async for line in admit_teams(self.owner, self.rules, dry_run=True):
                    yield line
            head = await welcome.head_of(self.owner, self.rules)
            if head and await welcome.missing_starters(head):
                yield Line("would", "Offer the starter files that it lacks, unless that was done.")
        hook, former = await our_hooks(self.services, self.owner, self.name)
        if hook is None:
            verb = "Replace" if former else "Create"
            yield Line("would", f"{verb} the webhook to {webhook_url(self.services)}.")
        yield Line("would", "Test the webhook, by making a branch and deleting it again.")

    async def carry_out(self) -> AsyncIterator[Line]:
        if not self.is_personal:
            yield await self._ensure_bot_team()
        rules = self.rules or await orgs.create_repo(
            self.owner, self.name, RULES_REPO, DESCRIPTION, private=True
        )
        yield self._exists(rules) if self.rules else Line("done", f"Created {rules.html_url}")
        if self.is_personal:
            yield await admit_bot(self.services, self.owner, self.name, dry_run=False)
        elif (team := self.teams.get(BOT_TEAM)) and not team.includes_all_repositories:
            await orgs.add_team_repo(self.owner, team, rules)
            yield Line("note", f"The bot sees only the repositories of the team {BOT_TEAM}.")
        is_ours = await made_by_install(self.owner, rules)
        async for line in self._secure(rules) if is_ours else self._advise(rules):
            yield line
        async for line in ensure_webhook(self.services, self.owner, self.name):
            yield line
        await sweep_repos(self.services, self.name, full=False)
        async for line in self._welcome(rules):
            yield line

    @property
    def _access(self) -> str:
        return f"the account {self.bot.login} write access, through the team {BOT_TEAM}"

    def _exists(self, rules: Repo) -> Line:
        return Line("ok", f"{rules.full_name} exists, and its files are left as they are.")

    async def _bot_is_on_team(self) -> bool:
        team = self.teams.get(BOT_TEAM)
        members = await orgs.team_members(self.owner, team) if team else []
        return any(member.id == self.bot.id for member in members)

    async def _ensure_bot_team(self) -> Line:
        if await self._bot_is_on_team():
            return Line("ok", f"The account {self.bot.login} is on the team {BOT_TEAM}.")
        purpose = "Lets the bot comment, set statuses and open pull requests."
        team = self.teams.get(BOT_TEAM) or await orgs.create_team_of_writers(
            self.owner, self.name, BOT_TEAM, purpose
        )
        await orgs.add_team_member(self.owner, team, self.bot.login)
        if all(member.id != self.bot.id for member in await orgs.team_members(self.owner, team)):
            raise Failure(
                f"The forge has only invited {self.bot.login} to the team {BOT_TEAM}. "
                "Sign in as that account, accept the invitation, and run this again."
            )
        return Line("done", f"Gave {self._access}.")

    async def _secure(self, rules: Repo) -> AsyncIterator[Line]:
        # Only until the first run has finished: whoever lifts the protection later has decided.
        has_finished = await our_pulls(self.services.forge, rules, welcome.BRANCH_PREFIX)
        if not (has_finished or await orgs.protections(self.owner, rules)):
            await orgs.protect_default_branch(self.owner, rules, STATUS_CONTEXT)
            yield Line(
                "done",
                f"Protected {rules.default_branch}: only an owner can change it, by merging a "
                "pull request that the bot has checked.",
            )
        async for line in admit_teams(self.owner, rules, dry_run=False):
            yield line

    async def _advise(self, rules: Repo) -> AsyncIterator[Line]:
        forge = self.services.forge
        async for line in check_protection(forge, await repo_by_id(forge, rules.id) or rules):
            yield replace(line, mark="note") if line.mark == "FAIL" else line
        if is_public(rules):
            yield Line("note", "It is public: anyone can read the rules and propose changes.")
        elif rules.private:
            advice = f"`rulekeeper doctor {self.name}` says where its rules are withheld."
            yield Line("note", "You made it yourself, so its readers are left as they are.", advice)

    async def _welcome(self, rules: Repo) -> AsyncIterator[Line]:
        forge = self.services.forge
        offer = await welcome.keep_welcome(self.services, rules.id, may_open=True)
        overview = await ensure_overview(self.services, self.name)
        # Once only: whoever unpins it has decided.
        if overview and all(e.type != "pin" for e in await timeline(forge, rules, overview)):
            try:
                await pin_issue(self.owner, rules, overview.number)
                yield Line("done", f"Pinned an overview of the rules: {overview.html_url}")
            except ForgeError:
                yield Line("note", f"Could not pin the overview of the rules: {overview.html_url}")
        if offer.pull and offer.pull.is_open:
            yield Line(
                "done" if offer.did else "ok",
                "A pull request with starter rules and settings is open.",
                f"Next, read and merge it: {offer.pull.html_url}",
            )
