"""Makes a pull request's decisions, tallies and comment agree with its conversation."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from bot.access.callers import Refusal
from bot.access.team import team_of
from bot.base.bounded import bounded
from bot.evidence.store import record_finding_decision
from bot.findings.answers import Answer, Mistake, answers_in, decide, with_decisions
from bot.findings.commands import mentions_finding
from bot.findings.lines import as_answers, publish_lines
from bot.findings.messages import TOPIC, findings_comment, last_number_in
from bot.findings.model import Claim, Decision, Finding, GivenReview, Record
from bot.findings.numbering import OWN_REVIEWERS, Taken, add_round
from bot.findings.privacy import cited_repositories, for_audience
from bot.findings.seal import Seal
from bot.findings.status import settle_status
from bot.findings.store import change_record, load_record, quoting, reviewed_pulls
from bot.forge import issues
from bot.forge.client import NotFound
from bot.forge.models import Repo
from bot.forge.pulls import find_pull
from bot.forge.repos import repo_by_id
from bot.forge.reviews import LineComment, all_line_comments
from bot.publish.comments import ensure_comment, marker
from bot.rulebook.sync import confirmed, rulebook_of
from bot.rulebook.tallies import RuleTally, add_up, save_tallies
from bot.services import Services
from bot.store.events import record_event

MAX_FINDINGS_A_PULL = 500  # Of agents.
PLAUSIBLE_NUMBERS = 100_000  # Above this an answer is a slip, not a sign of an earlier finding.

Mine = Callable[[], Awaitable[None]]


@dataclass(frozen=True)
class Conversation:
    answers: list[Answer]  # The team's, and those of former members that still stand.
    team: frozenset[int]  # Asked for only when somebody answered.
    taken: Taken
    line_comments: list[LineComment]  # Read only where the bot has findings of its own.


def _seal(services: Services, repo: Repo, pull: int) -> Seal:
    return Seal(services.settings.webhook_secret.get_secret_value(), repo.id, pull)


async def read_conversation(
    services: Services, repo: Repo, pull: int, record: Record | None = None
) -> Conversation:
    """Only the team's comments are parsed, and those in which a former member decided."""
    forge, lines = services.forge, []
    bot, comments = await forge.accounts(), await issues.comments(forge, repo, pull)
    ours = [c for c in comments if c.user in bot and c.body.startswith(marker(TOPIC))]
    keys = _seal(services, repo, pull).keys_in(ours[0].body) if ours else {}
    if record and any(finding.key for finding in record.findings):
        lines = await all_line_comments(forge, repo, pull)
        comments += as_answers(lines, bot, record)
    likely = [c for c in comments if c.user not in bot and mentions_finding(c.body)]
    likely = [c for c in likely if not repo.was_migrated(c.created_at)]
    team = await team_of(forge, repo) if likely else frozenset()
    decided = {f.decision.url for f in record.findings if f.decision} if record else ()
    heard = [c for c in likely if c.user.id in team or c.html_url in decided]
    answers = await bounded(answers_in, heard, bot) if heard else []
    shown_up_to = max((last_number_in(c.body) for c in ours), default=0)
    numbers = (n for each in answers for n in each.command.numbers if n < PLAUSIBLE_NUMBERS)
    return Conversation(answers, team, Taken(shown_up_to, frozenset(numbers), keys), lines)


async def record_round(
    services: Services,
    repo: Repo,
    pull: int,
    review: GivenReview,
    claims: list[Claim],
    head: str,
    unread: Sequence[str] = (),
) -> tuple[Record, list[Finding]]:
    """Number a review's claims and store them. Safe to repeat. Raises `Refusal`."""
    taken = (await read_conversation(services, repo, pull)).taken
    record, numbers = Record(), list[int]()

    def change(stored: Record | None) -> Record | None:
        nonlocal record, numbers
        # A slow run on an earlier commit must not undo the round that overtook it.
        earlier = [(each.reviewer, each.commit) for each in (stored or Record()).reviews]
        if review.commit != head and (review.reviewer, head) in earlier:
            message = f"This reviewer has already reported on the newer commit {head[:7]}."
            raise Refusal(409, "outdated", message)
        record, numbers = add_round(stored, review, claims, taken, services.forge.clock(), unread)
        if sum(not finding.key for finding in record.findings) > MAX_FINDINGS_A_PULL:
            message = f"A pull request holds at most {MAX_FINDINGS_A_PULL} findings in all."
            raise Refusal(409, "too_many_findings", message)
        # A clean review leaves no record, and so no comment, unless there is one to correct.
        is_correction = record.lost_up_to and review.reviewer not in OWN_REVIEWERS
        return record if record.findings or is_correction else None

    await change_record(services.redis, repo.id, pull, change)
    found = {finding.number: finding for finding in record.findings}
    # The stored citation may be another reviewer's, of a rule that this one cannot read.
    numbered = zip(numbers, claims, strict=True)
    return record, [found[number].model_copy(update=dict(claim)) for number, claim in numbered]


