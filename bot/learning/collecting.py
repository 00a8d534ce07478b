"""Keeps the stored evidence equal to what the forge's pull requests say."""

from datetime import UTC, datetime, timedelta

from bot.access.team import team_of
from bot.cache.model import repo_config
from bot.cache.sync import SETTLING, org_rules
from bot.forge import issues, reviews
from bot.forge.models import Repo
from bot.forge.reviews import DiscussedPull
from bot.learning.discussion import Discussion, Teachers, evidence_in
from bot.learning.evidence import REVIEWS_KEPT, Evidence, find_evidence, stage_changes
from bot.learning.observations import move_observations
from bot.learning.progress import load_progress, note_progress
from bot.rules.model import Value
from bot.services import Services
from bot.store import learning_keys as keys

MAX_BACKFILL_PULLS = 10_000  # Past it, the most recently changed count.


class _Read(Value):
    updated_at: datetime | None = None  # None if it could still change within the same second.
    evidence: tuple[str, ...] = ()


class Collector:
    """For one run in one repository. It asks once who is on the team, and only if it must."""

    def __init__(self, services: Services, repo: Repo) -> None:
        self._services, self._repo = services, repo
        self._teachers: Teachers | None = None

    async def catch_up(self) -> None:
        """Read the pull requests that changed since the last time, or at first a year of them."""
        redis, forge, repo = self._services.redis, self._services.forge, self._repo
        stored = (await load_progress(redis, repo.id)).collected_until
        since = datetime.fromisoformat(stored) if stored else datetime.now(UTC) - REVIEWS_KEPT
        until = forge.clock() - SETTLING
        changed: dict[int, DiscussedPull] = {}
        if repo.has_pull_requests and not (repo.empty or repo.mirror):
            async for pull in reviews.pulls_by_activity(forge, repo):
                if pull.updated_at < since or len(changed) == MAX_BACKFILL_PULLS:
                    break
                changed[pull.number] = pull
        # The oldest first, so that observations follow a stack of merged branches to its end.
        for pull in reversed(changed.values()):
            # A backfill that was cut short goes on from here.
            if (await self._last_read(pull.number)).updated_at != pull.updated_at:
                await self._collect(pull.number, pull)
        await note_progress(redis, repo.id, "collected_until", until.isoformat())

    async def read_again(self, number: int) -> list[Evidence]:
        """Returns what is new. An edit or a deletion need not move a pull request's time."""
        pull = await reviews.find_discussed_pull(self._services.forge, self._repo, number)
        return await self._collect(number, pull)

    async def _collect(self, number: int, pull: DiscussedPull | None) -> list[Evidence]:
        redis, repo = self._services.redis, self._repo
        if pull and pull.merged and pull.head.repo_id == repo.id:
            merged_at = (pull.merged_at or pull.updated_at) + timedelta(seconds=1)
            await move_observations(redis, repo, pull.head.label, pull.base.label, merged_at)
        # Alone, or an older reading could be written over a newer one.
        async with self._services.lock(f"evidence:{repo.id}:{number}"):
            settled = pull and pull.updated_at + SETTLING <= self._services.forge.clock()
            found = await self._evidence_of(pull) if pull else []
            before = (await self._last_read(number)).evidence
            stored = await find_evidence(redis, repo.id, before)
            ids = tuple(evidence.id for evidence in found)
            read = _Read(updated_at=pull.updated_at if pull and settled else None, evidence=ids)
            async with redis.pipeline() as pipeline:
                pipeline.hset(keys.pulls(repo.id), str(number), read.model_dump_json())
                pipeline.expire(keys.pulls(repo.id), keys.KEPT_SECONDS)
                stage_changes(pipeline, repo.id, set(found) - set(stored), set(before) - set(ids))
                await pipeline.execute()
        return [evidence for evidence in found if evidence.id not in before]

    async def _last_read(self, number: int) -> _Read:
        stored = await self._services.redis.hget(keys.pulls(self._repo.id), str(number))
        return _Read.model_validate_json(stored or "{}")

    async def _evidence_of(self, pull: DiscussedPull) -> list[Evidence]:
        if not (pull.review_comments or pull.comments):
            return []
        forge, repo, number = self._services.forge, self._repo, pull.number
        submitted = (
            await reviews.submitted_reviews(forge, repo, number) if pull.review_comments else []
        )
        on_lines = [
            comment
            for review in submitted
            for comment in await reviews.line_comments(forge, repo, number, review)
        ]
        conversation = await issues.comments(forge, repo, number) if pull.comments else []
        found = evidence_in(Discussion(pull, submitted, on_lines, conversation), await self._team())
        now = datetime.now(UTC)
        return [evidence for evidence in found if evidence.text and now < evidence.expires]

    async def _team(self) -> Teachers:
        if self._teachers is None:
            forge, repo = self._services.forge, self._repo
            ignored = await ignored_users(self._services, repo)
            self._teachers = Teachers(await team_of(forge, repo), ignored, (await forge.me()).id)
        return self._teachers


async def ignored_users(services: Services, repo: Repo) -> frozenset[str]:
    config = repo_config(await org_rules(services, repo.org), repo)
    return frozenset(name.lower().removeprefix("@") for name in config.ignore_users)
