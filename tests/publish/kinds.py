"""Every kind of pull request that the bot opens. A new kind joins the contract in `KINDS`."""

from bot.cli.running import read_org
from bot.evidence.store import LearningStore
from bot.importing.proposing import Import
from bot.installing.welcome import keep_welcome
from bot.queue.runner import InlineJobs
from bot.queue.syncing import WEEKLY, sweep_org
from bot.queue.wiring import Job
from bot.rulebook.sync import sync_repo
from tests.learning.history import POOL_LESSONS, UTC_REMARKS, observation, remark

SETTINGS = "rulekeeper.toml"
COMMON = 'reviewers = ["@reviewer", "writers"]\nshare_private = true\n'


class Kind:
    prefix: str  # Of its branches.
    on = ""  # The settings that ask for it,
    off = None  # and those that switch it off, if any do.
    private_word = None  # A word of it that the public may not read, if it can hold any.

    async def arrange(self, bot, seed):
        """Make a private repository that is due such a pull request, and return it."""
        raise NotImplementedError

    async def run(self, bot, repo):
        """Do all that the bot would do by now. Returns whether that went without a failure."""
        jobs = InlineJobs(bot.services)
        await sweep_org(bot.services, bot.org.name, True, jobs.add)
        await jobs.run()
        await jobs.add([Job(WEEKLY, bot.org.name)])
        await jobs.run()
        return not jobs.failures

    async def seed_rules(self, seed, files=()):
        self.rules = await seed(".rules", {SETTINGS: COMMON + self.on, **dict(files)})
        return self.rules


class Rollout(Kind):
    prefix = "rulekeeper/agents-md"
    on, off = "agents_md = true", ""
    private_word = "Wombat"

    async def arrange(self, bot, seed):
        await self.seed_rules(seed, {"RULES.md": "## Wombat\nFeed it.\n"})
        return await seed("web", {"README.md": "Web\n"})


class Proposal(Kind):
    prefix = "rulekeeper/proposals"
    off = "proposals = false"
    private_word = "pooled"

    async def arrange(self, bot, seed):
        await self.seed_rules(seed)
        return await seed("web", {"src/db.py": "pass\n"})

    async def run(self, bot, repo):
        # Observations live in Redis alone, so after a wipe the agents say it again.
        said = [observation(n, text, f"user:{n % 2}") for n, text in enumerate(POOL_LESSONS)]
        await LearningStore(bot.redis, repo.id).change(put=said)
        return await super().run(bot, repo)


class OrganisationProposal(Kind):
    prefix = "rulekeeper/proposals"
    on, off = "share_reviews = true", "share_reviews = true\nproposals = false"
    private_word = "UTC"

    async def arrange(self, bot, seed):
        self.sources = [await seed(name, {"README.md": name}) for name in ("web", "api")]
        return await self.seed_rules(seed)

    async def run(self, bot, repo):
        for source, texts in zip(self.sources, (UTC_REMARKS[:2], UTC_REMARKS[2:]), strict=True):
            said = [remark(number, text) for number, text in enumerate(texts, 1)]
            await LearningStore(bot.redis, source.id).change(put=said)
        return await super().run(bot, repo)


class Onboarding(Kind):
    prefix = "rulekeeper/onboarding"

    async def arrange(self, bot, seed):
        return await self.seed_rules(seed)

    async def run(self, bot, repo):
        await keep_welcome(bot.services, repo.id, may_open=True)  # As `install` does.
        return True


class SharedImport(Kind):
    prefix = "rulekeeper/import"
    private_word = "Wombat"

    async def arrange(self, bot, seed):
        for name in ("api", "web"):
            await seed(name, {".windsurfrules": "## Wombat\nFeed it.\n"})
        return await self.seed_rules(seed)

    async def run(self, bot, repo):
        # As its delivery would: the listing shows a push only a moment later.
        await sync_repo(bot.services, repo.id)
        book, repos, _ = await read_org(bot.services, bot.org.name)
        said = []
        work = Import(bot.services, book, said.append)
        await work.run(repos)
        assert said and not work.has_failed, said
        return True


KINDS = [Rollout, Proposal, OrganisationProposal, Onboarding, SharedImport]
