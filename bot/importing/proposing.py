"""Reads the repositories' instructions, and proposes in `.rules` those that they share."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field

from bot.base.errors import Failure
from bot.forge.tree import ForgeTree, Found
from bot.importing import jobs, messages
from bot.importing.plan import Holder, Plan, plan_import, shared_sections
from bot.importing.settings import with_agents_md
from bot.publish.bot_pull import BotPull, Result
from bot.publish.pull_branch import our_pulls, was_refused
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
    """One run. `lines` does the work and says what it does."""

    services: Services
    book: Rulebook
    dry_run: bool
    only: str = ""  # With a repository's name, just what that one shares with others.
    has_failed: bool = False  # A repository could not be read.
    _holders: dict[str, Holder] = field(default_factory=dict)

    async def lines(self, repos: Sequence[CachedRepo]) -> AsyncIterator[str]:
        source = self.book.source
        if not (source and source.layer.commit and source.repo.takes_pull_requests):
            raise Failure(f"{RULES_REPO} is missing or takes no pull requests. Run `install`.")
        by_name = {c.repo.name: c for c in repos if c.layer.scope == "repo"}
        failures = await for_each(by_name.values(), self._read)
        self.has_failed |= bool(failures)
        for name, cached in by_name.items():
            if cached.repo.id in failures:
                yield f"Left out: {name}, which could not be read. {failures[cached.repo.id]}"

        names = {name for each in shared_sections(self._narrowed()) for name in each}
        sharing = [cached.repo for name, cached in by_name.items() if name in names]
        book = await confirmed(self.services, self.book, *sharing, naming=sharing)
        for repo in sharing:
            if not (book.may_name(repo) and book.may_quote(repo)):
                names.remove(repo.name)
                yield f"Left out: {repo.name}, since it and {RULES_REPO} have different readers."
        titles = [*self.book.config.locked]
        titles += (title for r in sharing for title in self.book.config_for(r).disabled_rules)
        headings = {key for _, key in source.layer.headings}
        headings |= keys_named(titles, source.layer.files)
        tree = ForgeTree(self.services.forge, source.repo, source.layer.commit)
        plan = plan_import(self._narrowed(names), headings, await tree.files("rules"))
        for line in messages.plan_lines(plan):
            yield line
        ids = frozenset(by_name[name].repo.id for each in plan.sets for name in each.repos)
        async for line in self._propose(tree, plan, ids, by_name.get(self.only)):
            yield line

    async def _read(self, cached: CachedRepo) -> None:
        if sections := (await instructions_of(self.services, cached)).rules:
            name = cached.repo.name
            self._holders[name] = Holder(name, sections, self.book.rules_for(cached).rules)

    def _narrowed(self, names: set[str] | None = None) -> list[Holder]:
        """List these repositories, and with `only` just the sections which that one has."""
        holders = [each for name, each in self._holders.items() if names is None or name in names]
        if not self.only:
            return holders
        wanted = {
            s.wording for each in holders if each.name == self.only for s in each.instructions
        }
        return [
            Holder(each.name, [s for s in each.instructions if s.wording in wanted], each.rules)
            for each in holders
        ]

    async def _propose(
        self, tree: ForgeTree, plan: Plan, sources: frozenset[int], only: CachedRepo | None
    ) -> AsyncIterator[str]:
        files = {each.path: each.content for each in plan.sets}
        book = await confirmed(self.services, self.book, naming=[only.repo] if only else [])
        may_set = book.may_name(only.repo) if only else bool(self._holders)
        if may_set and (settings := await self._settings(tree)):
            files[SETTINGS_FILE] = settings
            sources |= {only.repo.id} if only else set()
            yield f"{RULES_REPO}/{SETTINGS_FILE} gets agents_md = true."
        wanted = BotPull(
            tree,
            jobs.BRANCH_PREFIX,
            None if self.has_failed and not files else files,
            messages.TITLE,
            messages.pull_body(plan.sets, SETTINGS_FILE in files),
            reviewers=self.book.config_for(tree.repo).reviewers,
            sources=sources,
            shares=lambda _: self.book.config.share_private,
            variant=jobs.VARIANT,
            why_closed=messages.NOT_NEEDED,
        )
        if not self.dry_run:
            await jobs.watch(self.services.redis, tree.repo.org)
            async with jobs.repo_lock(self.services, tree.repo.id):
                result = await wanted.reconcile()
            yield messages.outcome(result)
            return
        for newest in (await our_pulls(tree.forge, tree.repo, jobs.BRANCH_PREFIX))[:1]:
            if await was_refused(tree.forge, tree.repo, newest):
                yield messages.outcome(Result("refused", newest))

    async def _settings(self, tree: ForgeTree) -> bytes | None:
        if file := await tree.read_file(SETTINGS_FILE):
            return with_agents_md(file.data, self.only) if isinstance(file, Found) else None
        # An open onboarding pull request brings the file, and the two would conflict.
        onboarding = await our_pulls(tree.forge, tree.repo, ONBOARDING_PREFIX)
        return None if any(p.is_open for p in onboarding) else with_agents_md(b"", self.only)
