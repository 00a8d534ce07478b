"""Reads the repositories' instructions, and proposes in `.rules` those that they share."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bot.base.errors import Failure
from bot.forge.models import Repo
from bot.forge.tree import ForgeTree, Found
from bot.importing import jobs, messages
from bot.importing.plan import Holder, plan_import, shared_sections
from bot.importing.settings import with_agents_md
from bot.publish.bot_pull import BotPull
from bot.publish.pull_branch import our_pulls
from bot.queue.due import for_each
from bot.rulebook.instructions import instructions_of
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.sync import confirmed
from bot.rules.headings import keys_named
from bot.rules.layout import RULES_REPO, SETTINGS_FILE
from bot.services import Services

ONBOARDING_PREFIX = "rulekeeper/onboarding"


@dataclass
class Import:
    services: Services
    book: Rulebook
    say: Callable[[str], None]
    dry_run: bool = False
    only: str = ""  # With a repository's name, just what that one shares with others.
    has_failed: bool = False  # A repository could not be read.

    async def run(self, repos: Sequence[CachedRepo]) -> None:
        book, source = self.book, self.book.source
        if not (source and source.layer.commit and source.repo.takes_pull_requests):
            raise Failure(f"{RULES_REPO} is missing or takes no pull requests. Run `install`.")
        holders = await self._holders(repos)
        sharing = await self._sharing(holders, repos)
        tree = ForgeTree(self.services.forge, source.repo, source.layer.commit)
        titles = [title for r in sharing.values() for title in book.config_for(r).disabled_rules]
        headings = keys_named([*titles, *book.config.locked], source.layer.files)
        headings |= {key for _, key in source.layer.headings}
        allowed = [holder for holder in holders if holder.name in sharing]
        plan = plan_import(allowed, headings, await tree.files("rules"), self.only)
        self.say("\n".join(messages.plan_lines(plan)))

        files = {each.path: each.content for each in plan.sets}
        may_turn_on = self.only in sharing if self.only else bool(holders)
        if may_turn_on and (settings := await self._settings(tree)):
            files[SETTINGS_FILE] = settings
            self.say(f"{RULES_REPO}/{SETTINGS_FILE} gets agents_md = true.")
        named = {self.only}.union(*(each.repos for each in plan.sets))
        wanted = BotPull(
            tree,
            jobs.BRANCH_PREFIX,
            None if self.has_failed and not files else files,  # An unread one closes nothing.
            messages.TITLE,
            messages.pull_body(plan.sets, SETTINGS_FILE in files),
            reviewers=book.config_for(source.repo).reviewers,
            sources=frozenset(repo.id for name, repo in sharing.items() if name in named),
            shares=lambda _: book.config.share_private,
            variant=jobs.VARIANT,
            why_closed=messages.NOT_NEEDED,
        )
        if not self.dry_run:
            async with jobs.repo_lock(self.services, source.repo.id):
                self.say(messages.outcome(await wanted.reconcile()))

    async def _holders(self, repos: Sequence[CachedRepo]) -> list[Holder]:
        holders = []

        async def read(cached: CachedRepo) -> None:
            if sections := (await instructions_of(self.services, cached)).rules:
                rules = self.book.rules_for(cached).rules
                holders.append(Holder(cached.repo.name, sections, rules))

        failures = await for_each((c for c in repos if c.layer.scope == "repo"), read)
        for failure in failures.values():
            self.has_failed = True
            self.say(f"A repository could not be read, and is left out. {failure}")
        return holders

    async def _sharing(self, holders: list[Holder], repos: Sequence[CachedRepo]) -> dict[str, Repo]:
        """Give those that share a section and have the same readers as `.rules`, by name."""
        names = {self.only}.union(*shared_sections(holders, self.only))
        sharing = {cached.repo.name: cached.repo for cached in repos if cached.repo.name in names}
        book = await confirmed(self.services, self.book, *sharing.values(), naming=sharing.values())
        for name, repo in list(sharing.items()):
            if not (book.may_name(repo) and book.may_quote(repo)):
                del sharing[name]
                self.say(messages.OTHER_READERS.format(name))
        return sharing

    async def _settings(self, tree: ForgeTree) -> bytes | None:
        if file := await tree.read_file(SETTINGS_FILE):
            return with_agents_md(file.data, self.only) if isinstance(file, Found) else None
        # An open onboarding pull request brings the file, and the two would conflict.
        onboarding = await our_pulls(tree.forge, tree.repo, ONBOARDING_PREFIX)
        return None if any(p.is_open for p in onboarding) else with_agents_md(b"", self.only)
