"""Counts one repository's corrections and reviewed pull requests, before each rule and after."""

import asyncio
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime

from redis.asyncio import Redis

from bot.base.bounded import allowance, bounded
from bot.base.errors import Failure
from bot.base.fingerprints import stamp
from bot.evidence.model import REVIEWS_KEPT, Evidence, pooled_id
from bot.evidence.store import (
    Progress,
    ignored_in,
    load_branch,
    load_evidence,
    load_progress,
    with_progress,
)
from bot.forge.client import ForgeError, is_outage
from bot.learning.collecting import reviewed_pulls
from bot.learning.llm.model_learner import ModelLearner
from bot.proposals.store import load_proposed, load_state
from bot.proposals.verdicts import read_proposals
from bot.report.corrections import asking_for, with_their_like
from bot.report.effect import Counts, load_stamps, save_counts
from bot.report.history import files_stamp, history_of
from bot.report.lineage import Lineage, Version, paired, versions_in
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.served import load_served
from bot.rulebook.store import load_repos
from bot.rulebook.sync import rulebook_of
from bot.rules.model import Rule
from bot.services import Services

TEXTS_AT_ONCE = 500
MAX_REPEATS = 50  # The newest of a rule.


async def due_repos(
    redis: Redis, rulebook: Rulebook, repos: Sequence[CachedRepo]
) -> list[CachedRepo]:
    """Pick those whose counts are out of date. One without reviews or a renamed rule has none."""
    ids, shared = [cached.repo.id for cached in repos], await _shared_stamp(redis, rulebook)
    stamps, served = await load_stamps(redis, ids), await load_served(redis, ids)
    return [
        cached
        for cached, progress in await with_progress(redis, repos)
        if _has_reviews(cached, progress)
        or stamps[cached.repo.id]
        or _has_lost_ids(cached, served[cached.repo.id])
        if stamps[cached.repo.id] != _stamp(cached, progress, shared)
    ]


def _has_reviews(cached: CachedRepo, progress: Progress) -> bool:
    return cached.layer.scope == "repo" and bool(progress.reviewed or progress.changed)


def _has_lost_ids(cached: CachedRepo, served: Mapping[str, int]) -> bool:
    return bool(served and served.keys() - {each.id for each in versions_in(cached.layer)})


async def _shared_stamp(redis: Redis, rulebook: Rulebook) -> str:
    today = datetime.now(UTC).date()  # Each day, the oldest reviews drop out.
    if (source := rulebook.source) is None:
        return stamp(today)
    settings = source.config_file and source.config_file.blob
    verdicts = (await load_state(redis, source.repo.id)).verdicts
    return stamp(today, files_stamp(source.layer), settings, verdicts)


def _stamp(cached: CachedRepo, progress: Progress, shared: str) -> str:
    read = progress.changed, progress.reviewed, progress.has_review_times
    learned = progress.learned_from, progress.led_by, progress.verdicts
    return stamp(
        shared, files_stamp(cached.layer), cached.repo.name, cached.repo.topics, read, learned
    )


async def count_what_is_due(services: Services, org: str) -> list[Failure]:
    """Count now what the next sweep would. One damaged repository does not stop the others."""
    redis, rulebook, failures = services.redis, await rulebook_of(services, org), []
    for cached in await due_repos(redis, rulebook, await load_repos(redis, org)):
        try:
            await count_repo(services, rulebook, cached)
        except Failure as failure:
            if isinstance(failure, ForgeError) and is_outage(failure):
                raise
            failures.append(Failure(f"{cached.repo.full_name}: {failure}"))
    return failures


async def count_repo(services: Services, rulebook: Rulebook, cached: CachedRepo) -> Counts:
    """Bring a repository's counts up to date. It asks no model."""
    redis, repo = services.redis, cached.repo
    progress = await load_progress(redis, repo.id)
    inputs = _stamp(cached, progress, await _shared_stamp(redis, rulebook))
    rules = [rule for rule in rulebook.rules_for(cached).rules if not rule.opts_out]
    counts = Counts()
    if rules:
        own = (await history_of(services, cached)).lineages
        shared: Sequence[Lineage] = ()
        if rulebook.source and cached.layer.scope == "repo":
            shared = (await history_of(services, rulebook.source)).lineages
        traced, former_ids = await asyncio.to_thread(trace, rules, cached, own, shared)
        counts = Counts(former_ids=former_ids)
        if _has_reviews(cached, progress):
            remarks = await _remarks(redis, rulebook, cached)
            cited = await _cited(services, rulebook, cached, traced) if remarks else {}
            found = await _corrections(services, cached, rules, remarks, cited)
            reviewed = await reviewed_pulls(redis, repo.id)
            counts = await asyncio.to_thread(tally, traced, found, remarks.values(), reviewed)
            is_partial = repo.takes_pull_requests and not progress.has_review_times
            counts = counts.model_copy(update={"former_ids": former_ids, "is_partial": is_partial})
    await save_counts(redis, repo.id, inputs, counts)
    return counts


