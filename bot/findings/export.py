"""Findings as rows of `rulekeeper export`."""

from collections.abc import AsyncIterator
from typing import Any

from redis.asyncio import Redis

from bot.findings.storage import all_records


async def finding_rows(redis: Redis, repo_id: int) -> AsyncIterator[dict[str, Any]]:
    """For the operator, so organisation rules are named whatever the audience."""
    async for pull, record in all_records(redis, repo_id):
        for finding in record.findings:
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
