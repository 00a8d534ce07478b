"""When the counts are brought up to date: at a sweep, since a push has few calls to spend."""

from collections.abc import Iterable

from bot.queue.wiring import FollowUp, Job, News, Synced, wiring
from bot.report.counting import count_repo, due_repos
from bot.report.effect import Counts, load_counts
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_repo
from bot.rulebook.sync import rulebook_of
from bot.services import Services

EFFECT = "effect"


@wiring.on_news(News.REVIEWS_READ)
def on_reviews_read(org: str, repo_id: int) -> Iterable[Job]:
    yield Job(EFFECT, org, repo_id)


@wiring.on_synced
async def counts_that_are_due(services: Services, synced: Synced) -> Iterable[Job]:
    if not (synced.sweep or synced.full):
        return []
    due = await due_repos(services.redis, Rulebook(synced.org_rules), synced.repos)
    return [Job(EFFECT, synced.org, cached.repo.id) for cached in due]


@wiring.job(EFFECT, lane="slow")
async def count_effect(services: Services, job: Job, follow_up: FollowUp) -> None:
    redis, rulebook = services.redis, await rulebook_of(services, job.org)
    cached = await load_repo(redis, job.repo_id)
    if cached and await due_repos(redis, rulebook, [cached]):
        before = (await load_counts(redis, [job.repo_id])).get(job.repo_id, Counts())
        if _corrected(await count_repo(services, rulebook, cached)) != _corrected(before):
            await follow_up(wiring.jobs_after(News.STATE_CHANGED, job))


def _corrected(counts: Counts) -> dict[str, tuple[int, ...]]:
    return {rule_id: row[::2] for rule_id, row in counts.periods.items() if any(row[::2])}
