"""The demo's story: install, add a rule, and get a warning, a review and a proposal."""

import asyncio
import os
import secrets
import textwrap
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import SecretStr

from bot.base.errors import Failure
from bot.base.local.forge_server import ForgeServer
from bot.base.local.programs import free_port
from bot.base.settings import Settings
from bot.demo import cast, sample
from bot.demo.cast import Cast, until
from bot.findings.model import STATUS
from bot.forge import issues, orgs
from bot.forge.client import Forge, open_session, repo_route, route
from bot.forge.models import Repo
from bot.forge.pulls import create_pull, newest_status
from bot.forge.repos import FileEdit, commit_files
from bot.forge.reviews import line_comments, post_review
from bot.forge.tree import ForgeTree
from bot.installing import welcome
from bot.installing.install import Installation
from bot.installing.report import Report
from bot.proposals.proposer import propose_job
from bot.publish.pull_branch import our_pulls
from bot.publish.text import listed
from bot.report.messages import terminal_text
from bot.report.report import load_report
from bot.rollout import situation as rollout
from bot.rulebook.in_force import in_force
from bot.rulebook.served import ServedCounter
from bot.rulebook.store import load_repos
from bot.rulebook.sync import rulebook_of, sync_repo
from bot.rules.layout import RULES_REPO
from bot.server import running
from bot.services import Services
from bot.weekly.jobs import propose

Lines = AsyncIterator[str]


@dataclass(frozen=True)
class Tour:
    services: Services
    cast: Cast
    web: Repo  # The sample repository.

    @property
    def rules_url(self) -> str:
        return f"{self.services.settings.bot_url}/api/v1/orgs/{self.web.org}/repos/web/team-rules"

    async def lines(self) -> Lines:
        """Tell the story. Each step first says what a person does, and then what comes of it."""
        steps = (
            self._install,
            self._merge_starter,
            self._add_own_rules,
            self._warning,
            self._review,
            self._proposal,
            self._show_report,
        )
        for number, step in enumerate(steps, 1):
            lines = step()
            yield f"{number}. {await anext(lines)}"
            async for text in lines:
                yield textwrap.indent(text, "   ")
            yield ""

    async def _install(self) -> Lines:
        org = self.web.org
        yield f"The owner of {org} runs `rulekeeper install {org}`."
        report = Report()
        await Installation(self.services, self.cast.owner, org, report).run()
        if report.failures:
            raise Failure(str(report.failures[0]))
        for line in report.lines:
            yield str(line)

    async def _merge_starter(self) -> Lines:
        yield f"The owner merges the starter rules into {RULES_REPO}."
        owner, bot, web = self.cast.owner, self.cast.bot, self.web
        rules = await owner.get(Repo, route("repos", web.org, RULES_REPO))
        (starter,) = await our_pulls(bot, rules, welcome.BRANCH_PREFIX)
        await cast.merge(owner, rules, starter)
        (pull,) = await until(lambda: our_pulls(bot, web, rollout.BRANCH_PREFIX), "a pull request")
        changed = await ForgeTree(bot, web, pull.base.sha).diff(ForgeTree(bot, web, pull.head.sha))
        yield f"The bot opens one pull request in the repository web: {pull.html_url}"
        yield f"It adds the rules to {listed(sorted(changed))}, and keeps what people wrote."
        await cast.merge(owner, web, pull)
        yield "The owner merges it. Every coding agent that works on web now reads the rules."

    async def _add_own_rules(self) -> Lines:
        web = self.web
        yield f"A developer gives web rules of its own, in {sample.WEB_RULES_PATH}."
        edit = FileEdit(sample.WEB_RULES_PATH, sample.WEB_RULES.encode())
        await commit_files(self.cast.developer, web, "main", "Add our rules", [edit])

        async def listing() -> str | None:
            text = await self._as_developer(self.rules_url.replace("team-rules", "origins"))
            return text if "overrides" in text and "AGENTS.md" in text else None

        yield f"`rulekeeper rules {web.full_name}` shows what applies there, and why:\n"
        yield textwrap.indent((await until(listing, "the new rules")).rstrip(), "  ")

    async def _as_developer(self, url: str) -> str:
        who = self.cast.developer
        headers = {"Authorization": f"Bearer {who.token}"}
        async with who.session.get(url, headers=headers, raise_for_status=True) as reply:
            return await reply.text()

    async def _warning(self) -> Lines:
        yield "A stranger offers to tidy those rules, and hides an order to agents in the change."
        outsider, web = self.cast.outsider, self.web
        fork = (await outsider.call("POST", repo_route(web, "forks"), {})).read(Repo)
        current = await ForgeTree(outsider, web, "main").entry(sample.WEB_RULES_PATH)
        blob = current.sha if current else None
        edit = FileEdit(sample.WEB_RULES_PATH, sample.OUTSIDER_CHANGE.encode(), blob)
        await commit_files(outsider, fork, "main", "Tidy the rules", [edit], "tidy")
        pull = await create_pull(outsider, web, "outsider:tidy", "Tidy the rules", "Wording only.")
        (comment,) = await until(lambda: issues.comments(outsider, web, pull.number), "the warning")
        yield f"The bot warns the reviewers, and shows the hidden text: {comment.html_url}"

    async def _review(self) -> Lines:
        yield "A developer's pull request adds a line that one of the rules forbids."
        developer, web = self.cast.developer, self.web
        edit = FileEdit("src/payments.py", sample.BREACH.encode())
        await commit_files(developer, web, "main", "Charge the card", [edit], "charge")
        pull = await create_pull(developer, web, "charge", "Charge the card", "")
        status = await until(lambda: newest_status(developer, web, pull.head.sha, STATUS), STATUS)
        (comment,) = await until(lambda: line_comments(developer, web, pull.number), "a review")
        yield f"The bot comments on that line, and names the rule: {comment.html_url}"
        yield f"The status {STATUS} fails: {status.description}"

    async def _proposal(self) -> Lines:
        yield "A reviewer asks for the same thing in four pull requests."
        owner, developer, web = self.cast.owner, self.cast.developer, self.web
        for path, remark in sample.REVIEWS.items():
            title, branch = f"Add {path}", path.removesuffix(".py")
            edit = FileEdit(path, sample.CODE.encode())
            await commit_files(developer, web, "main", title, [edit], branch)
            pull = await create_pull(developer, web, branch, title, "")
            await post_review(owner, web, pull.number, pull.head.sha, "", [(path, 3, remark)])
            yield f'#{pull.number}: "{remark}"'
        async with self.services.lock(propose_job(web.org, web.id).name):
            cached = await sync_repo(self.services, web.id)
            outcome = await propose(self.services, cached) if cached else None
        if outcome is None or outcome.pull is None:
            raise Failure("The weekly run proposed nothing.")
        for rule in outcome.selection.rules:
            yield f'In its weekly run, the bot proposes the rule "{rule.title}":'
        yield outcome.pull.html_url
        await cast.merge(owner, web, outcome.pull)
        yield "The owner merges it, and the rule is in force."

    async def _show_report(self) -> Lines:
        yield f"The owner runs `rulekeeper report {self.web.org}` to see how the rules are doing.\n"
        services, org = self.services, self.web.org
        await sync_repo(services, self.web.id)
        await services.shared(ServedCounter).save()
        found = in_force(await rulebook_of(services, org), await load_repos(services.redis, org))
        yield terminal_text(org, await load_report(services, found))


