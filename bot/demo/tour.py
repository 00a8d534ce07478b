"""Install, import, push a rule, read the rules, get a warning and a proposal, see the report."""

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
from bot.forge import issues, orgs
from bot.forge.client import Forge, open_session, route
from bot.forge.models import Repo
from bot.forge.pulls import create_pull
from bot.forge.repos import FileEdit, commit_files
from bot.forge.tree import ForgeTree
from bot.importing import jobs as importing
from bot.importing.proposing import Import
from bot.installing import welcome
from bot.installing.install import Installation
from bot.proposals.jobs import propose_job
from bot.publish.pull_branch import our_pulls
from bot.report.messages import terminal_text
from bot.report.report import load_report
from bot.rollout import situation as rollout
from bot.rulebook.in_force import in_force
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.served import ServedCounter
from bot.rulebook.store import load_repos
from bot.rulebook.sync import rulebook_of, sync_repo
from bot.rules.layout import RULES_REPO
from bot.rules.model import TeamRules
from bot.server import running
from bot.services import Services
from bot.weekly.organisation import propose


@dataclass(frozen=True)
class Tour:
    services: Services
    cast: Cast

    @property
    def rules_url(self) -> str:
        return f"{self.services.settings.bot_url}/api/v1/orgs/{sample.ORG}/repos/web/team-rules"

    async def lines(self) -> AsyncIterator[str]:
        owner = self.cast.owner
        team = await orgs.create_team_of_writers(owner, sample.ORG, "developers", "")
        await orgs.add_team_member(owner, team, "developer")
        web = await orgs.create_repo(owner, sample.ORG, "web", "The shop", private=False)
        edits = [FileEdit(path, text.encode()) for path, text in sample.AGENT_FILES.items()]
        edits.append(FileEdit("src/shop.py", sample.CODE.encode()))
        await commit_files(self.cast.developer, web, "main", "Instruct our agents", edits)

        yield f"1. The owner runs `rulekeeper install {sample.ORG}`."
        installation = await Installation.inspect(self.services, owner, sample.ORG)
        async for line in installation.carry_out():
            if line.mark == "FAIL":
                raise Failure(str(line))
            yield f"   {line}"
        rules = await owner.get(Repo, route("repos", sample.ORG, RULES_REPO))
        (onboarding,) = await our_pulls(self.cast.bot, rules, welcome.BRANCH_PREFIX)
        await cast.merge(owner, rules, onboarding)

        yield f"\n2. The owner merges it, and runs `rulekeeper import {sample.ORG}`."
        async for text in self._import(web, rules):
            yield textwrap.indent(text, "   ")

        yield f"\n3. A developer pushes {sample.WEB_RULES_PATH} to web."
        edit = FileEdit(sample.WEB_RULES_PATH, sample.WEB_RULES.encode())
        sha = await commit_files(self.cast.developer, web, "main", "Add our rules", [edit])
        yield f"   The developer's agent reads {self.rules_url}"
        for text in _listing(await until(self._both_layers, "the merged rules")):
            yield text
        yield f"   An outsider, who cannot read {RULES_REPO}, gets:"
        for text in _listing(await self._read(self.cast.outsider)):
            yield text

        yield f"\n4. The owner makes {RULES_REPO} public. An outsider proposes to tidy web's rules."
        await cast.make_public(owner, rules)
        yield await self._warning(web, sha)

        yield "\n5. A reviewer asks for the same thing in four pull requests. The weekly run comes."
        async for text in self._proposal(web):
            yield text

        yield f"\n6. The owner merges it. The operator runs `rulekeeper report {sample.ORG}`.\n"
        yield textwrap.indent(await self._report(web), "   ")

    async def _import(self, web: Repo, rules: Repo) -> AsyncIterator[str]:
        services, bot = self.services, self.cast.bot
        book = Rulebook(await sync_repo(services, rules.id))
        async for text in Import(services, book, dry_run=False).lines(
            await load_repos(services.redis, sample.ORG)
        ):
            yield text
        for repo in (web, rules):
            (pull,) = await our_pulls(bot, repo, importing.BRANCH_PREFIX)
            await cast.merge(self.cast.owner, repo, pull)
            await sync_repo(services, repo.id)
        (pull,) = await until(lambda: our_pulls(bot, web, rollout.BRANCH_PREFIX), "the rollout")
        await cast.merge(self.cast.owner, web, pull)
        yield f"The owner merges both. The bot's own files replace the originals: {pull.html_url}"

    async def _read(self, who: Forge) -> TeamRules:
        headers = {"Authorization": f"Bearer {who.token}"}
        async with who.session.get(self.rules_url, headers=headers, raise_for_status=True) as reply:
            return TeamRules.model_validate_json(await reply.read())

    async def _both_layers(self) -> TeamRules | None:
        merged = await self._read(self.cast.developer)
        return merged if any(rule.overrides_org for rule in merged.rules) else None

    async def _warning(self, web: Repo, sha: str) -> str:
        outsider = self.cast.outsider
        fork = await cast.fork(outsider, web)
        current = await ForgeTree(outsider, web, sha).entry(sample.WEB_RULES_PATH)
        blob = current.sha if current else None
        edit = FileEdit(sample.WEB_RULES_PATH, sample.OUTSIDER_CHANGE.encode(), blob)
        await commit_files(outsider, fork, "main", "Tidy the rules", [edit], "tidy")
        pull = await create_pull(outsider, web, "outsider:tidy", "Tidy the rules", "Wording only.")
        (comment,) = await until(lambda: issues.comments(outsider, web, pull.number), "the warning")
        return f"   The bot warns, and shows the hidden text in it: {comment.html_url}"

    async def _proposal(self, web: Repo) -> AsyncIterator[str]:
        developer = self.cast.developer
        for path, remark in sample.REVIEWS.items():
            title, branch = f"Add {path}", path.removesuffix(".py")
            edit = FileEdit(path, sample.CODE.encode())
            await commit_files(developer, web, "main", title, [edit], branch)
            pull = await create_pull(developer, web, branch, title, "")
            await cast.review(self.cast.owner, web, pull, path, 3, remark)
            yield f'   #{pull.number}: "{remark}"'
        async with self.services.lock(propose_job(web.org, web.id).name):
            cached = await sync_repo(self.services, web.id)
            outcome = await propose(self.services, cached) if cached else None
        if outcome is None or outcome.pull is None:
            raise Failure("The weekly run proposed nothing.")
        for rule in outcome.selection.rules:
            yield f'   The bot proposes the rule "{rule.title}": {outcome.pull.html_url}'
        await cast.merge(self.cast.owner, web, outcome.pull)

    async def _report(self, web: Repo) -> str:
        services, redis = self.services, self.services.redis
        await sync_repo(services, web.id)
        await services.shared(ServedCounter).save()
        rulebook = await rulebook_of(services, web.org)
        found = in_force(rulebook, await load_repos(redis, web.org))
        report = await load_report(services, found)
        return terminal_text(web.org, report)


def _listing(merged: TeamRules) -> list[str]:
    rows = [
        f"     {rule.title:<38}{rule.source.repository}"
        + (" (overrides the organisation's)" if rule.overrides_org else "")
        for rule in merged.rules
    ]
    return [*rows, f"     digest {merged.digest}"]


@asynccontextmanager
async def staged(server: ForgeServer, folder: Path) -> AsyncIterator[Tour]:
    os.environ["no_proxy"] = "127.0.0.1"  # No proxy can reach a forge on this machine's loopback.
    async with open_session(server.url, timeout_seconds=60) as session:
        admin = Forge(server.url, session, asyncio.Semaphore(4), server.admin_token)
        people = await Cast.register(server, admin)
        await cast.create_org(people.owner, sample.ORG)
        settings = Settings.model_construct(
            forge_url=server.url,
            forge_token=SecretStr(people.bot.token or ""),
            webhook_secret=SecretStr(secrets.token_hex(32)),
            orgs=(sample.ORG,),
            port=free_port(),
            data_dir=folder,
            sweep_seconds=30,
            access_ttl_seconds=1,
        )
        async with running(settings) as bot:
            yield Tour(bot.services, people)
