"""When a pull request is checked, and the check: read it, decide, write comment and status."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from bot.access.audience import is_public
from bot.access.team import team_of
from bot.base.bounded import TooCostly, allowance, bounded
from bot.changes.clone import Clone
from bot.changes.clones import on_clone
from bot.forge.deliveries import Delivery
from bot.forge.issues import Issue
from bot.forge.models import Repo
from bot.forge.pulls import STATUS_CONTEXT, Pull, pull_commits
from bot.forge.repos import find_branch
from bot.forge.tree import TreeTooLarge
from bot.forge.version import forge_version
from bot.publish.comments import ensure_comment, marker
from bot.publish.pull_branch import are_ours
from bot.publish.statuses import post_worst, pull_to_check
from bot.queue.wiring import FollowUp, Job, Synced, job_for, wiring
from bot.rulebook.history import in_force_after
from bot.rulebook.layers import numbers_ever_used
from bot.rulebook.model import CachedRepo, repo_config, scope_of
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_repo
from bot.rulebook.sync import cached_repo, confirmed, org_rules
from bot.services import Services
from bot.warnings import messages
from bot.warnings.cost_notes import cost_notes
from bot.warnings.generated import wanted_hashes
from bot.warnings.impact import with_impact
from bot.warnings.inspection import judge
from bot.warnings.model import CheckReport, PullChanges, Subject
from bot.warnings.new_checks import matches_today
from bot.warnings.reading import PullReading, read_base, read_pull
from bot.warnings.store import AlreadyRead, CheckedPull, checked_pulls, outdated
from bot.warnings.survey import agent_files_of

REVIEW = "review"
OTHER_BASES = "review-other-bases"

SECONDS = 1.8  # Of processor time, for all the texts of one pull request.


@dataclass(frozen=True)
class _Result:
    report: CheckReport
    changes: PullChanges | None = None
    reading: PullReading = field(default_factory=PullReading)


@wiring.on_delivery("pull_request")
def on_pull_request(delivery: Delivery) -> Iterable[Job]:
    if delivery.may_change_what_lands:
        yield job_for(REVIEW, delivery, delivery.number)


@wiring.on_delivery("issue_comment")
def on_warning_tampered_with(delivery: Delivery) -> Iterable[Job]:
    is_warning = delivery.comment and delivery.comment.body.startswith(marker(messages.TOPIC))
    if is_warning and delivery.action in ("edited", "deleted"):
        yield job_for(REVIEW, delivery, delivery.number)


@wiring.on_delivery("push")
def on_push_to_another_branch(delivery: Delivery) -> Iterable[Job]:
    branch = delivery.ref.removeprefix("refs/heads/")
    if branch not in (delivery.ref, delivery.repository.default_branch):
        yield job_for(OTHER_BASES, delivery)


@wiring.on_pull_activity
def on_found_by_sweep(org: str, pull: Issue) -> Iterable[Job]:
    yield Job(REVIEW, org, pull.repository.id, pull.number)


@wiring.on_synced
async def on_rules_changed(services: Services, synced: Synced) -> Iterable[Job]:
    due = await outdated(services.redis, synced.repos, synced.org_rules)
    return [Job(REVIEW, synced.org, repo_id, number) for repo_id, number in due]


async def fail_unchecked(services: Services, job: Job) -> None:
    """End a check that cannot be completed, so that nobody waits for its status."""
    if opened := await _open_pull(services, job.repo_id, job.number):
        cached, pull = opened
        result = _Result(CheckReport(unsure=messages.UNCHECKED))
        checked = _record(pull, result, cached, await org_rules(services, pull.repo.org))
        await _settle_status(services, pull.repo, job.number, checked)


@wiring.job(REVIEW, give_up=fail_unchecked)
async def review(services: Services, job: Job, follow_up: FollowUp) -> None:
    due = await _check_pull(services, job.repo_id, job.number)
    await follow_up([job._replace(number=number) for number in due])


@wiring.job(OTHER_BASES)
async def other_bases(services: Services, job: Job, follow_up: FollowUp) -> None:
    """No sync follows a push to another branch, and that branch may be a pull request's base."""
    pulls = await checked_pulls(services.redis, job.repo_id).all()
    cached = await load_repo(services.redis, job.repo_id)
    stacked = {n: pull for n, pull in pulls.items() if not pull.into_default_branch}
    for name in {pull.base for pull in stacked.values()}:
        branch = await find_branch(services.forge, cached.repo, name) if cached and name else None
        await follow_up(
            Job(REVIEW, job.org, job.repo_id, number)
            for number, pull in stacked.items()
            if pull.base == name and not (branch and branch.sha == pull.base_commit)
        )