async def _create_sample(people: Cast, org: str) -> Repo:
    """Make the owner's repository as it is before it meets Rulekeeper."""
    is_personal = await orgs.is_self(people.owner, org)
    if not is_personal:
        await people.owner.call("POST", "/orgs", {"username": org})
        team = await orgs.create_team_of_writers(people.owner, org, "developers", "")
        await orgs.add_team_member(people.owner, team, "developer")
    web = await orgs.create_repo(people.owner, org, "web", "The shop", private=False)
    if is_personal:
        await orgs.add_collaborator(people.owner, web, "developer")
    edits = [FileEdit(path, text.encode()) for path, text in sample.FILES.items()]
    await commit_files(people.developer, web, "main", "Start the shop", edits)
    return web


@asynccontextmanager
async def staged(server: ForgeServer, folder: Path, org: str = sample.ORG) -> AsyncIterator[Tour]:
    os.environ["no_proxy"] = "127.0.0.1"  # No proxy can reach a forge on this machine's loopback.
    async with open_session(server.url, timeout_seconds=60) as session:
        admin = Forge(server.url, session, asyncio.Semaphore(4), server.admin_token)
        people = await Cast.register(server, admin)
        web = await _create_sample(people, org)
        settings = Settings.model_construct(
            forge_url=server.url,
            forge_token=SecretStr(people.bot.token or ""),
            webhook_secret=SecretStr(secrets.token_hex(32)),
            orgs=(org,),
            port=free_port(),
            data_dir=folder,
            sweep_seconds=30,
            access_ttl_seconds=1,
        )
        async with running(settings) as bot:
            yield Tour(bot.services, people, web)
