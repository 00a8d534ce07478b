"""How far learning has come in each repository, and whether more is due."""

from collections.abc import Sequence
from datetime import datetime

from redis.asyncio import Redis

from bot.cache.model import CachedRepo, repo_config
from bot.cache.storage import CHUNK
from bot.fingerprints import fingerprint
from bot.rules.model import Value
from bot.store import learning_keys as keys


class Progress(Value):
    changed: str = ""  # New with every change of evidence or verdicts; empty before the first.
    collected_until: str = ""  # Empty until the backfill is done.
    proposed: bool | None = None  # Was there ever a proposal? None until the forge is asked.
    learned_from: str = ""  # The `inputs` of the stored rules.
    code_seen: str = ""  # Empty while no rule is linked to code.
    default_branches: str = ""  # Every name that the default branch has had, parted by spaces.
    mergeable_with: str = ""  # The rule files that the open proposal was last compared with.
    next_expiry: float = float("inf")  # When time alone will change something.

    def inputs(self, cached: CachedRepo, org_rules: CachedRepo | None) -> str:
        """Changes with all that the rules depend on, but for the linked code and the time."""
        ignored = repo_config(org_rules, cached.repo).ignore_users
        return fingerprint(
            self.changed, ignored, rule_files_stamp(cached), cached.repo.default_branch
        )

    def is_behind(self, cached: CachedRepo, org_rules: CachedRepo | None, now: datetime) -> bool:
        return bool(self.changed) and (
            self.learned_from != self.inputs(cached, org_rules)
            or self.next_expiry <= now.timestamp()
        )

    def code_may_differ(self, cached: CachedRepo) -> bool:
        return self.code_seen not in ("", code_stamp(cached))


def rule_files_stamp(cached: CachedRepo) -> str:
    return fingerprint(*(file.blob for file in cached.layer.files))


def code_stamp(cached: CachedRepo) -> str:
    # `updated_at` moves with a push to any branch.
    return f"{cached.layer.commit} {cached.repo.updated_at.timestamp():.0f}"


async def load_progress(redis: Redis, repo_id: int) -> Progress:
    return Progress.model_validate(await redis.hgetall(keys.progress(repo_id)))


async def note_progress(redis: Redis, repo_id: int, field: str, value: str) -> None:
    async with redis.pipeline() as pipeline:
        pipeline.hset(keys.progress(repo_id), field, value)
        pipeline.expire(keys.progress(repo_id), keys.KEPT_SECONDS)
        await pipeline.execute()


async def with_progress(
    redis: Redis, repos: Sequence[CachedRepo]
) -> list[tuple[CachedRepo, Progress]]:
    found: list[Progress] = []
    for start in range(0, len(repos), CHUNK):
        pipeline = redis.pipeline(transaction=False)
        for cached in repos[start : start + CHUNK]:
            pipeline.hgetall(keys.progress(cached.repo.id))
        found += map(Progress.model_validate, await pipeline.execute())
    return list(zip(repos, found, strict=True))