async def _check_pull(services: Services, repo_id: int, number: int) -> set[int]:
    """Check a pull request. Returns those of its repository that need a check as a result."""
    known = await checked_pulls(services.redis, repo_id).all()
    earlier = known.pop(number, None)
    opened = await _open_pull(services, repo_id, number)
    due = set()
    if earlier and earlier.fails and not (opened and opened[1].head.sha == earlier.head):
        due = {other for other, checked in known.items() if checked.head == earlier.head}
    if opened is None:
        await checked_pulls(services.redis, repo_id).forget(number)
        return due
    cached, pull = opened
    org = await org_rules(services, pull.repo.org)
    result = await _result(services, pull, cached, org, earlier)
    report, checked = result.report, _record(pull, result, cached, org)
    # A failure must not wait for the comment, and a success must not come before it.
    if not report.fails and not await _is_overtaken(services, pull, result.reading):
        await _comment(services, pull, report, result.changes, org)
    due |= await _settle_status(services, pull.repo, number, checked)
    if report.fails:
        await _comment(services, pull, report, result.changes, org)

    # A sync that ended meanwhile could not yet see that this result depends on it.
    now, seen = await cached_repo(services, repo_id), (cached.layer.commit, pull.base.sha)
    if now and (
        checked.stamp != checked.stamp_for(now, await org_rules(services, pull.repo.org))
        or (checked.into_default_branch and now.layer.commit not in seen)
    ):
        due.add(number)
    return due


async def _is_overtaken(services: Services, pull: Pull, reading: PullReading) -> bool:
    """Whether it conflicts and is the bot's alone, which is then about to redo or close it."""
    has_conflict = any(outcome.has_conflict for outcome in reading.outcomes[:1])
    return has_conflict and await _is_untouched_own(services, pull)


async def _is_untouched_own(services: Services, pull: Pull) -> bool:
    forge, repo = services.forge, pull.repo
    return pull.user in await forge.accounts() and await are_ours(
        forge, repo, pull, await pull_commits(forge, repo, pull.number)
    )


def _record(pull: Pull, result: _Result, cached: CachedRepo, org: CachedRepo | None) -> CheckedPull:
    checked = CheckedPull(
        head=pull.head.sha,
        fails=result.report.fails,
        description=messages.status_text(result.report),
        has_rule_files=result.changes is not None,
        into_default_branch=pull.base.ref == pull.repo.default_branch,
        correct_blocks=result.report.correct_blocks,
        base=pull.base.ref,
        base_commit=pull.base.sha,
        base_files=result.reading.base_files,
        follows_base=result.reading.follows_base,
    )
    return checked.model_copy(update={"stamp": checked.stamp_for(cached, org)})


async def _open_pull(
    services: Services, repo_id: int, number: int
) -> tuple[CachedRepo, Pull] | None:
    cached = await cached_repo(services, repo_id)
    pull = await pull_to_check(services, cached.repo, number) if cached else None
    return (cached, pull) if cached and pull else None


async def _result(
    services: Services,
    pull: Pull,
    cached: CachedRepo,
    org: CachedRepo | None,
    earlier: CheckedPull | None,
) -> _Result:
    repo, known = pull.repo, await AlreadyRead.load(services.redis, pull.repo.id)
    ever_used = partial(numbers_ever_used, services, repo, pull.base.sha)

    async def check(clone: Clone) -> _Result:
        base = await read_base(clone, repo, pull.base.sha, agent_files_of(repo, org), known.imports)
        is_forgejo = repo.can_rebase and (await forge_version(services.forge)).name == "Forgejo"
        with allowance(repo.id, SECONDS):
            reading = await read_pull(clone, base, pull.head.sha, cached, ever_used, is_forgejo)
            # Rules that changed since do not make a block a hand edit.
            is_again = earlier and earlier.head == pull.head.sha
            accepted = earlier.correct_blocks if earlier and is_again else frozenset()
            report, changes = await _judged(services, repo, cached, org, reading, accepted)
        report = replace(report, is_partial=reading.is_partial, unsure=reading.unsure)
        return _Result(report, changes, reading)

    try:
        return await on_clone(services, repo, (pull.base.sha, pull.head.sha), check)
    except TreeTooLarge as limit:
        return _Result(CheckReport(too_large=str(limit)))
    except TooCostly as error:
        return _Result(CheckReport(too_large=error.limit))


