"""When a pull request is reviewed: at once by the checks, and then by a model in its own lane.

Both only store what they found. The findings job shows it, and posts the status.
"""

import re
from collections.abc import Iterable

from bot.access.audience import audience_of
from bot.access.team import team_of
from bot.base.bounded import bounded
from bot.base.fingerprints import stamp
from bot.findings.jobs import findings_job
from bot.findings.model import ChecksResult, ModelProgress, Record, ReviewedPull
from bot.findings.status import settle_status
from bot.findings.store import load_record, reviewed_pulls
from bot.forge import issues
from bot.forge.client import Forge
from bot.forge.deliveries import Delivery
from bot.forge.pulls import Pull
from bot.forge.reviews import react
from bot.publish.comments import is_marked
from bot.publish.statuses import pull_to_check
from bot.queue.due import Stamps
from bot.queue.wiring import FollowUp, Job, Synced, wiring
from bot.review.by_checks import run_checks, with_unread_checks
from bot.review.by_model import read_pull
from bot.review.pulls import PullReview
from bot.review.reading import folded
from bot.rulebook.model import CachedRepo, identity_of, repo_config
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_repos
from bot.rulebook.sync import cached_repo, org_rules, rulebook_of
from bot.rules.commands import commands_in
from bot.services import Services

CHECKS, MODEL, OPEN_PULLS = "checks", "model-review", "check-open-pulls"

RUNS = 3  # That each sweep grants a pull request that is left unread. Then it gets one a day.

_ASKS = re.compile(r"(?i)/rulekeeper\s+review\b")
_UNREVIEWED = ReviewedPull(head="")
_checked_with = Stamps("checks")


def _has_command(delivery: Delivery) -> bool:
    """An answer counts too: after a wipe, it needs its finding back."""
    body = delivery.comment
    return delivery.is_pull and "/rulekeeper" in body.lower() and not is_marked(body)


wiring.on_delivery(CHECKS, "pull_request", when=Delivery.may_change_what_lands)
wiring.on_delivery(CHECKS, "issue_comment", when=_has_command)
wiring.on_pull_activity(CHECKS)


@wiring.on_synced
async def on_synced(services: Services, synced: Synced) -> Iterable[Job]:
    now = _stamps(synced.org_rules, synced.repos)
    changed = await _checked_with.due(services.redis, synced.org, now, is_all=synced.sweep)
    with_model = [
        c.repo.id for c in synced.repos if repo_config(synced.org_rules, c.repo).model_review
    ]
    known = await reviewed_pulls.of_each(services.redis, with_model if synced.sweep else [])
    jobs = [
        Job(MODEL, synced.org, repo_id, number)
        for repo_id, pulls in known.items()
        for number, each in pulls.items()
        if each.model.state == "unfinished" and (each.model.runs < RUNS or synced.full)
    ]
    return [*jobs, Job(OPEN_PULLS, synced.org)] if changed else jobs


def _stamps(org: CachedRepo | None, repos: Iterable[CachedRepo]) -> dict[int, str]:
    """Hash all that decides which checks run in each repository. Empty if nothing is reviewed."""

    def with_checks(cached: CachedRepo | None) -> list[object]:
        files = cached.layer.files if cached else ()
        valid = [(f.path, f.blob) for f in files if any(r.checks for r in f.document.sections)]
        return [*valid, *cached.layer.with_unread_checks] if cached else []

    inherited, found = with_checks(org), {}
    shared = stamp(inherited, org and org.config_file, Rulebook(org).access_stamp)
    for cached in repos:
        repo, own = cached.repo, [(file.path, file.blob) for file in cached.layer.files]
        is_on = inherited or with_checks(cached) or repo_config(org, repo).model_review
        found[repo.id] = stamp(shared, own, identity_of(repo), audience_of(repo)) if is_on else ""
    return found


@wiring.job(OPEN_PULLS, per="org")
async def open_pulls(services: Services, job: Job, follow_up: FollowUp) -> None:
    """Check the open pull requests again wherever the checks have changed."""
    redis, org = services.redis, job.org
    now = _stamps(await org_rules(services, org), await load_repos(redis, org))
    changed = {repo_id: now[repo_id] for repo_id in await _checked_with.due(redis, org, now)}
    known = await reviewed_pulls.of_each(redis, [*changed])
    due = {(repo_id, number) for repo_id, pulls in known.items() for number in pulls}
    if any(changed.values()):
        found = issues.active_pulls(services.forge, org, None)
        due |= {(p.repo_id, p.number) async for p in found if changed.get(p.repo_id)}
    await follow_up(Job(CHECKS, org, *each) for each in sorted(due))
    await _checked_with.done(redis, org, changed)


async def _fail_unchecked(services: Services, job: Job) -> None:
    cached = await cached_repo(services, job.repo_id)
    if cached and (pull := await pull_to_check(services, cached.repo, job.number)):
        failure = "The checks could not be run. To try again, comment /rulekeeper review"
        failed = ReviewedPull(head=pull.head.sha, checks=ChecksResult(failure=failure))
        await reviewed_pulls(services.redis, job.repo_id).save(job.number, failed)
        await settle_status(services, pull.repo, job.number)


