"""Deletes what the bot has stored about a repository, once the forge has deleted it."""

from collections.abc import Iterable

from bot.forge.deliveries import Delivery
from bot.forge.repos import repo_by_id
from bot.queue.wiring import FollowUp, Job, job_for, wiring
from bot.services import Services
from bot.store.records import delete_repo_keys

FORGET = "forget-learned"  # Jobs that an earlier release queued have this name.


@wiring.on_delivery("repository", action="deleted")
def on_deleted(delivery: Delivery) -> Iterable[Job]:
    yield job_for(FORGET, delivery)


@wiring.job(FORGET)
async def forget(services: Services, job: Job, follow_up: FollowUp) -> None:
    if await repo_by_id(services.forge, job.repo_id) is None:
        await delete_repo_keys(services.redis, job.repo_id)
