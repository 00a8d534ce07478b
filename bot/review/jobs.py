"""When a pull request is reviewed: at once by the checks, and then by a model in its own lane.

Both only store what they found. The findings job shows it, and posts the status.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import islice

import structlog

from bot.access.audience import audience_of
from bot.access.team import team_of
from bot.base.bounded import TooCostly, bounded
from bot.base.fingerprints import stamp
from bot.base.wording import count
from bot.findings.jobs import findings_job
from bot.findings.model import Claim, GivenReview, ReviewedPull
from bot.findings.reconcile import record_round
from bot.findings.status import settle_status
from bot.findings.store import load_record, reviewed_pulls
from bot.forge import issues
from bot.forge.client import Forge
from bot.forge.deliveries import Delivery
from bot.forge.issues import Issue
from bot.forge.pulls import Pull
from bot.forge.reviews import react
from bot.forge.tree import TreeTooLarge
from bot.model.answers import RedisAnswers
from bot.publish.statuses import pull_to_check
from bot.queue.due import Stamps
from bot.queue.wiring import FollowUp, Job, Synced, job_for, wiring
from bot.review.claims import Claims
from bot.review.excerpts import rules_to_read
from bot.review.pulls import files_for_model, run_checks
from bot.review.reading import Reading, folded, read_change
from bot.rulebook.consent import may_read, model_for
from bot.rulebook.instructions import instructions_of
from bot.rulebook.model import CachedRepo, identity_of, repo_config
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_repos
from bot.rulebook.sync import cached_repo, confirmed, org_rules, rulebook_of
from bot.rulebook.tallies import load_tallies
from bot.rules.commands import commands_in
from bot.rules.model import Rule
from bot.services import Services
from bot.store.keys import PREFIX

CHECKS, MODEL, OPEN_PULLS = "checks", "model-review", "check-open-pulls"

MAX_FINDINGS = 200  # Of the checks, and as many of the model.
TOKENS_A_RUN = 60_000
RUNS = 3  # That each sweep grants a pull request that is left unread. Then it gets one a day.
ANSWERS_KEPT_SECONDS = 30 * 86_400

_ASKS = re.compile(r"(?i)/rulekeeper\s+review\b")
_checked_with = Stamps("checks")


@wiring.on_delivery("pull_request")
def on_pull_request(delivery: Delivery) -> Iterable[Job]:
    if delivery.may_change_what_lands:
        yield job_for(CHECKS, delivery, delivery.number)


@wiring.on_delivery("issue_comment")
def on_command(delivery: Delivery) -> Iterable[Job]:
    # An answer counts too: after a wipe, it needs its finding back.
    body = delivery.comment.body.lower() if delivery.comment and delivery.is_pull else ""
    if "/rulekeeper" in body and not body.startswith("<!-- rulekeeper:"):
        yield job_for(CHECKS, delivery, delivery.number)


@wiring.on_pull_activity
def on_found_by_sweep(org: str, pull: Issue) -> Iterable[Job]:
    yield Job(CHECKS, org, pull.repository.id, pull.number)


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
        if each.model == "unfinished" and (each.model_runs < RUNS or synced.full)
    ]
    return [*jobs, Job(OPEN_PULLS, synced.org)] if changed else jobs


def _stamps(org: CachedRepo | None, repos: Iterable[CachedRepo]) -> dict[int, str]:
    """Hash all that decides which checks run in each repository. Empty if nothing is reviewed."""

    def with_checks(cached: CachedRepo | None) -> list[object]:
        files = cached.layer.files if cached else ()
        return [(f.path, f.blob) for f in files if any(r.checks for r in f.document.sections)]

    inherited, found = with_checks(org), {}
    shared = stamp(inherited, org and org.config_file, Rulebook(org).access_stamp)
    for cached in repos:
        repo, own = cached.repo, [(file.path, file.blob) for file in cached.layer.files]
        is_on = inherited or with_checks(cached) or repo_config(org, repo).model_review
        found[repo.id] = stamp(shared, own, identity_of(repo), audience_of(repo)) if is_on else ""
    return found


@wiring.job(OPEN_PULLS)
async def open_pulls(services: Services, job: Job, follow_up: FollowUp) -> None:
    """Check the open pull requests again wherever the checks have changed."""
    redis, org = services.redis, job.org
    now = _stamps(await org_rules(services, org), await load_repos(redis, org))
    changed = {repo_id: now[repo_id] for repo_id in await _checked_with.due(redis, org, now)}
    known = await reviewed_pulls.of_each(redis, [*changed])
    due = {(repo_id, number) for repo_id, pulls in known.items() for number in pulls}
    if any(changed.values()):
        found = issues.active_pulls(services.forge, org, None)
        due |= {(p.repository.id, p.number) async for p in found if changed.get(p.repository.id)}
    await follow_up(Job(CHECKS, org, *each) for each in sorted(due))
    await _checked_with.all_done(redis, org, changed)


async def _fail_unchecked(services: Services, job: Job) -> None:
    cached = await cached_repo(services, job.repo_id)
    if cached and (pull := await pull_to_check(services, cached.repo, job.number)):
        failure = "The checks could not be run. To try again, comment /rulekeeper review"
        failed = ReviewedPull(head=pull.head.sha, failure=failure)
        await reviewed_pulls(services.redis, job.repo_id).save(job.number, failed)
        await settle_status(services, pull.repo, job.number)


@wiring.job(CHECKS, give_up=_fail_unchecked)
async def checks(services: Services, job: Job, follow_up: FollowUp) -> None:
    if (cached := await cached_repo(services, job.repo_id)) is None:
        return
    states = reviewed_pulls(services.redis, job.repo_id)
    known, rulebook = await states.all(), await rulebook_of(services, cached.repo.org)
    earlier, rules_stamp = known.pop(job.number, None), _stamps(rulebook.source, [cached])
    uses_model = rulebook.config_for(cached.repo).model_review
    has_checks = rules_stamp[job.repo_id] and any(
        r.checks for r in rulebook.rules_for(cached).rules
    )
    if not (earlier or has_checks or uses_model):
        return
    pull, shown = await pull_to_check(services, cached.repo, job.number), findings_job(*job[1:])
    if pull is None:
        await states.forget(job.number)
    else:
        asked = await _last_request(services.forge, pull)
        inputs = stamp(pull.head.sha, pull.base.sha, rules_stamp, asked)
        if not (earlier and earlier.stamp == inputs):
            request = stamp(pull.head.sha, pull.base.ref, asked)
            state = ReviewedPull(head=pull.head.sha, stamp=inputs, asked=asked, request=request)
            await _check(services, cached, rulebook, pull, state, shown)
        is_due = (now := await states.get(job.number)) and now.model == "due"
        await follow_up([shown, job._replace(kind=MODEL)] if is_due else [shown])
    # The others with its former head may have failed only because of this one.
    left = earlier.head if earlier and not (pull and pull.head.sha == earlier.head) else None
    await follow_up(shown._replace(number=n) for n, each in known.items() if each.head == left)


async def _check(
    services: Services,
    cached: CachedRepo,
    whole: Rulebook,
    pull: Pull,
    state: ReviewedPull,
    shown: Job,
) -> None:
    whole = await confirmed(services, whole, pull.repo)
    claims = Claims(pull, whole.quotable_in(pull.repo))
    merged = claims.rulebook.rules_for(cached)
    rules = [rule for rule in merged.rules if rule.checks]
    found, failure, note = None, "", ""
    try:
        breaches = await run_checks(services, cached, whole, pull, rules) if rules else []
        found = [*islice(claims.of(breaches), MAX_FINDINGS)]
        if len(breaches) > MAX_FINDINGS:
            failure = f"{len(breaches):,} lines break a rule. The first {MAX_FINDINGS} are listed."
    except (TooCostly, TreeTooLarge) as error:
        limit = error.limit if isinstance(error, TooCostly) else error
        failure = f"Too large to check: it takes {limit}. Split this pull request."
    uses_model, run = whole.config_for(pull.repo).model_review, {rule.id for rule in merged.rules}
    files = [f for each in (cached, claims.rulebook.source) if each for f in each.layer.files]
    if any(r.id not in run and (r.checks or uses_model) for r in whole.rules_for(cached).rules):
        note = "Some shared rules were not run, since they may not be quoted here."
    elif any(f.document.error and not f.document.last_valid for f in files):
        note = "An invalid rule file on the default branch was not run."
    update = {
        "has_checks": bool(rules),
        "has_findings": bool(found),
        "failure": failure,
        "note": note,
    }

    states = reviewed_pulls(services.redis, pull.repo.id)
    async with services.lock(shown.name):
        earlier = await states.get(pull.number)
        if found is not None:
            await _record(services, claims, "check", rules, found)
        if not uses_model:
            await _record(services, claims, "model", [], [])
        elif earlier and earlier.model and earlier.request == state.request:
            update |= earlier.model_dump(include={"model", "model_note", "model_runs"})
        elif await _may_reach_model(services.forge, pull, state.asked, earlier):
            update |= {"model": "due", "model_note": "A model is still reading the change."}
        else:
            update["model_note"] = "No model reads it until a member comments /rulekeeper review"
        await states.save(pull.number, state.model_copy(update=update))
    if state.asked > (earlier.asked if earlier else 0):
        await react(services.forge, pull.repo, state.asked, "eyes")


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


async def _may_reach_model(
    forge: Forge, pull: Pull, asked: int, earlier: ReviewedPull | None
) -> bool:
    """A request for an outsider's pull request covers what had been pushed by then."""
    if pull.user in await forge.accounts() or pull.user.id in await team_of(forge, pull.repo):
        return True
    if asked <= (earlier.asked if earlier else 0):
        return False
    entries = await issues.timeline(forge, pull.repo, pull)
    return not any(entry.type == "pull_push" and entry.id > asked for entry in entries)