async def _judged(
    services: Services,
    repo: Repo,
    cached: CachedRepo,
    org: CachedRepo | None,
    reading: PullReading,
    accepted: frozenset[str],
) -> tuple[CheckReport, PullChanges | None]:
    if not reading.outcomes:
        return CheckReport(), None
    rulebook = await confirmed(services, Rulebook(org), repo)
    inherited = rulebook.quotable_in(repo).inherited_by(repo)
    accepted |= await wanted_hashes(services, cached, rulebook, reading.outcomes[0])
    return await bounded(judge, reading.outcomes, inherited, accepted)


async def _comment(
    services: Services,
    pull: Pull,
    report: CheckReport,
    landed: PullChanges | None,
    org: CachedRepo | None,
) -> None:
    forge, repo = services.forge, pull.repo
    is_rules = scope_of(repo) == "org"
    always = is_public(repo) or is_rules or repo_config(org, repo).warn == "all"
    needs_a_look = report.something_is_wrong or report.changes_what_runs
    # The bot's own pull request says in its description what it changes.
    create = needs_a_look or (
        always and not report.is_empty and not await _is_untouched_own(services, pull)
    )
    if not (create or pull.comments):
        return
    if report.is_empty:
        text = messages.ONLY_THE_BLOCK if report.correct_blocks else messages.WITHDRAWN
    else:
        if is_rules and org and landed and pull.base.ref == repo.default_branch:
            report = await with_impact(services, *_versions(repo, org, landed), report)
        if landed and report.changes:
            with allowance(repo.id):
                notes = await _notes_on(services, pull, org, landed)
            report = replace(report, notes=notes)
        is_ours = pull.user in await forge.accounts()
        is_outsider = not is_ours and pull.user.id not in await team_of(forge, repo)
        subject = Subject(repo, pull.base.sha, pull.head.sha, pull.user.login, is_outsider)
        text = await bounded(messages.comment, report, subject)
    await ensure_comment(forge, repo, pull.number, messages.TOPIC, text, create)


async def _settle_status(
    services: Services, repo: Repo, number: int, checked: CheckedPull
) -> set[int]:
    """Record the result and post what follows. Returns other pull requests that need a check."""
    forge, head = services.forge, checked.head
    async with services.lock(f"review-status:{repo.id}:{head}"):
        await checked_pulls(services.redis, repo.id).save(number, checked)
        known = await checked_pulls(services.redis, repo.id).all()
        sharing = {n: each for n, each in known.items() if each.head == head} | {number: checked}
        order = sorted(sharing, key=lambda n: (not sharing[n].has_rule_files, n))
        results = {n: (sharing[n].fails, sharing[n].description) for n in order}
        return await post_worst(forge, repo, head, STATUS_CONTEXT, number, results)


def _versions(
    repo: Repo, org: CachedRepo | None, landed: PullChanges
) -> tuple[CachedRepo, CachedRepo]:
    """Give the repository's rules as they are in force before and after merging."""
    layer = in_force_after(landed.layer_before, landed.layer_after)
    if org is None or layer.scope == "repo":
        return CachedRepo(repo=repo, layer=landed.layer_before), CachedRepo(repo=repo, layer=layer)
    before = org.model_copy(update={"repo": repo, "layer": landed.layer_before})
    settings = org.config_file if landed.settings_after.error else landed.settings_after
    return before, before.model_copy(update={"layer": layer, "config_file": settings})


async def _notes_on(
    services: Services, pull: Pull, org: CachedRepo | None, landed: PullChanges
) -> tuple[str, ...]:
    """Write the paragraphs that need more than the pull request: cost, and what checks match."""
    versions = _versions(pull.repo, org, landed)
    if landed.layer_before.scope == "org":
        before, after = (Rulebook(version).rules_for(version) for version in versions)
        return await asyncio.to_thread(cost_notes, before, after, "that get these rules")
    visible = (await confirmed(services, Rulebook(org), pull.repo)).quotable_in(pull.repo)
    before, after = map(visible.rules_for, versions)
    matches = await matches_today(services, pull, before.rules, after.rules)
    return (*matches, *await asyncio.to_thread(cost_notes, before, after, "in this repository"))