@wiring.job(CHECKS, give_up=_fail_unchecked, per="pull")
async def checks(services: Services, job: Job, follow_up: FollowUp) -> None:
    if (cached := await cached_repo(services, job.repo_id)) is None:
        return
    states = reviewed_pulls(services.redis, job.repo_id)
    known, rulebook = await states.all(), await rulebook_of(services, job.org)
    rules_stamp = _stamps(rulebook.source, [cached])[job.repo_id]
    if not (job.number in known or (rules_stamp and _is_reviewed(rulebook, cached))):
        return
    earlier, shown = known.pop(job.number, _UNREVIEWED), findings_job(*job[1:])
    if (pull := await pull_to_check(services, cached.repo, job.number)) is None:
        await states.forget(job.number)
    else:
        asked = await _last_request(services.forge, pull)
        inputs = stamp(pull.head.sha, pull.base.sha, rules_stamp, asked)
        if inputs != earlier.stamp:
            await _check(await PullReview.of(services, cached, pull), inputs, asked)
        is_due = (now := await states.get(job.number)) and now.model.state == "due"
        await follow_up([shown, job._replace(kind=MODEL)] if is_due else [shown])
    if not (pull and pull.head.sha == earlier.head):
        # The others with its former head may have failed only because of this one.
        await follow_up(shown._replace(number=n) for n in known if known[n].head == earlier.head)


def _is_reviewed(rulebook: Rulebook, cached: CachedRepo) -> bool:
    return (
        rulebook.config_for(cached.repo).model_review
        or any(rule.checks for rule in rulebook.rules_for(cached).rules)
        or bool(with_unread_checks(rulebook, cached))
    )


async def _check(review: PullReview, inputs: str, asked: int) -> None:
    services, pull, head = review.services, review.pull, review.pull.head.sha
    result, breaches = await run_checks(review)
    states = reviewed_pulls(services.redis, pull.repo.id)
    # The findings job must not see new findings beside the old head.
    async with services.lock(findings_job(pull.repo.org, pull.repo.id, pull.number).name):
        if breaches is not None:
            await review.record("check", [rule for rule in review.rules if rule.checks], breaches)
        earlier = await states.get(pull.number) or _UNREVIEWED
        model = await _model_progress(review, asked, earlier)
        now = ReviewedPull(head=head, stamp=inputs, asked=asked, checks=result, model=model)
        await states.save(pull.number, now)
    if asked > earlier.asked:
        await react(services.forge, pull.repo, asked, "eyes")


async def _model_progress(review: PullReview, asked: int, earlier: ReviewedPull) -> ModelProgress:
    pull = review.pull
    if not review.uses_model:
        await review.record("model")
        return ModelProgress()
    request = stamp(pull.head.sha, pull.base.ref, asked)
    if request == earlier.model.request:
        return earlier.model
    if await _may_reach_model(review.services.forge, pull, asked, earlier):
        note = "A model is still reading the change."
        return ModelProgress(request=request, state="due", note=note)
    return ModelProgress(note="No model reads it until a member comments /rulekeeper review")


async def _last_request(forge: Forge, pull: Pull) -> int:
    """Find the id of the team's last comment that says `/rulekeeper review`, or else 0."""
    comments = await issues.comments(forge, pull.repo, pull.number) if pull.comments else []
    ours = await forge.accounts()
    likely = [c for c in comments if c.user not in ours and _ASKS.search(c.body)]
    likely = [c for c in likely if not pull.repo.was_migrated(c.created_at)]
    team = await team_of(forge, pull.repo) if likely else ()
    for comment in reversed(likely):
        commands = await bounded(commands_in, comment.body) if comment.user.id in team else []
        if any(each.verb.rstrip(".!") == "review" and not each.under_quote for each in commands):
            return comment.id
    return 0


async def _may_reach_model(forge: Forge, pull: Pull, asked: int, earlier: ReviewedPull) -> bool:
    """A request for an outsider's pull request covers what had been pushed by then."""
    if pull.user in await forge.accounts() or pull.user.id in await team_of(forge, pull.repo):
        return True
    if asked <= earlier.asked:
        return False
    entries = await issues.timeline(forge, pull.repo, pull)
    return not any(entry.type == "pull_push" and entry.id > asked for entry in entries)


@wiring.job(MODEL, lane="review", per="pull")
async def model_review(services: Services, job: Job, follow_up: FollowUp) -> None:
    states = reviewed_pulls(services.redis, job.repo_id)
    state, cached = await states.get(job.number), await cached_repo(services, job.repo_id)
    if not (cached and state and state.model.state in ("due", "unfinished")):
        return
    pull = await pull_to_check(services, cached.repo, job.number)
    if not (pull and pull.head.sha == state.head):
        await follow_up([job._replace(kind=CHECKS)])
        return
    review, shown = await PullReview.of(services, cached, pull), findings_job(*job[1:])
    rules, reading, note = await read_pull(review)
    async with services.lock(shown.name):
        now = await states.get(job.number)
        if not (now and now.model.request == state.model.request):
            return
        record = await load_record(services.redis, job.repo_id, job.number) or Record()
        current = (f for f in record.findings if f.is_current and f.by == "check")
        checked = {(f.path, f.line, f.rule.id) for f in current if f.rule}
        breaches = [b for b in reading.breaches if (b.path, b.line, b.rule.id) not in checked]
        if rules:
            await review.record("model", rules, [*folded(breaches)], reading.unread)
        progress = ModelProgress(
            request=now.model.request,
            state="unfinished" if reading.unread else "done",
            note=note,
            runs=now.model.runs + (not reading.is_outage),
        )
        await states.save(job.number, now.model_copy(update={"model": progress}))
    await follow_up([shown])