def trace(
    rules: Sequence[Rule], cached: CachedRepo, own: Sequence[Lineage], shared: Sequence[Lineage]
) -> tuple[dict[str, Lineage], dict[str, tuple[str, ...]]]:
    """Find each rule's lineage and its `Counts.former_ids`, also across a move between layers."""
    traced: dict[str, Lineage] = {}
    former_ids: dict[str, frozenset[str]] = {}
    for is_own, here, there in ((True, own, shared), (False, shared, own)):
        ids = {rule.id for rule in rules if (rule.scope == cached.layer.scope) == is_own}
        present = [each for each in here if not each.is_gone and each.last.id in ids]
        gone = [each for each in there if each.is_gone]
        moves = paired([each.last for each in present], [each.last for each in gone], False)
        for place, each in enumerate(present):
            earlier = gone[moves[place]] if place in moves else each
            learned = each.last.learned or earlier.last.learned
            first = min(each, earlier, key=lambda lineage: lineage.since)
            last = each.last.model_copy(update={"learned": learned})
            traced[last.id] = first.model_copy(update={"last": last})
            if is_own or place in moves:
                former_ids[last.id] = each.ids if is_own else earlier.ids
    taken = {each.last.id for each in own if not each.is_gone}
    return traced, {i: tuple(sorted(ids - taken)) for i, ids in former_ids.items() if ids - taken}


async def _remarks(redis: Redis, rulebook: Rulebook, cached: CachedRepo) -> dict[str, Evidence]:
    now, ignored = datetime.now(UTC), ignored_in(rulebook.config_for(cached.repo))
    return {
        name: each
        for name, each in (await load_evidence(redis, cached.repo.id)).items()
        if each.is_remark and now < each.expires and each.author.lower() not in ignored
    }


async def _cited(
    services: Services, rulebook: Rulebook, cached: CachedRepo, traced: Mapping[str, Lineage]
) -> dict[str, set[str]]:
    """For each rule that a proposal brought, the evidence here that the proposal rested on."""
    versions = [each.last for each in traced.values()]
    cited: dict[str, set[str]] = defaultdict(set)
    for home in filter(None, (cached, rulebook.source)):
        if (await load_state(services.redis, home.repo.id)).proposed is None:
            await read_proposals(services, home.repo)
        proposals = (await load_proposed(services.redis, home.repo.id)).values()
        merged = [rule for rules in proposals for rule in rules if rule.merged and rule.versions]
        then = [Version.of(r.versions[-1]).model_copy(update={"learned": r.id}) for r in merged]
        prefix = "" if home is cached else pooled_id(cached.repo.id, "")
        for place, earlier in (await asyncio.to_thread(paired, versions, then, False)).items():
            ids = (i.removeprefix(prefix) for i in merged[earlier].evidence if i.startswith(prefix))
            cited[versions[place].id].update(ids)
    return cited


async def _corrections(
    services: Services,
    cached: CachedRepo,
    rules: Sequence[Rule],
    remarks: Mapping[str, Evidence],
    cited: Mapping[str, set[str]],
) -> dict[str, list[Evidence]]:
    """Find each rule's remarks: the cited ones, those in its words, and their like."""
    if not remarks:
        return {}
    repo, lead = cached.repo, await ModelLearner.of(services, cached.repo)
    learned = (await load_branch(services.redis, repo.id, repo.default_branch)).clusters
    groups = {f"group {n}": cluster for n, cluster in enumerate(learned)}
    texts = [(name, each.text) for name, each in remarks.items()]
    if lead:
        texts += await asyncio.to_thread(
            lambda: [(name, lead.lesson_of(each)) for name, each in remarks.items()]
        )
    texts += [(name, each.wording.text) for name, each in groups.items() if each.wording.worded]
    found = [set(cited.get(rule.id, ())) for rule in rules]
    wordings = [(rule.title, rule.body) for rule in rules]
    with allowance(repo.id):
        for start in range(0, len(texts), TEXTS_AT_ONCE):
            some = await bounded(asking_for, wordings, texts[start : start + TEXTS_AT_ONCE])
            found = [old | new for old, new in zip(found, some, strict=True)]

    def widened(rule: Rule, names: set[str]) -> list[Evidence]:
        known = f"{rule.title}\n{rule.body}"
        same = [
            group.evidence
            for name, group in groups.items()
            if name in names or (lead and lead.is_same(known, group.wording.text))
        ]
        names = with_their_like(names, (group.evidence for group in learned)).union(*same)
        return [remarks[name] for name in names & remarks.keys()]

    return await asyncio.to_thread(
        lambda: {rule.id: widened(rule, names) for rule, names in zip(rules, found, strict=True)}
    )


def tally(
    traced: Mapping[str, Lineage],
    corrections: Mapping[str, Sequence[Evidence]],
    remarks: Iterable[Evidence],
    reviewed: Mapping[int, Sequence[datetime]],
) -> Counts:
    """Count pull requests. One that was reviewed on both sides of an adoption counts in both."""
    horizon = datetime.now(UTC) - REVIEWS_KEPT
    times: dict[int, list[datetime]] = defaultdict(list)
    for number, its_times in reviewed.items():
        times[number] += [at for at in its_times if at > horizon]
    for remark in remarks:  # An accepted finding comes with no review.
        times[remark.pull or 0].append(remark.at)
    firsts, lasts = (sorted(map(end, filter(None, times.values()))) for end in (min, max))
    periods, repeats = {}, {}
    for rule_id, lineage in traced.items():
        since, made = lineage.since, sorted(corrections.get(rule_id, ()), key=lambda e: e.at)
        earlier, later = [e for e in made if e.at < since], [e for e in made if e.at >= since]
        before = (0, 0) if lineage.is_older else (_pulls(earlier), bisect_left(firsts, since))
        periods[rule_id] = (*before, _pulls(later), len(lasts) - bisect_left(lasts, since))
        if later:
            repeats[rule_id] = tuple(each.id for each in later[-MAX_REPEATS:])
    return Counts(periods=periods, repeats=repeats)


def _pulls(remarks: Iterable[Evidence]) -> int:
    return len({remark.pull for remark in remarks})