@wiring.job(MODEL, "review")
async def model_review(services: Services, job: Job, follow_up: FollowUp) -> None:
    states = reviewed_pulls(services.redis, job.repo_id)
    state, cached = await states.get(job.number), await cached_repo(services, job.repo_id)
    if not (cached and state and state.model in ("due", "unfinished")):
        return
    pull = await pull_to_check(services, cached.repo, job.number)
    if not (pull and pull.head.sha == state.head):
        await follow_up([job._replace(kind=CHECKS)])
        return
    whole = await confirmed(services, await rulebook_of(services, job.org), pull.repo)
    claims = Claims(pull, whole.quotable_in(pull.repo))
    rules, reading, note = await _read(services, cached, whole, claims)

    shown = findings_job(*job[1:])
    async with services.lock(shown.name):
        now = await states.get(job.number)
        if not (now and now.model and now.request == state.request):
            return
        record = await load_record(services.redis, job.repo_id, job.number)
        current = [finding for finding in record.findings if finding.is_current] if record else []
        checked = {(f.path, f.line, f.rule.id) for f in current if f.by == "check" and f.rule}
        breaches = [b for b in reading.breaches if (b.path, b.line, b.rule.id) not in checked]
        found = [*islice(claims.of(folded(breaches), rules), MAX_FINDINGS)]
        if rules:
            await _record(services, claims, "model", rules, found, reading.unread)
        update = {
            "model": "unfinished" if reading.unread else "done",
            "model_note": note,
            "model_runs": now.model_runs + (not reading.is_outage),
        }
        await states.save(job.number, now.model_copy(update=update))
    await follow_up([shown])