async def reconcile(services: Services, repo_id: int, pull: int, mine: Mine) -> None:
    record = await load_record(services.redis, repo_id, pull)
    reviewed = await reviewed_pulls(services.redis, repo_id).get(pull)
    if record is None:
        # Also after a wipe, when the old comment is all that is left and so stays as it is.
        await quoting(services.redis, repo_id).forget(pull)
    repo = await repo_by_id(services.forge, repo_id) if record or reviewed else None
    if repo is None or not services.settings.serves(repo.org) or not repo.takes_pull_requests:
        return None
    if record is None:
        return await settle_status(services, repo, pull)
    try:
        conversation = await read_conversation(services, repo, pull, record)
    except NotFound:  # An owner deleted the pull request, and the answers with it.
        await apply_decisions(services, repo, pull, record, {}, mine)
        await quoting(services.redis, repo_id).forget(pull)
        return None
    decisions, mistakes = decide(record, conversation.answers, conversation.team)
    record = await apply_decisions(services, repo, pull, record, decisions, mine)
    # New line comments wait for the model's, so that all come in one review.
    head = reviewed.head if reviewed and reviewed.model != "due" else ""
    try:
        await _publish(services, repo, pull, record, mistakes, conversation.line_comments, head)
    finally:  # A comment that cannot be written must not keep the status from failing.
        await settle_status(services, repo, pull)


async def _publish(
    services: Services,
    repo: Repo,
    pull: int,
    record: Record,
    mistakes: list[Mistake],
    line_comments: list[LineComment],
    head: str,
) -> None:
    redis = services.redis
    source_id = await _quotable_source(services, repo, record)
    if source_id:  # Noted before the write and cleared after it, so no such comment is missed.
        await quoting(redis, repo.id).save(pull, source_id)
    visible = for_audience(record, {repo.id, source_id or repo.id})
    text = findings_comment(repo, visible, mistakes) + _seal(services, repo, pull).line_for(record)
    # A comment that a person deleted comes back only when a review has something new to say.
    # While a check fails it always does, since the status points to it.
    is_failing = any(finding.by == "check" and finding.is_open for finding in record.findings)
    is_news = record.shown_revision != record.revision or is_failing
    await ensure_comment(services.forge, repo, pull, TOPIC, text, create=is_news)
    await publish_lines(services.forge, repo, pull, visible, line_comments, head)
    if not source_id:
        await quoting(redis, repo.id).forget(pull)
    shown = {"shown_revision": record.revision}
    if head:
        shown["commented_up_to"] = record.last_number
    await change_record(redis, repo.id, pull, lambda now: now and now.model_copy(update=shown))


async def _quotable_source(services: Services, repo: Repo, record: Record) -> int | None:
    """The id of `.rules`, if the record names its rules and the comment may too."""
    rulebook = await rulebook_of(services, repo.org)
    source = rulebook.source
    if source is None or source.repo.id not in cited_repositories(record) - {repo.id}:
        return None
    return source.repo.id if (await confirmed(services, rulebook, repo)).may_quote(repo) else None


def tallies_of(record: Record, pull: int) -> list[RuleTally]:
    """A waiver says nothing for or against a rule. A finding that was since fixed still counts."""
    tallies = []
    for finding in record.findings:
        rule, verdict = finding.rule, finding.decision and finding.decision.verdict
        rejected_pulls = [pull] if verdict == "rejected" else []
        is_wrong_model = rejected_pulls and finding.by == "model"
        is_gone = finding.is_fixed if finding.key else not finding.is_current
        if rule:
            tally = RuleTally(
                rule_id=rule.id,
                title=rule.title,
                scope=rule.scope,
                raised=1,
                fixed=int(is_gone and not rejected_pulls),
                accepted=int(verdict == "accepted"),
                rejected=len(rejected_pulls),
                rejected_pulls=rejected_pulls,
                model_rejections=((rule.wording, pull),) if is_wrong_model else (),
            )
            tallies.append(tally)
    return add_up(tallies)


async def apply_decisions(
    services: Services,
    repo: Repo,
    pull: int,
    before: Record,
    decisions: dict[int, Decision],
    mine: Mine,
) -> Record:
    """The record is written last, so a run that died is done again in full."""
    redis, after = services.redis, with_decisions(before, decisions)
    await save_tallies(redis, repo.id, pull, tallies_of(after, pull))
    changed = {
        f.number: f.decision for f in before.findings if f.decision != decisions.get(f.number)
    }
    if not changed:
        return after
    # Evidence can be quoted in a proposal later, when the repository's audience may be wider.
    taught = [
        finding
        for finding in for_audience(after, {repo.id}).findings
        if finding.number in changed
        and not finding.key  # The bot does not learn from its own words.
        and (_accepts(finding.decision) or _accepts(changed[finding.number]))
    ]
    if taught:
        await _teach(services, repo, pull, taught)
        await mine()
    await change_record(redis, repo.id, pull, lambda now: now and with_decisions(now, decisions))
    for finding in after.findings:
        if finding.number in changed:
            await _log(services, repo, pull, finding)
    return after


def _accepts(decision: Decision | None) -> bool:
    return decision is not None and decision.verdict == "accepted"


async def _teach(services: Services, repo: Repo, number: int, findings: list[Finding]) -> None:
    pull = await find_pull(services.forge, repo, number)
    comments = await issues.comments(services.forge, repo, number)
    writers = {each.id: f"user:{each.user.id}" for each in comments if each.user}
    for finding in findings:
        decision = finding.decision
        await record_finding_decision(
            services.redis,
            repo.id,
            branch=pull.base.label if pull else repo.default_branch,
            pull=number,
            finding_id=finding.id,
            path=finding.path,
            text=finding.text,
            accepted=_accepts(decision),
            person=writers.get(decision.comment_id, "") if decision else "",
            url=decision.url if decision else "",
            at=decision.at if decision else finding.reported_at,
        )


async def _log(services: Services, repo: Repo, pull: int, finding: Finding) -> None:
    decision = finding.decision
    await record_event(
        services.redis,
        repo.id,
        "finding_decided",
        pull=pull,
        finding=finding.id,
        rule=finding.rule.id if finding.rule else None,
        decision=decision.verdict if decision else "withdrawn",
        by=decision.by if decision else None,
    )
