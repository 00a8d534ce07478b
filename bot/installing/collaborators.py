"""The bot's access to a personal account. It is a collaborator on each repository there."""

from bot.base.wording import count
from bot.forge import orgs
from bot.forge.client import Forge, NotFound
from bot.forge.deliveries import Delivery
from bot.forge.models import Repo
from bot.forge.repos import org_repos
from bot.installing.readers import MOST_NAMED
from bot.installing.report import Line, Report
from bot.publish.text import listed
from bot.services import Services
from bot.store import keys


def _created_key(owner: str) -> str:
    """Hash: id to name of the repositories created since `install`, which the bot may not see."""
    return f"{keys.org(owner)}:created"


async def note_created_or_deleted(services: Services, delivery: Delivery) -> None:
    key, repo = _created_key(delivery.org), delivery.repository
    if delivery.action == "created":
        await services.redis.hset(key, str(repo.id), repo.name)
    else:
        await services.redis.hdel(key, str(repo.id))


async def admit_bot(services: Services, owner: Forge, name: str, dry_run: bool) -> Line:
    bot = (await services.forge.me()).login
    if not dry_run:
        await services.redis.delete(_created_key(name))
    reached = {repo.id for repo in await _seen_by_bot(services, name) if repo.permissions.push}
    lacking = [repo for repo in await org_repos(owner, name) if repo.id not in reached]
    if not lacking:
        return Line("ok", f"The account {bot} has access to all your repositories.")
    names = listed(sorted(repo.name for repo in lacking), MOST_NAMED)
    what = f"the account {bot} as a collaborator to {names}."
    if dry_run:
        return Line("would", f"Add {what}")
    for repo in lacking:
        await orgs.add_collaborator(owner, repo, bot)
    return Line("done", f"Added {what}", "Run this again when you have made a new repository.")


async def check_reach(services: Services, name: str, report: Report) -> None:
    """Name the repositories without the bot. Of a private one it knows only by the webhook."""
    forge, seen = services.forge, await _seen_by_bot(services, name)
    ids, created = {str(repo.id) for repo in seen}, await services.redis.hgetall(_created_key(name))
    unseen = [str(repo) for repo_id, repo in created.items() if repo_id not in ids]
    lacking = sorted([*unseen, *(repo.name for repo in seen if not repo.permissions.push)])
    if (more := await orgs.repo_count(forge, name) - len(seen) - len(unseen)) > 0:
        lacking.append(count(more, "private repository"))
    if lacking:
        report.note(
            f"The bot has no access to {listed(lacking, MOST_NAMED)}, so it does nothing there.",
            f"Run `rulekeeper install {name}` again. Or add {(await forge.me()).login} as a "
            "collaborator with write access, in the repository's settings.",
        )


async def _seen_by_bot(services: Services, name: str) -> list[Repo]:
    try:
        return await org_repos(services.forge, name)
    except NotFound:  # A private account, before the bot is let in.
        return []
