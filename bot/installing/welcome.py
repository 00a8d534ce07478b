"""The onboarding pull request: starter files, and what merging them does."""

from collections.abc import Collection
from importlib.resources import files

from bot.agentfiles.policy import cannot_write
from bot.base.wording import count
from bot.forge.client import Forge
from bot.forge.models import Repo
from bot.forge.repos import find_branch
from bot.forge.tree import ForgeTree
from bot.publish.bot_pull import BotPull, Result
from bot.publish.pull_branch import our_pulls
from bot.queue.wiring import FollowUp, Job, wiring
from bot.rulebook.model import repo_config
from bot.rulebook.store import load_repos
from bot.rulebook.sync import sync_repo
from bot.rules.config import OrgConfig
from bot.rules.layout import SETTINGS_FILE
from bot.services import Services

WELCOME = "onboarding"
BRANCH_PREFIX = "rulekeeper/onboarding"
TITLE = "Set up rules for coding agents"
RULES_FILE = "RULES.md"
PUBLIC_SET = "rules/public.md"
PURPOSES = {
    PUBLIC_SET: (
        "Two general rules, on tests and on secrets. A pull request that adds a private key or a "
        "common kind of access token gets a failed status. "
        "**These rules are also copied into public repositories,** where anyone can read them."
    ),
    RULES_FILE: (
        "Your own rules; there are none yet. They are copied only to repositories whose readers "
        "can all read this one."
    ),
    SETTINGS_FILE: "The bot's settings, each explained.",
}

wiring.on_own_pull(WELCOME, BRANCH_PREFIX, TITLE)


async def head_of(forge: Forge, repo: Repo) -> ForgeTree | None:
    branch = None if repo.empty else await find_branch(forge, repo, repo.default_branch)
    return ForgeTree(forge, repo, branch.sha) if branch else None


async def missing_starters(head: ForgeTree) -> dict[str, bytes]:
    present, starters = await head.listing(head.sha), files("bot.installing") / "starter"
    missing = [path for path in PURPOSES if path not in present]
    if RULES_FILE in present or "rules" in present:  # The team has written rules of its own.
        missing.remove(PUBLIC_SET)
    return {path: (starters / path).read_bytes() for path in missing}


async def keep_welcome(services: Services, repo_id: int, may_open: bool) -> Result:
    """Offer the starter files that `.rules` lacks, once, and keep that pull request current."""
    async with services.lock(f"onboarding:{repo_id}"):
        cached = await sync_repo(services, repo_id)
        head = await head_of(services.forge, cached.repo) if cached else None
        if not (cached and head and cached.repo.takes_pull_requests):
            return Result()
        known = await our_pulls(services.forge, cached.repo, BRANCH_PREFIX)
        is_wanted = any(pull.is_open for pull in known) or (may_open and not known)
        starters = await missing_starters(head) if is_wanted else {}
        repos = await load_repos(services.redis, cached.repo.org)
        reached = sum(each.layer.scope == "repo" and not cannot_write(each) for each in repos)
        body = welcome_body(cached.repo.owner.login, starters, reached)
        reviewers = repo_config(cached, cached.repo).reviewers
        wanted = BotPull(head, BRANCH_PREFIX, starters, TITLE, body, reviewers=reviewers)
        return await wanted.reconcile(known)


@wiring.job(WELCOME, lane="slow")
async def tidy_welcome(services: Services, job: Job, follow_up: FollowUp) -> None:
    await keep_welcome(services, job.repo_id, may_open=False)


def welcome_body(org: str, paths: Collection[str], repositories: int) -> str:
    rows = "\n".join(f"| `{path}` | {PURPOSES[path]} |" for path in paths)
    return f"""\
**Write a rule once in this repository, and the coding agents of every repository in `{org}` \
follow it.** Rulekeeper, the bot that was just installed, offers these files to start from.

| File | What it holds |
|---|---|
{rows}

### What happens when you merge

{_consequence(SETTINGS_FILE in paths, repositories)}

The bot also checks pull requests that change what agents are told. At most once a week it \
proposes rules for what your reviewers keep asking for, and a person decides whether to merge them.

### Writing a rule

A rule is a `##` heading and the text below it:

```markdown
## Money

Keep money in whole cents, never in a float.
```

A repository can add rules of its own in `.forgejo/RULES.md`. A rule there replaces the \
shared rule with the same heading.

### Your choice

- **Accept:** merge this pull request. You can change the rules at any time.
- **Adapt:** edit the files on this branch first.
- **Decline:** close it. The bot keeps running, and will not offer these files again.
"""


def _consequence(brings_settings: bool, repositories: int) -> str:
    if not brings_settings:
        return (
            f"Your `{SETTINGS_FILE}` stays as it is. With `agents_md = true` there, the bot copies "
            "the rules into each repository's `AGENTS.md`, by pull request."
        )
    per_day = OrgConfig().agents_md_per_day
    pace = f", at most {per_day} a day" if repositories > per_day else ""
    who = count(repositories, "repository")
    return (
        f"**{who} will get a pull request**{pace}. Each one that you create later gets one too. "
        "It adds the rules to `AGENTS.md`, the file that coding agents read, and keeps what you "
        f"have written there. To leave repositories out, see `agents_md` in `{SETTINGS_FILE}`."
    )
