"""Gives each cluster its lasting id and its status. No I/O."""

import hashlib
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import product

from bot.evidence.model import (
    ACTIVE_AT,
    RECENT,
    Citation,
    Cluster,
    Evidence,
    LearnedRule,
    Status,
    TrackedRule,
    in_time,
    units_in,
)
from bot.learning.words import repeats
from bot.proposals.model import Verdict
from bot.proposals.verdicts import Verdicts

MAX_CITATIONS = 10
UNWORDED = (
    "It is a question or only a few words, so no agent gets it and it is not proposed. To make it "
    "a rule, comment `/rulekeeper remember TEXT` on a pull request."
)

# Whether a model has found that a known text gives the advice of another.
IsSame = Callable[[str, str], bool]


@dataclass(frozen=True)
class Facts:
    """What is known about one branch."""

    evidence: Mapping[str, Evidence]
    outdated: Mapping[str, str]
    verdicts: Verdicts
    now: datetime
    is_same: IsSame | None = None

    def code_change(self, tracked: TrackedRule) -> str | None:
        return next(filter(None, map(self.outdated.get, tracked.cluster.evidence)), None)


def verdict_on_text(
    verdicts: Verdicts, texts: Collection[str], is_same: IsSame | None = None
) -> Verdict | None:
    """Find the newest verdict on a rule that one of the texts repeats."""
    for known, text in product(verdicts.texts, texts):
        if repeats(known.text, text) or (is_same and is_same(known.text, text)):
            return known.verdict
    return None


def track(
    previous: Sequence[TrackedRule], clusters: Sequence[Cluster], facts: Facts
) -> tuple[TrackedRule, ...]:
    """The branch's rules, in the clusters' order; then those that a change of code has halted."""
    halted = {old.rule.id: old for old in previous if facts.code_change(old)}
    taken = {old.rule.id for old in previous}
    rules = []
    for cluster, old in zip(clusters, _previous_rules(previous, clusters, halted), strict=True):
        evidence = [facts.evidence[evidence_id] for evidence_id in cluster.evidence]
        if old and old.rule.id in halted:
            if max(e.at for e in evidence) <= old.newest:
                continue
            del halted[old.rule.id]
        rule_id = old.rule.id if old else _new_id(evidence, taken)
        taken.add(rule_id)
        rules.append(_tracked(rule_id, cluster, evidence, facts.now))
    rules += [_with_status(old, "inactive", facts.code_change(old)) for old in halted.values()]
    return tuple(_judged(tracked, facts) for tracked in rules)


def _previous_rules(
    previous: Sequence[TrackedRule], clusters: Sequence[Cluster], halted: Mapping[str, TrackedRule]
) -> list[TrackedRule | None]:
    """For each cluster, the earlier rule that it continues. The largest overlap goes first."""
    owners = {i: old.rule.id for old in previous for i in old.cluster.evidence}
    overlaps = Counter(
        (index, owners[i]) for index, c in enumerate(clusters) for i in c.evidence if i in owners
    )
    unclaimed = {old.rule.id: old for old in previous}
    found: list[TrackedRule | None] = [None] * len(clusters)
    for (index, rule_id), _ in overlaps.most_common():
        if found[index] is None:
            found[index] = unclaimed.pop(rule_id, None)
    # A rule that comes back has none of its old evidence.
    for index, cluster in enumerate(clusters):
        for rule_id in halted.keys() & unclaimed.keys():
            if found[index] is None and repeats(halted[rule_id].rule.text, cluster.wording.text):
                found[index] = unclaimed.pop(rule_id)
    return found


def _new_id(evidence: Sequence[Evidence], taken: set[str]) -> str:
    # From the oldest evidence, so that the id is the same after Redis is wiped.
    oldest = min(evidence, key=in_time)
    rule_id = f"{oldest.branch} {oldest.id}"
    while (rule_id := f"L{hashlib.sha256(rule_id.encode()).hexdigest()[:8]}") in taken:
        continue
    return rule_id


def _tracked(
    rule_id: str, cluster: Cluster, evidence: Sequence[Evidence], now: datetime
) -> TrackedRule:
    units = units_in(evidence)
    migrated = cluster.migrated or any(e.migrated for e in evidence)
    people = {e.speaks_for for e in evidence}
    rule = LearnedRule(
        id=rule_id,
        status="active" if cluster.requested or units >= ACTIVE_AT else "pending",
        symbols=tuple(sorted({e.symbol for e in evidence if e.symbol})),
        sessions=units,
        evidence=tuple(
            Citation(id=e.id, kind=e.kind, path=e.path, at=e.at, pull=e.pull, url=e.url)
            for e in evidence[:MAX_CITATIONS]
        ),
        reason=None if cluster.wording.worded else UNWORDED,
        **cluster.wording.model_dump(),
    )
    tracked = TrackedRule(
        rule=rule,
        cluster=cluster.model_copy(update={"migrated": migrated}),
        only_for=people.pop() if len(people) == 1 else None,
        newest=max(e.at for e in evidence),
    )
    if tracked.lapses <= now:
        reason = f"It has no evidence from the last {RECENT.days} days."
        return _with_status(tracked, "inactive", reason)
    return tracked


def _judged(tracked: TrackedRule, facts: Facts) -> TrackedRule:
    verdict = facts.verdicts.on(tracked.rule.id, tracked.cluster.evidence)
    verdict = verdict or verdict_on_text(facts.verdicts, tracked.cluster.texts, facts.is_same)
    return _with_status(tracked, verdict.status, verdict.reason) if verdict else tracked


def _with_status(tracked: TrackedRule, status: Status, reason: str | None) -> TrackedRule:
    rule = tracked.rule.model_copy(update={"status": status, "reason": reason})
    return tracked.model_copy(update={"rule": rule})
