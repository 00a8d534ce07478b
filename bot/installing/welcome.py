"""The onboarding pull request: starter files, and what merging them does."""

from collections.abc import Iterable
from importlib.resources import files

from bot.forge.client import Forge
from bot.forge.deliveries import Delivery
from bot.forge.issues import Issue
from bot.forge.models import Repo
from bot.forge.repos import find_branch
from bot.forge.tree import ForgeTree
from bot.publish.bot_pull import BotPull, Result
from bot.publish.pull_branch import our_pulls
from bot.queue.wiring import FollowUp, Job, job_for, wiring
from bot.rulebook.model import repo_config
from bot.rulebook.sync import sync_repo
from bot.rules.layout import SETTINGS_FILE
from bot.services import Services

WELCOME = "onboarding"
BRANCH_PREFIX = "rulekeeper/onboarding"
IMPORT = "rulekeeper/import"
TITLE = "Set up rules for coding agents"
PURPOSES = {
    "RULES.md": "Three starter rules. Each `##` heading is one rule.",
    "DECISIONS.md": "What the team has settled, so that agents do not decide it again.",
    "rulekeeper.toml": (
        "The bot's settings, each explained. It sets `share_private = true`, which lets the bot "
        "quote one private repository in another."
    ),
}


async def head_of(forge: Forge, repo: Repo) -> ForgeTree | None:
    takes_one = repo.takes_pull_requests
    branch = await find_branch(forge, repo, repo.default_branch) if takes_one else None
    return ForgeTree(forge, repo, branch.sha) if branch else None


async def missing_starters(head: ForgeTree) -> dict[str, bytes]:
    present, starters = await head.listing(head.sha), files("bot.installing") / "starter"
    return {name: (starters / name).read_bytes() for name in PURPOSES if name not in present}


async def has_open_pull(head: ForgeTree, prefix: str) -> bool:
    return any(pull.is_open for pull in await our_pulls(head.forge, head.repo, prefix))


async def keep_welcome(services: Services, repo_id: int, may_open: bool) -> Result:
    """Offer the starter files that `.rules` lacks, once, and keep that pull request current."""
    async with services.lock(f"onboarding:{repo_id}"):
        cached = await sync_repo(services, repo_id)
        head = await head_of(services.forge, cached.repo) if cached else None
        if cached is None or head is None:
            return Result()
        known = await our_pulls(services.forge, cached.repo, BRANCH_PREFIX)
        is_wanted = any(pull.is_open for pull in known) or (may_open and not known)
        starters = await missing_starters(head) if is_wanted else {}
        if SETTINGS_FILE in starters and await has_open_pull(head, IMPORT):
            del starters[SETTINGS_FILE]  # That pull request brings it, and the two would conflict.
        body = welcome_body(cached.repo.owner.login, services.settings.bot_url, starters)
        reviewers = repo_config(cached, cached.repo).reviewers
        wanted = BotPull(head, BRANCH_PREFIX, starters, TITLE, body, reviewers=reviewers)
        return await wanted.reconcile(known)


@wiring.on_delivery("pull_request", action="closed")
def on_welcome_closed(delivery: Delivery) -> Iterable[Job]:
    if delivery.pull_request and delivery.pull_request.branch.startswith(BRANCH_PREFIX):
        yield job_for(WELCOME, delivery)


@wiring.on_pull_activity
def on_welcome_found_closed(org: str, pull: Issue) -> Iterable[Job]:
    if pull.state == "closed" and pull.title == TITLE:  # A guess: the list names no branch.
        yield Job(WELCOME, org, pull.repository.id)


@wiring.job(WELCOME, lane="slow")
async def tidy_welcome(services: Services, job: Job, follow_up: FollowUp) -> None:
    await keep_welcome(services, job.repo_id, may_open=False)


def welcome_body(org: str, bot_url: str, paths: Iterable[str]) -> str:
    rows = "\n".join(f"| `{path}` | {PURPOSES[path]} |" for path in paths)
    return f"""\
**Rules in this repository reach the coding agents of every repository in `{org}`.** \
This pull request adds files to start from.

| File | What it holds |
|---|---|
{rows}

- **Accept:** merge. Agents get the rules the next time they load them.
- **Adapt:** edit the files on this branch first. They are only a suggestion.
- **Decline:** close. The bot keeps working, and will not open this again.

A repository adds rules of its own in `.forgejo/RULES.md`. \
A rule there with the same heading replaces the organisation's.

### Connect an agent

Each developer uses a forge token of their own with the scope `read:repository`, \
and gets only what that token may read.

```sh
claude mcp add --transport http rulekeeper {bot_url}/mcp --header "Authorization: Bearer $TOKEN"
```

For agents that only read `AGENTS.md`, set `agents_md = true` in `rulekeeper.toml`. \
The bot then keeps a copy in each repository, by pull request. \
Rules that only members may read are never copied into a public repository.

### What else the bot does

- It checks pull requests that change what agents are told, and shows hidden text in them.
- At most once a week, it proposes rules for what reviewers keep asking for. Nothing becomes a \
rule until a person merges it.
"""
