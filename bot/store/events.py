"""A short log for each repository."""

import json
from datetime import UTC, datetime
from typing import Any

from redis.asyncio import Redis

from bot.store import keys

KEPT = 1000


async def record_event(redis: Redis, repo_id: int, event: str, **fields: Any) -> None:
    entry = {"event": event, "fields": json.dumps(fields)}
    await redis.xadd(keys.events(repo_id), entry, maxlen=KEPT)  # type: ignore[arg-type]


async def read_events(redis: Redis, repo_id: int) -> list[tuple[datetime, str, dict[str, Any]]]:
    """Oldest first: the time, the event and its fields."""
    entries: Any = await redis.xrange(keys.events(repo_id))
    return [
        (
            datetime.fromtimestamp(int(entry_id.split("-")[0]) / 1000, UTC),
            entry["event"],
            json.loads(entry["fields"]),
        )
        for entry_id, entry in entries
    ]
