"""The findings of each pull request in Redis. They expire a year after the last write."""

import time
from collections.abc import AsyncIterator, Callable, Sequence
from typing import Any

from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from bot.findings.model import Record, ReviewedPull
from bot.rulebook.tallies import KEPT_SECONDS
from bot.store.records import Records, ask_each, numbered_repo_key, repo_key

# Sorted set: the pull requests that have a record, by the time it was last written.
pulls_key = repo_key("findings:{}:pulls")
# For each pull request whose comment names organisation rules, the id of `.rules`.
quoting = Records(repo_key("findings:{}:quoting"), int, KEPT_SECONDS)
reviewed_pulls = Records(repo_key("findings:{}:reviewed"), ReviewedPull, KEPT_SECONDS)
# A pull request's findings and the decisions on them.
record_key = numbered_repo_key("findings:{}:pull:{}", pulls_key)


async def load_record(redis: Redis, repo_id: int, pull: int) -> Record | None:
    stored = await redis.get(record_key(repo_id, pull))
    return Record.model_validate_json(stored) if stored else None


async def change_record(
    redis: Redis, repo_id: int, pull: int, change: Callable[[Record | None], Record | None]
) -> None:
    """Atomic across replicas: `change` is called again if another writer came in between."""
    index = pulls_key(repo_id)

    async def attempt(pipeline: Pipeline) -> None:
        stored = await load_record(pipeline, repo_id, pull)
        record, now = change(stored), time.time()
        if record is None or record == stored:
            return
        pipeline.multi()  # type: ignore[no-untyped-call]
        pipeline.set(record_key(repo_id, pull), record.model_dump_json(), ex=KEPT_SECONDS)
        pipeline.zadd(index, {str(pull): now})
        pipeline.zremrangebyscore(index, 0, now - KEPT_SECONDS)
        pipeline.expire(index, KEPT_SECONDS)

    await redis.transaction(attempt, record_key(repo_id, pull))


async def changed_since(
    redis: Redis, repo_ids: Sequence[int], since: float
) -> set[tuple[int, int]]:
    """Find the repository and number of each pull request whose record was written since then."""
    rows = await ask_each(
        redis, repo_ids, lambda ask, repo_id: ask.zrangebyscore(pulls_key(repo_id), since, "+inf")
    )
    return {(repo_id, int(pull)) for repo_id, pulls in rows.items() for pull in pulls}


async def finding_rows(redis: Redis, repo_id: int) -> AsyncIterator[dict[str, Any]]:
    """For the operator, so organisation rules are named whatever the audience."""
    pulls: Any = await redis.zrange(pulls_key(repo_id), 0, -1)
    for pull in sorted(map(int, pulls)):
        record = await load_record(redis, repo_id, pull) or Record()
        for finding in (finding for finding in record.findings if finding.path):
            rule, decision = finding.rule, finding.decision
            answer = decision.model_dump(mode="json") if decision else {}
            yield {
                "type": "finding",
                "pull": pull,
                "id": finding.id,
                **finding.model_dump(mode="json", include={"path", "line", "text", "commit"}),
                "rule": rule.id if rule else None,
                "rule_title": rule.title if rule else None,
                "rule_scope": rule.scope if rule else None,
                "current": finding.is_current,
                **finding.model_dump(mode="json", include={"reported_at"}),
                "decision": answer.get("verdict"),
                "reason": answer.get("reason"),
                "decided_by": answer.get("by"),
                "decided_at": answer.get("at"),
                "url": answer.get("url"),
            }
