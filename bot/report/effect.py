"""What a job has counted in each repository, and its sum for each rule."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from pydantic import Field
from redis.asyncio import Redis

from bot.evidence.model import Evidence
from bot.evidence.store import find_evidence
from bot.rulebook.consent import may_read
from bot.rulebook.in_force import InForce, RuleKey
from bot.rules.model import Value
from bot.store.keys import PREFIX
from bot.store.records import Records


class Effect(NamedTuple):
    """Pull requests in which reviewers asked for a rule, and all that they reviewed."""

    corrected_before: int = 0
    reviewed_before: int = 0
    corrected_after: int = 0
    reviewed_after: int = 0

    @property
    def periods(self) -> dict[str, tuple[int, ...]]:
        return {"before": self[:2], "after": self[2:]}


class Counts(Value):
    """One repository's figures for the rules in force there, by the rules' ids."""

    periods: dict[str, Effect] = Field(default_factory=dict)
    repeats: dict[str, tuple[str, ...]] = Field(default_factory=dict)  # Evidence from after.


# By organisation and repository id. Each sweep drops those of repositories that are gone.
count_records: Records[str, Counts] = Records(f"{PREFIX}report:{{}}:effects".format, Counts)


async def load_counts(redis: Redis, found: InForce) -> dict[int, Counts]:
    """Load the counts of the repositories where the model is still switched on."""
    source = found.rulebook.source
    ids = [i for i, each in found.repos.items() if may_read(source, each.cached.repo)]
    return await count_records(redis, source.repo.org).load(ids) if source else {}


def effects(found: InForce, counted: Mapping[int, Counts]) -> dict[RuleKey, Effect]:
    """Add up each rule's periods over the repositories where it applies."""
    rows = defaultdict(list)
    for repo_id, counts in counted.items():
        for each in found.repos[repo_id].rules:
            if row := counts.periods.get(each.rule.id):
                rows[each.key].append(row)
    return {key: Effect(*map(sum, zip(*its, strict=True))) for key, its in rows.items()}


async def repeated(redis: Redis, found: InForce) -> dict[RuleKey, list[Evidence]]:
    """Find the remarks that made a rule's correction after it was adopted, the oldest first."""
    remarks = defaultdict(list)
    for repo_id, counts in (await load_counts(redis, found)).items():
        name = found.repos[repo_id].cached.repo.name
        for each in found.repos[repo_id].rules:
            for remark in await find_evidence(redis, repo_id, counts.repeats.get(each.rule.id, ())):
                is_shared = each.rule.scope == "org"
                remarks[each.key].append(remark.pooled(repo_id, name) if is_shared else remark)
    return {key: sorted(its, key=lambda remark: remark.at) for key, its in remarks.items()}
