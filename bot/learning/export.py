"""A repository's observations and learned rules, for `rulekeeper export`."""

from datetime import UTC, datetime
from typing import Any

from redis.asyncio import Redis

from bot.learning.evidence import load_evidence
from bot.learning.state import load_branches

_OBSERVED = {"id", "kind", "branch", "session", "text", "path", "symbol", "at"}


async def export_rows(redis: Redis, repo_id: int) -> list[dict[str, Any]]:
    now = datetime.now(UTC)
    observations = (await load_evidence(redis, repo_id, "o*")).values()
    rows = [
        {"type": "observation", "person": seen.author}
        | seen.model_dump(mode="json", include=_OBSERVED)
        for seen in sorted(observations, key=lambda seen: seen.at)
        if now < seen.expires
    ]
    return rows + [
        {"type": "learned_rule", "branch": branch, "only_for": tracked.only_for}
        | tracked.rule.model_dump(mode="json")
        for branch, state in sorted((await load_branches(redis, repo_id)).items())
        for tracked in state.rules
    ]