async def _read(
    services: Services, cached: CachedRepo, whole: Rulebook, claims: Claims
) -> tuple[list[Rule], Reading, str]:
    """Give the rules that the model had, what it found, and what the status must say of it."""
    repo, source, nothing = claims.pull.repo, whole.source, Reading([], [])
    merged = claims.rulebook.rules_for(cached).rules
    shares = bool(source and may_read(source, source.repo))
    others = [source.repo] if source and shares else []
    if (model := model_for(services, "review", source, repo, *others)) is None:
        return [], nothing, "No model read the change: the bot's operator has set up none."
    allowed = [rule for rule in merged if shares or rule.scope == "repo"]
    instructions = await instructions_of(services, cached)
    tallies = (await load_tallies(services.redis, [repo.id]))[repo.id]
    rules = [
        rule
        for rule in rules_to_read(allowed, instructions.rules, cached.layer)
        if not any(tally.silences(rule.title, rule.body) for tally in tallies)
    ]
    # Answers that private rules went into are of no use once those may not be quoted here.
    audience = any(map(claims.rulebook.private_home, rules))
    prefix = f"{PREFIX}review:answers:{repo.id}:{audience:d}"
    cache = RedisAnswers(services.redis, prefix, ANSWERS_KEPT_SECONDS)
    try:
        files = await files_for_model(services, cached, claims.pull)
        reading = await read_change(model, cache, files, rules, TOKENS_A_RUN)
    except (TooCostly, TreeTooLarge):
        return [], nothing, "The change is too large for the model."
    if reading.unread:
        structlog.get_logger().warning("review left unfinished", reason=reading.why)
        return rules, reading, f"The model has not read {count(len(reading.unread), 'file')} yet."
    if instructions.unread or len(allowed) < len(merged):
        lacking = "some instructions" if instructions.unread else "the shared rules"
        return rules, reading, f"A model has read the change, but without {lacking}."
    return rules, reading, "A model has read the change."


async def _record(
    services: Services,
    claims: Claims,
    by: str,
    rules: Sequence[Rule],
    found: list[Claim],
    unread: Sequence[str] = (),
) -> None:
    pull = claims.pull
    # A clean pull request then costs no look at its conversation.
    if found or pull.comments or await load_record(services.redis, pull.repo.id, pull.number):
        given = tuple(map(claims.given, rules))
        review = GivenReview(reviewer=by, commit=pull.head.sha, rules=given)
        await record_round(services, pull.repo, pull.number, review, found, review.commit, unread)
