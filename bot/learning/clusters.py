"""From a branch's evidence to its clusters."""

import asyncio
from collections.abc import Sequence

from bot.base.bounded import allowance, bounded
from bot.evidence.model import PENDING_AT, Cluster, Convention, Evidence, Wording
from bot.learning.lexical.wording import word_request
from bot.learning.llm.model_learner import ModelLearner
from bot.learning.rule_text import scope_of

MAX_CLUSTERS = 200  # The best of a branch. It bounds what the bot's own process has to handle.
MINING_SECONDS = 900
MINING_MEGABYTES = 4096


async def find_clusters(
    evidence: Sequence[Evidence], lead: ModelLearner | None = None
) -> tuple[Cluster, ...]:
    """List the requests, the oldest leading; then what recurs, best first.

    Where a model leads, that comes from its stored answers, and never from the word miner.
    """
    requests = sorted((e for e in evidence if e.kind == "request"), key=lambda e: (e.at, e.id))
    requested = await asyncio.to_thread(list, map(_requested, requests))
    if lead:
        return (*requested, *await asyncio.to_thread(lead.clusters, evidence))
    remarks = await asyncio.to_thread(_miner_input, evidence)
    # All mining shares one worker, which leaves the others to warnings and reads.
    with allowance("mining", MINING_SECONDS, MINING_MEGABYTES):
        return (*requested, *(await bounded(_mine, remarks) if remarks else ()))


def _miner_input(evidence: Sequence[Evidence]) -> bytes:
    """Return the remarks as JSON Lines, or nothing if none can recur."""
    remarks = [e for e in evidence if e.kind != "request"]
    can_recur = len({remark.unit for remark in remarks}) >= PENDING_AT
    lines = [remark.model_dump_json().encode() for remark in remarks] if can_recur else []
    return b"\n".join(lines)


def _requested(request: Evidence) -> Cluster:
    title, text = word_request(request.text)
    paths = scope_of([request.path]) if request.path else ()
    wording = Wording(title=title, text=text, paths=paths, worded=True)
    return Cluster(evidence=(request.id,), wording=wording, public_wording=wording, requested=True)


def _mine(remarks: bytes) -> list[Cluster]:
    from bot.learning.lexical.miner import mine  # Only the worker loads numpy.

    evidence = [Evidence.model_validate_json(line) for line in remarks.splitlines()]
    found = mine([e.as_remark() for e in evidence])[:MAX_CLUSTERS]
    observed = {e.id for e in evidence if e.is_observation}
    reviewed: list[Convention] = []
    if any(0 < len(observed.intersection(c.evidence)) < len(c.evidence) for c in found):
        # Mined again without the observations, so that no word of theirs can reach the public.
        reviewed = mine([e.as_remark() for e in evidence if not e.is_observation])
    clusters = []
    for convention in found:
        public = (
            convention if observed.isdisjoint(convention.evidence) else _twin(convention, reviewed)
        )
        clusters.append(
            Cluster(
                evidence=convention.evidence,
                wording=Wording.of(convention),
                public_wording=Wording.of(public) if public else None,
            )
        )
    return clusters


def _twin(convention: Convention, others: Sequence[Convention]) -> Convention | None:
    ids = set(convention.evidence)
    return next(
        (o for o in others if 2 * len(ids.intersection(o.evidence)) > len(o.evidence)), None
    )
