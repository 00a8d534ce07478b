"""Sets an organisation up. Each step looks first, so a second run finishes or changes nothing."""

from collections.abc import AsyncIterator
from dataclasses import dataclass, replace

from bot.access.audience import is_public
from bot.cache.sweep import sweep_repos
from bot.forge import orgs
from bot.forge.client import Forge, ForgeError
from bot.forge.issues import timeline
from bot.forge.models import Repo, User
from bot.forge.orgs import Org, Team
from bot.forge.pinning import pin_issue
from bot.forge.repos import repo_by_name
from bot.onboarding import welcome
from bot.onboarding.preflight import require_bot_token, require_owner
from bot.onboarding.protection import check_protection
from bot.onboarding.report import Line
from bot.onboarding.webhook import ensure_webhook, our_hooks, webhook_url
from bot.publish.pull_requests import open_pull, our_pulls
from bot.rollout.overview import ensure_overview
from bot.rules.layout import RULES_REPO
from bot.services import Services
from bot.wording import count

BOT_TEAM = "rulekeeper"
READERS_TEAM = "rules-readers"


@dataclass(frozen=True)
class Installation:
    services: Services
    owner: Forge
    org: Org
    bot: User
    teams: dict[str, Team]
    rules: Repo | None

    @classmethod
    async def inspect(cls, services: Services, owner: Forge, name: str) -> "Installation":
        await require_bot_token(services.forge, name)
        org = await require_owner(owner, name)
        teams = {team.name.lower(): team for team in await orgs.teams(owner, name)}
        rules = await repo_by_name(owner, name, RULES_REPO)
        return cls(services, owner, org, await services.forge.me(), teams, rules)

    @property
    def name(self) -> str:
        return self.org.username.lower()

    async def preview(self) -> AsyncIterator[Line]:
        if not await self._bot_is_on_team():
            yield Line("would", f"Give {self.bot.login} write access through the team {BOT_TEAM}.")
        if self.rules is None:
            yield Line("would", f"Create {self.name}/{RULES_REPO}: members read it, owners merge.")
            yield Line("would", "Open the onboarding pull request there, and pin an overview.")
        else:
            yield Line("ok", f"{self.rules.full_name} exists and is left as it is.")
            if READERS_TEAM in self.teams and (
                new := await self._new_readers(self.teams[READERS_TEAM])
            ):
                yield Line("would", f"Add {count(len(new), 'member')} to the team {READERS_TEAM}.")
            if await self._is_unwelcomed(self.owner, self.rules):
                yield Line("would", "Open a pull request there with the starter files it lacks.")
        hook, former = await our_hooks(self.services, self.owner, self.name)
        if hook is None:
            verb = "Replace" if former else "Create"
            yield Line("would", f"{verb} the webhook to {webhook_url(self.services)}.")
        yield Line("would", "Prove that a delivery arrives, with a branch that is deleted again.")

    async def carry_out(self) -> AsyncIterator[Line]:
        yield await self._ensure_bot_team()
        rules, readers = self.rules, self.teams.get(READERS_TEAM)
        if rules is None:
            # The team comes first: it marks the repository as ours, should this run be cut short.
            readers = readers or await orgs.create_team(
                self.owner, self.name, READERS_TEAM, f"Can read {RULES_REPO}.", "read", False
            )
            rules = await self._create_rules()
            yield Line("done", f"Created {rules.html_url}")
        async for line in self._secure(rules, readers) if readers else self._advise(rules):
            yield line
        async for line in ensure_webhook(self.services, self.owner, self.name):
            yield line
        await sweep_repos(self.services, self.name, full=False)
        async for line in self._welcome(rules):
            yield line

    async def _bot_is_on_team(self) -> bool:
        team = self.teams.get(BOT_TEAM)
        members = await orgs.team_members(self.owner, team) if team else []
        return any(member.id == self.bot.id for member in members)

    async def _ensure_bot_team(self) -> Line:
        if await self._bot_is_on_team():
            return Line("ok", f"{self.bot.login} is on the team {BOT_TEAM}.")
        purpose = "Lets the bot comment, set statuses and open pull requests."
        team = self.teams.get(BOT_TEAM) or await orgs.create_team(
            self.owner, self.name, BOT_TEAM, purpose, "write", True
        )
        await orgs.add_team_member(self.owner, team, self.bot.login)
        return Line("done", f"Gave {self.bot.login} write access through the team {BOT_TEAM}.")

    async def _create_rules(self) -> Repo:
        # In a private organisation, a repository that is not private is open to members alone.
        private = self.org.visibility != "private"
        purpose = "Rules and decisions for this organisation's coding agents"
        return await orgs.create_repo(self.owner, self.name, RULES_REPO, purpose, private)

    async def _secure(self, rules: Repo, readers: Team) -> AsyncIterator[Line]:
        if rules.id not in {repo.id for repo in await orgs.team_repos(self.owner, readers)}:
            if not await orgs.protections(self.owner, rules):
                await orgs.protect_default_branch(self.owner, rules)
                yield Line(
                    "done", f"Protected {rules.default_branch}: only an owner's merge changes it."
                )
            await orgs.add_team_repo(self.owner, readers, rules)
        if new := await self._new_readers(readers):
            for member in new:
                await orgs.add_team_member(self.owner, readers, member.login)
            yield Line("done", f"Let {count(len(new), 'member')} read it, through {READERS_TEAM}.")
        else:
            yield Line("ok", f"Every member can read {rules.full_name}.")

    async def _new_readers(self, readers: Team) -> list[User]:
        known = {user.id for user in await orgs.team_members(self.owner, readers)} | {self.bot.id}
        return [user for user in await orgs.members(self.owner, self.name) if user.id not in known]

    async def _advise(self, rules: Repo) -> AsyncIterator[Line]:
        yield Line("ok", f"{rules.full_name} exists and is left as it is.")
        protection = await check_protection(self.services.forge, rules)
        yield replace(protection, mark="note") if protection.mark == "FAIL" else protection
        if is_public(rules):
            yield Line("note", "It is public: anyone can read the rules and propose changes.")
        elif rules.private:
            advice = "Give a team that holds every member read access to it."
            yield Line("note", "Members who cannot read it get none of its rules.", advice)

    async def _is_unwelcomed(self, forge: Forge, rules: Repo) -> bool:
        if not rules.takes_pull_requests or not await welcome.missing_starters(forge, rules):
            return False
        bot_can_look = await self._bot_is_on_team() or forge is self.services.forge
        return not (
            bot_can_look and await our_pulls(self.services.forge, rules, welcome.BRANCH_PREFIX)
        )

    async def _welcome(self, rules: Repo) -> AsyncIterator[Line]:
        forge = self.services.forge
        pull = None
        if await self._is_unwelcomed(forge, rules):
            edits = await welcome.missing_starters(forge, rules)
            body = welcome.welcome_body(self.org.username, self.services.settings.bot_url, edits)
            pull = await open_pull(forge, rules, welcome.BRANCH_PREFIX, edits, welcome.TITLE, body)
        overview = await ensure_overview(self.services, self.name)
        # Once only: whoever unpins it has decided.
        if overview and all(e.type != "pin" for e in await timeline(forge, rules, overview.number)):
            try:
                await pin_issue(self.owner, rules, overview.number)
                yield Line("done", f"Pinned the overview, {overview.html_url}")
            except ForgeError:
                yield Line(
                    "note", f"Could not pin {overview.html_url}; three may be pinned already."
                )
        if pull:
            yield Line(
                "done", f"Opened the onboarding pull request. Merge it to begin: {pull.html_url}"
            )
