"""When a repository is synced."""

from collections.abc import Iterable

from bot.cache.merging import merge_org
from bot.cache.storage import load_org, load_repos
from bot.cache.sync import sync_repo
from bot.forge.deliveries import Delivery
from bot.jobs.wiring import FollowUp, Job, Synced, job_for, wiring
from bot.services import Services

SYNC = "sync"


@wiring.on_delivery("push")
def on_push(delivery: Delivery) -> Iterable[Job]:
    # The payload's list of commits is cut short, so it never decides whether to look.
    if delivery.ref == f"refs/heads/{delivery.repository.default_branch}":
        yield job_for(SYNC, delivery)


@wiring.on_delivery("create")
def on_default_branch_renamed(delivery: Delivery) -> Iterable[Job]:
    if delivery.ref.removeprefix("refs/heads/") == delivery.repository.default_branch:
        yield job_for(SYNC, delivery)


@wiring.on_delivery("repository")
def on_created_or_deleted(delivery: Delivery) -> Iterable[Job]:
    yield job_for(SYNC, delivery)


@wiring.job(SYNC)
async def sync(services: Services, job: Job, follow_up: FollowUp) -> None:
    cached = await sync_repo(services, job.repo_id)
    org = cached.repo.org if cached else job.org
    await merge_org(services.redis, org)  # Finishes what a crashed run may have begun.
    if cached and cached.layer.scope == "repo":
        repos = [cached]
    else:
        repos = await load_repos(services.redis, org)
    rules = (await load_org(services.redis, org)).rules
    await announce(services, Synced(org, rules, repos), follow_up)


async def announce(services: Services, synced: Synced, follow_up: FollowUp) -> None:
    for hook in wiring.synced_hooks:
        await follow_up(await hook(services, synced))
