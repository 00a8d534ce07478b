"""Which repositories have a proposal waiting."""

from collections.abc import Iterable

from redis.asyncio import Redis

from bot.store import learning_keys as keys


async def open_proposals(redis: Redis, repo_ids: Iterable[int]) -> dict[int, str]:
    """Repository id to the address of its open proposal."""
    stored = await redis.hgetall(keys.OPEN_PROPOSALS)
    return {repo_id: str(url) for repo_id in repo_ids if (url := stored.get(str(repo_id)))}


async def note_open_proposal(redis: Redis, repo_id: int, url: str | None) -> None:
    if url:
        await redis.hset(keys.OPEN_PROPOSALS, str(repo_id), url)
    else:
        await redis.hdel(keys.OPEN_PROPOSALS, str(repo_id))
