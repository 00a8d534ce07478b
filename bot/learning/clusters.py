"""From a branch's evidence to its clusters: one for each piece of advice."""

import asyncio
from collections.abc import Sequence

from bot.base.bounded import allowance, bounded
from bot.base.fingerprints import fingerprint
from bot.evidence.model import PENDING_AT, Cluster, Evidence, Wording
from bot.learning.llm.model_learner import ModelLearner
from bot.learning.recurring import find_recurring
from bot.learning.rule_text import MAX_REQUEST, as_title, scope_of
from bot.rules.inert import as_text

MAX_CLUSTERS = 200  # The best of a branch. It bounds what the bot's own process has to handle.
MINING_SECONDS = 120
MINING_MEGABYTES = 1024


async def find_clusters(
    evidence: Sequence[Evidence], model: ModelLearner | None = None, stored: Sequence[Cluster] = ()
) -> tuple[Cluster, ...]:
    """List the requests, the oldest first; then what recurs, the best supported first.

    With a model, what recurs comes from its stored answers alone.
    """
    requests = sorted((e for e in evidence if e.kind == "request"), key=lambda e: (e.at, e.id))
    requested = await asyncio.to_thread(list, map(cluster_of_request, requests))
    if model:
        return (*requested, *await asyncio.to_thread(model.clusters, evidence))
    remarks = [each for each in evidence if each.kind != "request"]
    if len(remarks) < PENDING_AT:
        return tuple(requested)
    # All mining shares one worker, which leaves the others to warnings and reads.
    with allowance("mining", MINING_SECONDS, MINING_MEGABYTES):
        found = await bounded(find_recurring, remarks, MAX_CLUSTERS)
    return (*requested, *await asyncio.to_thread(with_inherited, found, stored, evidence))


def cluster_of_request(request: Evidence) -> Cluster:
    text = as_text(request.text, MAX_REQUEST) or "(no words)"
    paths = scope_of([request.path]) if request.path else ()
    wording = Wording(title=as_title(text), text=text, paths=paths)
    return Cluster.of([request], wording, public_wording=wording, requested=True)


def with_inherited(
    found: Sequence[Cluster], stored: Sequence[Cluster], evidence: Sequence[Evidence]
) -> list[Cluster]:
    """Keep the clusters that an earlier release stored, until one of their remarks changes.

    Those releases also joined paraphrases, so their rules would not be found again.
    """
    texts, kept = {each.id: each.text for each in evidence}, []
    for old in stored:
        ids = set(old.evidence)
        if old.requested or old.by_model or not ids <= texts.keys():
            continue
        if old.inherited not in ("", fingerprint(*map(texts.get, old.evidence))):
            continue
        more = [i for new in found if ids.intersection(new.evidence) for i in new.evidence]
        found = [new for new in found if ids.isdisjoint(new.evidence)]
        grown = tuple(dict.fromkeys([*old.evidence, *more]))
        unchanged = fingerprint(*map(texts.get, grown))
        kept.append(old.model_copy(update={"evidence": grown, "inherited": unchanged}))
    return [*kept, *found]
