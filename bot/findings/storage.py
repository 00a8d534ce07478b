"""Records in Redis."""

import time
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from bot.findings.model import Record
from bot.store import findings_keys as keys

CHUNK = 250


async def load_record(redis: Redis, repo_id: int, pull: int) -> Record | None:
    stored = await redis.get(keys.record(repo_id, pull))
    return Record.model_validate_json(stored) if stored else None


async def change_record(
    redis: Redis, repo_id: int, pull: int, change: Callable[[Record | None], Record | None]
) -> None:
    """Atomic across replicas: `change` is called again if another writer came in between."""
    index = keys.pulls(repo_id)

    async def attempt(pipeline: Pipeline) -> None:
        stored = await load_record(pipeline, repo_id, pull)
        record, now = change(stored), time.time()
        if record is None or record == stored:
            return
        pipeline.multi()  # type: ignore[no-untyped-call]
        pipeline.set(keys.record(repo_id, pull), record.model_dump_json(), ex=keys.KEPT_SECONDS)
        pipeline.zadd(index, {str(pull): now})
        pipeline.zremrangebyscore(index, 0, now - keys.KEPT_SECONDS)
        pipeline.expire(index, keys.KEPT_SECONDS)

    await redis.transaction(attempt, keys.record(repo_id, pull))


async def all_records(redis: Redis, repo_id: int) -> AsyncIterator[tuple[int, Record]]:
    pulls: Any = await redis.zrange(keys.pulls(repo_id), 0, -1)
    for pull in sorted(map(int, pulls)):
        if record := await load_record(redis, repo_id, pull):
            yield pull, record


async def pulls_changed_since(
    redis: Redis, repo_ids: Sequence[int], since: float
) -> dict[int, list[int]]:
    rows = await _for_each(
        redis, repo_ids, lambda p, repo_id: p.zrangebyscore(keys.pulls(repo_id), since, "+inf")
    )
    return {repo_id: [int(pull) for pull in pulls] for repo_id, pulls in rows.items()}


async def note_quoting(redis: Redis, repo_id: int, pull: int, source_id: int | None) -> None:
    """Remember from which other repository the comment names rules, if from any."""
    key = keys.quoting(repo_id)
    if source_id is None:
        await redis.hdel(key, str(pull))
    else:
        pipeline = redis.pipeline()
        pipeline.hset(key, str(pull), str(source_id))
        pipeline.expire(key, keys.KEPT_SECONDS)
        await pipeline.execute()


async def load_quoting(redis: Redis, repo_ids: Sequence[int]) -> dict[int, dict[int, int]]:
    rows = await _for_each(redis, repo_ids, lambda p, repo_id: p.hgetall(keys.quoting(repo_id)))
    return {
        repo_id: {int(pull): int(source_id) for pull, source_id in row.items()}
        for repo_id, row in rows.items()
    }


async def _for_each(
    redis: Redis, repo_ids: Sequence[int], ask: Callable[[Pipeline, int], object]
) -> dict[int, Any]:
    """The answers that are not empty."""
    rows = []
    for start in range(0, len(repo_ids), CHUNK):
        pipeline = redis.pipeline(transaction=False)
        for repo_id in repo_ids[start : start + CHUNK]:
            ask(pipeline, repo_id)
        rows += await pipeline.execute()
    return {repo_id: row for repo_id, row in zip(repo_ids, rows, strict=True) if row}
