"""When a pull request is checked, and the check: read it, decide, write comment and status."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Self

from bot.access.audience import is_public
from bot.access.team import team_of
from bot.base.bounded import TooCostly, allowance, bounded
from bot.changes.clone import Clone
from bot.changes.clones import on_clone
from bot.forge.deliveries import Delivery
from bot.forge.pulls import STATUS_CONTEXT, Pull
from bot.forge.repos import commits_ahead, find_branch
from bot.forge.version import forge_version
from bot.publish.comments import ensure_comment, marker
from bot.publish.pull_branch import are_ours
from bot.publish.statuses import post_worst, pull_to_check
from bot.queue.wiring import FollowUp, Job, Synced, wiring
from bot.rulebook.layers import numbers_ever_used
from bot.rulebook.model import CachedRepo, repo_config, scope_of
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_repo
from bot.rulebook.sync import cached_repo, confirmed, org_rules
from bot.services import Services
from bot.warnings import messages
from bot.warnings.generated import wanted_hashes
from bot.warnings.inspection import judge
from bot.warnings.model import CheckReport, PullChanges, Subject
from bot.warnings.notes import with_notes
from bot.warnings.reading import PullReading, read_base, read_pull
from bot.warnings.store import CheckedPull, already_read, checked_pulls
from bot.warnings.survey import agent_files_of

REVIEW = "review"
OTHER_BASES = "review-other-bases"

SECONDS = 1.8  # Of processor time, for all the texts of one pull request.


def _tampers_with_warning(delivery: Delivery) -> bool:
    is_warning = delivery.comment.startswith(marker(messages.TOPIC))
    return is_warning and delivery.action in ("edited", "deleted")


wiring.on_delivery(REVIEW, "pull_request", when=Delivery.may_change_what_lands)
wiring.on_delivery(REVIEW, "issue_comment", when=_tampers_with_warning)
wiring.on_pull_activity(REVIEW)
wiring.on_delivery(OTHER_BASES, "push", when=Delivery.is_of_other_branch)


@wiring.on_synced
async def on_rules_changed(services: Services, synced: Synced) -> Iterable[Job]:
    known = await checked_pulls.of_each(services.redis, [each.repo.id for each in synced.repos])
    return [
        Job(REVIEW, synced.org, cached.repo.id, number)
        for cached in synced.repos
        for number, checked in known.get(cached.repo.id, {}).items()
        if checked.stamp != checked.stamp_for(cached, synced.org_rules)
    ]


async def fail_unchecked(services: Services, job: Job) -> None:
    """End a check that cannot be completed, so that nobody waits for its status."""
    if check := await _Check.of(services, job):
        await check.settle_status()


@wiring.job(REVIEW, give_up=fail_unchecked, per="pull")
async def review(services: Services, job: Job, follow_up: FollowUp) -> None:
    known = await checked_pulls(services.redis, job.repo_id).all()
    earlier, due = known.pop(job.number, None), set[int]()
    if check := await _Check.of(services, job):
        due = await check.run(earlier)
    else:
        await checked_pulls(services.redis, job.repo_id).forget(job.number)
    # The others with its former head may have failed only because of this one.
    if earlier and earlier.fails and not (check and check.pull.head.sha == earlier.head):
        due |= {other for other, checked in known.items() if checked.head == earlier.head}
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


class _Check:
    def __init__(
        self, services: Services, pull: Pull, cached: CachedRepo, org: CachedRepo | None
    ) -> None:
        self.services, self.pull, self.repo = services, pull, pull.repo
        self.cached, self.org = cached, org
        self.reading, self.report = PullReading(), CheckReport(unsure=messages.UNCHECKED)
        self.landed: PullChanges | None = None  # What the report is about.
        self.wants_comment = False

    @classmethod
    async def of(cls, services: Services, job: Job) -> Self | None:
        """Start the check of a pull request, if that is open."""
        cached = await cached_repo(services, job.repo_id)
        if not (cached and (pull := await pull_to_check(services, cached.repo, job.number))):
            return None
        return cls(services, pull, cached, await org_rules(services, pull.repo.org))

    async def run(self, earlier: CheckedPull | None) -> set[int]:
        """Returns the pull requests of the repository that need a check as a result."""
        services, pull = self.services, self.pull
        # Rules that changed since the last check do not make a block a hand edit.
        accepted = earlier.correct_blocks if earlier and earlier.head == pull.head.sha else ()
        decide = partial(self._decide, {*accepted})
        try:
            await on_clone(services, self.repo, (pull.base.sha, pull.head.sha), decide)
        except TooCostly as error:
            self.report = CheckReport(unsure=messages.TOO_LARGE.format(error.limit))
        self.wants_comment = await self._wants_comment()
        # A failure must not wait for the comment, and a success must not come before it.
        if not self.report.fails:
            await self._comment()
        due = await self.settle_status()
        if self.report.fails:
            await self._comment()
        return due | {pull.number} if await self._missed_a_sync() else due

    async def _decide(self, accepted: set[str], clone: Clone) -> None:
        services, repo, cached = self.services, self.repo, self.cached
        base_sha, head = self.pull.base.sha, self.pull.head.sha
        known = await already_read.load(services.redis, repo.id)
        base = await read_base(clone, repo, base_sha, agent_files_of(repo, self.org), known.imports)
        is_forgejo = repo.can_rebase and (await forge_version(services.forge)).name == "Forgejo"
        ever_used = partial(numbers_ever_used, services, repo, base_sha)
        with allowance(repo.id, SECONDS):
            reading = await read_pull(clone, base, head, cached, ever_used, is_forgejo)
            report = CheckReport()
            if outcomes := reading.outcomes:
                rulebook = await confirmed(services, Rulebook(self.org), repo)
                inherited = rulebook.quotable_in(repo).inherited_by(repo)
                wanted = accepted | await wanted_hashes(services, cached, rulebook, outcomes[0])
                report, self.landed = await bounded(judge, outcomes, inherited, wanted)
        self.report = replace(report, is_partial=reading.is_partial, unsure=reading.unsure)
        self.reading = reading

    async def _wants_comment(self) -> bool:
        forge, repo, pull, report = self.services.forge, self.repo, self.pull, self.report
        runs = report.changes_what_runs
        if report.fails or report.hidden or (runs and not report.may_be_outdated):
            return True
        warn = repo_config(self.org, repo).warn
        always = is_public(repo) or scope_of(repo) == "org" or warn == "all"
        if not (report.concerns or runs or (always and report.changes)):
            return False
        # The bot's own pull request says in its description what it changes, and is redone when
        # rules or files change under it.
        is_untouched_own = pull.user in await forge.accounts() and await are_ours(
            forge, repo, pull, await commits_ahead(forge, repo, pull.head.sha, pull.base.sha)
        )
        return not is_untouched_own

    async def _comment(self) -> None:
        forge, repo, pull, report = self.services.forge, self.repo, self.pull, self.report
        if not (self.wants_comment or pull.comments):
            return
        if report.is_empty:
            text = messages.ONLY_THE_BLOCK if report.correct_blocks else messages.WITHDRAWN
        else:
            if self.landed:
                report = await with_notes(self.services, pull, self.org, self.landed, report)
            is_ours = pull.user in await forge.accounts()
            is_outsider = not is_ours and pull.user.id not in await team_of(forge, repo)
            subject = Subject(repo, pull.base.sha, pull.head.sha, pull.user.login, is_outsider)
            text = await bounded(messages.comment, report, subject)
        await ensure_comment(forge, repo, pull.number, messages.TOPIC, text, self.wants_comment)

    def _record(self) -> CheckedPull:
        checked = CheckedPull(
            head=self.pull.head.sha,
            fails=self.report.fails,
            description=messages.status_text(self.report, self.wants_comment),
            has_rule_files=self.landed is not None,
            into_default_branch=self.pull.base.ref == self.repo.default_branch,
            correct_blocks=self.report.correct_blocks,
            base=self.pull.base.ref,
            base_commit=self.pull.base.sha,
            base_files=self.reading.base_files,
            follows_base=self.reading.follows_base,
        )
        return checked.model_copy(update={"stamp": checked.stamp_for(self.cached, self.org)})

    async def settle_status(self) -> set[int]:
        """Record the result and post the status. Returns other pull requests that need a check."""
        services, repo, number, checked = self.services, self.repo, self.pull.number, self._record()
        records, head = checked_pulls(services.redis, repo.id), checked.head
        async with services.lock(f"review-status:{repo.id}:{head}"):
            await records.save(number, checked)
            sharing = {n: each for n, each in (await records.all()).items() if each.head == head}
            sharing[number] = checked
            order = sorted(sharing, key=lambda n: (not sharing[n].has_rule_files, n))
            results = {n: (sharing[n].fails, sharing[n].description) for n in order}
            return await post_worst(services.forge, repo, head, STATUS_CONTEXT, number, results)

    async def _missed_a_sync(self) -> bool:
        """A sync that ended during the check could not yet see that the result depends on it."""
        checked, seen = self._record(), (self.cached.layer.commit, self.pull.base.sha)
        if (now := await cached_repo(self.services, self.repo.id)) is None:
            return False
        has_moved = checked.into_default_branch and now.layer.commit not in seen
        org = await org_rules(self.services, self.repo.org)
        return has_moved or checked.stamp != checked.stamp_for(now, org)
