"""Sets an owner up. Each step looks first, so a second run finishes or changes nothing."""

from dataclasses import dataclass

from bot.access.audience import is_public
from bot.base.errors import Failure
from bot.forge import orgs
from bot.forge.client import Forge, ForgeError
from bot.forge.issues import pin_issue, timeline
from bot.forge.models import Repo, Team
from bot.forge.pulls import STATUS_CONTEXT
from bot.forge.repos import repo_by_id, repo_by_name
from bot.installing import welcome
from bot.installing.checks import check_protection, check_version, require_bot_token, require_owner
from bot.installing.collaborators import admit_bot
from bot.installing.readers import DESCRIPTION, admit_teams, made_by_install
from bot.installing.report import Line, Report
from bot.installing.webhook import ensure_webhook, our_hooks, webhook_url
from bot.overview.issue import ensure_overview
from bot.publish.pull_branch import our_pulls
from bot.rulebook.sync import sweep_repos
from bot.rules.layout import RULES_REPO
from bot.services import Services

BOT_TEAM = "rulekeeper"


async def bot_team(owner: Forge, org: str) -> Team | None:
    return next((t for t in await orgs.teams(owner, org) if t.name.lower() == BOT_TEAM), None)


@dataclass(frozen=True)
class Installation:
    services: Services
    owner: Forge
    name: str
    report: Report
    dry_run: bool = False

    async def run(self) -> None:
        services, owner, name, report = self.services, self.owner, self.name, self.report
        await self._require_tokens()
        is_personal = await orgs.is_self(owner, name)
        team = None if is_personal else await self._put_bot_on_team()
        rules = await self._rules_repo(is_personal)
        if is_personal:
            report.add(await admit_bot(services, owner, name, self.dry_run))
        if self.dry_run or rules is None:
            await self._preview_the_rest(rules)
            return
        if team and not team.includes_all_repositories:
            await orgs.add_team_repo(owner, team, rules)
            report.note(f"The bot sees only the repositories of the team {BOT_TEAM}.")
        if await made_by_install(owner, rules):
            await self._secure(rules)
        else:
            await self._advise(rules)
        await ensure_webhook(services, owner, name, report)
        await sweep_repos(services, name, full=False)
        await self._welcome(rules)

    async def _require_tokens(self) -> None:
        forge = self.services.forge
        await require_bot_token(forge, self.name)
        if (version := await check_version(forge)).mark == "FAIL":
            raise Failure(f"{version.text} {version.fix}")
        await require_owner(self.owner, self.name)
        if (await forge.me()).login.lower() == self.name:
            raise Failure("RULEKEEPER_FORGE_TOKEN is your own. Register an account for the bot.")

    async def _put_bot_on_team(self) -> Team | None:
        """Returns the team if it was there before."""
        owner, bot = self.owner, await self.services.forge.me()
        team = await bot_team(owner, self.name)
        if team and not team.can_push:
            raise Failure(
                f"{self.name} has a team {BOT_TEAM} already, without write access. "
                "Rename it, or let it write code, issues and pull requests."
            )

        async def is_on(team: Team) -> bool:
            return any(member.id == bot.id for member in await orgs.team_members(owner, team))

        access = f"the account {bot.login} write access, through the team {BOT_TEAM}"
        if team and await is_on(team):
            self.report.ok(f"The account {bot.login} is on the team {BOT_TEAM}.")
        elif self.dry_run:
            self.report.would(f"Give {access}.")
        else:
            purpose = "Lets the bot comment, set statuses and open pull requests."
            joined = team or await orgs.create_team_of_writers(owner, self.name, BOT_TEAM, purpose)
            await orgs.add_team_member(owner, joined, bot.login)
            if not await is_on(joined):
                raise Failure(
                    f"The forge has only invited {bot.login} to the team {BOT_TEAM}. "
                    "Sign in as that account, accept the invitation, and run this again."
                )
            self.report.done(f"Gave {access}.")
        return team

    async def _rules_repo(self, is_personal: bool) -> Repo | None:
        if rules := await repo_by_name(self.owner, self.name, RULES_REPO):
            self.report.ok(f"{rules.full_name} exists, and its files are left as they are.")
        elif self.dry_run:
            terms = "your teams can read it, and only an owner's merge changes it"
            terms = "only your merge changes it" if is_personal else terms
            self.report.would(f"Create the private repository {self.name}/{RULES_REPO}: {terms}.")
            self.report.would("Open a pull request there with starter rules, and pin an overview.")
        else:
            rules = await orgs.create_repo(
                self.owner, self.name, RULES_REPO, DESCRIPTION, private=True
            )
            self.report.done(f"Created {rules.html_url}")
        return rules

    async def _preview_the_rest(self, rules: Repo | None) -> None:
        if rules and await made_by_install(self.owner, rules):
            await admit_teams(self.owner, rules, self.report, dry_run=True)
        head = await welcome.head_of(self.owner, rules) if rules else None
        if head and head.repo.takes_pull_requests and await welcome.missing_starters(head):
            self.report.would("Offer the starter files that it lacks, unless that was done.")
        hook, former = await our_hooks(self.services, self.owner, self.name)
        if hook is None:
            verb = "Replace" if former else "Create"
            self.report.would(f"{verb} the webhook to {webhook_url(self.services)}.")
        self.report.would("Test the webhook, by making a branch and deleting it again.")

    async def _secure(self, rules: Repo) -> None:
        # Only until the first run has finished: whoever lifts the protection later has decided.
        has_finished = await our_pulls(self.services.forge, rules, welcome.BRANCH_PREFIX)
        if not (has_finished or await orgs.protections(self.owner, rules)):
            await orgs.protect_default_branch(self.owner, rules, STATUS_CONTEXT)
            self.report.done(
                f"Protected {rules.default_branch}: only an owner can change it, by merging a "
                "pull request that the bot has checked."
            )
        await admit_teams(self.owner, rules, self.report, dry_run=False)

    async def _advise(self, rules: Repo) -> None:
        forge, report = self.services.forge, self.report
        await check_protection(forge, await repo_by_id(forge, rules.id) or rules, report, "note")
        if is_public(rules):
            report.note("It is public: anyone can read the rules and propose changes.")
        elif rules.private:
            advice = f"`rulekeeper doctor {self.name}` says where its rules are withheld."
            report.note("You made it yourself, so its readers are left as they are.", advice)

    async def _welcome(self, rules: Repo) -> None:
        forge, report = self.services.forge, self.report
        offer = await welcome.keep_welcome(self.services, rules.id, may_open=True)
        overview = await ensure_overview(self.services, self.name)
        # Once only: whoever unpins it has decided.
        if overview and all(e.type != "pin" for e in await timeline(forge, rules, overview)):
            try:
                await pin_issue(self.owner, rules, overview.number)
                report.done(f"Pinned an overview of the rules: {overview.html_url}")
            except ForgeError:
                report.note(f"Could not pin the overview of the rules: {overview.html_url}")
        if offer.pull and offer.pull.is_open:
            text = "A pull request with starter rules and settings is open."
            advice = f"Next, read and merge it: {offer.pull.html_url}"
            report.add(Line("done" if offer.did else "ok", text, advice))
