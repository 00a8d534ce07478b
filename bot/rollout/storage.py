"""The rollout's records in Redis."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from redis.asyncio import Redis

from bot.rollout.model import BlockState, Inspection, OverviewState
from bot.rules.model import Value
from bot.store import rollout_keys as keys

Record = TypeVar("Record", bound=Value)


@dataclass(frozen=True)
class Records(Generic[Record]):
    """One record for each repository of an organisation."""

    redis: Redis
    key: str
    shape: type[Record]

    async def get(self, repo_id: int) -> Record | None:
        return (await self.load([repo_id])).get(repo_id)

    async def load(self, ids: Sequence[int]) -> dict[int, Record]:
        rows: Any = await self.redis.hmget(self.key, [str(i) for i in ids]) if ids else []
        pairs = zip(ids, rows, strict=True)
        return {repo_id: self.shape.model_validate_json(row) for repo_id, row in pairs if row}

    async def save(self, repo_id: int, record: Record) -> None:
        await self.redis.hset(self.key, str(repo_id), record.model_dump_json())

    async def forget(self, repo_id: int) -> None:
        await self.redis.hdel(self.key, str(repo_id))

    async def keep_only(self, ids: Collection[int]) -> None:
        if gone := {int(field) for field in await self.redis.hkeys(self.key)} - set(ids):
            await self.redis.hdel(self.key, *map(str, gone))


def block_states(redis: Redis, org: str) -> Records[BlockState]:
    return Records(redis, keys.blocks(org), BlockState)


def inspections(redis: Redis, org: str) -> Records[Inspection]:
    return Records(redis, keys.inspections(org), Inspection)


async def load_overview(redis: Redis, org: str, repo_id: int) -> OverviewState | None:
    """None also when it is about an earlier repository that was called `.rules`."""
    stored = await redis.get(keys.overview(org))
    state = OverviewState.model_validate_json(stored) if stored else None
    return state if state and state.repo_id == repo_id else None


async def save_overview(redis: Redis, org: str, state: OverviewState) -> None:
    await redis.set(keys.overview(org), state.model_dump_json())
