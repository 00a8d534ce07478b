"""What a job has counted in each repository, and its sum for each rule."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pydantic import Field
from redis.asyncio import Redis

from bot.evidence.model import Evidence
from bot.evidence.store import find_evidence
from bot.rulebook.in_force import InForce, RuleKey
from bot.rules.model import Value
from bot.store.records import ask_each, repo_key

KEPT_SECONDS = 400 * 86_400
# With less than this, a share of the pull requests would be mostly chance.
ENOUGH_PULLS = 20  # In each period.
ENOUGH_CORRECTIONS = 5  # In both together.

counts_key = repo_key("report:{}:counts")  # Hash, with the one field `counts`.


class Counts(Value):
    """One repository's figures for the rules in force there, by the rules' ids."""

    # Pull requests: corrected before, reviewed before, corrected after, reviewed after.
    periods: dict[str, tuple[int, int, int, int]] = Field(default_factory=dict)
    repeats: dict[str, tuple[str, ...]] = Field(default_factory=dict)  # Evidence from after.


@dataclass(frozen=True)
class Period:
    count: int  # The pull requests in which the correction was made.
    pulls: int  # All that were reviewed.


@dataclass(frozen=True)
class Effect:
    """A period is None where no reviewed pull request is known."""

    before: Period | None = None
    after: Period | None = None

    @property
    def corrections(self) -> tuple[int, int]:
        return self.before.count if self.before else 0, self.after.count if self.after else 0

    @property
    def has_enough_data(self) -> bool:
        if not (self.before and self.after):
            return False
        pulls = min(self.before.pulls, self.after.pulls)
        return pulls >= ENOUGH_PULLS and sum(self.corrections) >= ENOUGH_CORRECTIONS


async def save_counts(redis: Redis, repo_id: int, counts: Counts) -> None:
    async with redis.pipeline() as pipeline:
        pipeline.hset(counts_key(repo_id), "counts", counts.model_dump_json())
        pipeline.expire(counts_key(repo_id), KEPT_SECONDS)
        await pipeline.execute()


async def load_counts(redis: Redis, repo_ids: Sequence[int]) -> dict[int, Counts]:
    """Load the counts of those repositories that have any."""
    rows = await ask_each(redis, repo_ids, lambda ask, i: ask.hget(counts_key(i), "counts"))
    return await asyncio.to_thread(
        lambda: {i: Counts.model_validate_json(row) for i, row in rows.items() if row}
    )


def effects(found: InForce, counted: Mapping[int, Counts]) -> dict[RuleKey, Effect]:
    """Add up each rule's periods over the repositories where it applies."""
    rows = defaultdict(list)
    for repo_id in counted.keys() & found.repos.keys():
        counts = counted[repo_id]
        for each in found.repos[repo_id].rules:
            if row := counts.periods.get(each.rule.id):
                rows[each].append(row)
    summed = {}
    for each, its_rows in rows.items():
        sums = [sum(column) for column in zip(*its_rows, strict=True)]
        before, after = (Period(*half) if half[1] else None for half in (sums[:2], sums[2:]))
        summed[each.key] = Effect(before, after)
    return summed


async def repeated(redis: Redis, found: InForce) -> dict[RuleKey, list[Evidence]]:
    """Find the remarks that made a rule's correction after it was adopted, the oldest first."""
    remarks = defaultdict(list)
    ids = [
        i for i, repo in found.repos.items() if found.rulebook.config_for(repo.cached.repo).model
    ]
    for repo_id, counts in (await load_counts(redis, ids)).items():
        for each in found.repos[repo_id].rules:
            for remark in await find_evidence(redis, repo_id, counts.repeats.get(each.rule.id, ())):
                is_shared = each.rule.scope == "org"
                remarks[each.key].append(remark.pooled(repo_id) if is_shared else remark)
    return {key: sorted(its, key=lambda remark: remark.at) for key, its in remarks.items()}
