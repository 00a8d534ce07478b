"""Decides what on a pull request is evidence, and keeps the stored evidence equal to that."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from redis.asyncio import Redis

from bot.access.team import team_of
from bot.base.bounded import TooCostly, bounded
from bot.base.redaction import redact
from bot.evidence.model import (
    MAX_EVIDENCE_TEXT,
    OBSERVATIONS_KEPT,
    REVIEWS_KEPT,
    Evidence,
    PullReading,
    pooled_id,
    storable,
)
from bot.evidence.store import (
    KEPT_SECONDS,
    change_evidence,
    find_evidence,
    ignored_in,
    load_evidence,
    load_progress,
    mark_reviewed,
    note_progress,
    pulls_key,
    stage_changes,
)
from bot.forge import issues, reviews
from bot.forge.issues import IssueComment
from bot.forge.models import Accounts, Repo, User
from bot.forge.pulls import Pull, find_pull, pulls_by_activity
from bot.forge.reviews import LineComment, Review
from bot.learning.commands import (
    REMEMBER,
    REMEMBER_ORG,
    TOPIC,
    CommandAnswer,
    Said,
    answer_comment,
    read_commands,
)
from bot.learning.lifecycle import verdicts_on_text
from bot.proposals.model import BRANCH_PREFIX
from bot.proposals.proposer import why_not_quoted
from bot.proposals.verdicts import load_verdicts
from bot.publish.comments import keep_comment
from bot.rulebook.model import repo_config, scope_of
from bot.rulebook.sync import SETTLING, cached_repo, org_rules
from bot.rules.commands import commands_in
from bot.services import Services
from bot.store.events import record_event

MAX_HUNK_LINES = 12
MAX_BACKFILL_PULLS = 10_000  # Past it, the most recently changed count.

_FOR_ORGANISATION = {"kind": "org-request", "path": ""}


@dataclass(frozen=True)
class Discussion:
    pull: Pull
    reviews: Sequence[Review]
    line_comments: Sequence[LineComment]
    conversation: Sequence[IssueComment]


@dataclass(frozen=True)
class TrustedReviewers:
    """Whose words count."""

    team: frozenset[int]
    ignored: frozenset[str]  # Logins, in lower case.
    bot: Accounts
    was_migrated: Callable[[datetime], bool] = lambda _: False

    def include(self, user: User) -> bool:
        return user.id in self.team and user.login.lower() not in self.ignored


def evidence_in(
    discussion: Discussion, trusted: TrustedReviewers
) -> list[Evidence | CommandAnswer]:
    """List what a pull request teaches, and the answers that its commands are due."""
    pull = discussion.pull
    number, branch = pull.number, pull.base.label
    said = (
        each for each in _said_by_team(discussion, trusted) if not trusted.was_migrated(each.at)
    )
    is_proposal = pull.user in trusted.bot and pull.head.label.startswith(BRANCH_PREFIX)
    given = [found for each in said for found in read_commands(each, number, branch, is_proposal)]
    return [*_corrections(discussion, trusted), *given]


def review_times(discussion: Discussion, trusted: TrustedReviewers) -> tuple[datetime, ...]:
    """When the pull request was first and last reviewed, by anyone whose correction would count."""
    pull = discussion.pull
    times = [
        review.submitted_at
        for review in discussion.reviews
        if review.state != "REQUEST_REVIEW"
        and review.user
        and review.user.id != pull.user.id
        and trusted.include(review.user)
    ]
    return (min(times), max(times)) if times and pull.user not in trusted.bot else ()


def _corrections(discussion: Discussion, trusted: TrustedReviewers) -> Iterator[Evidence]:
    pull = discussion.pull
    if pull.user in trusted.bot and not trusted.was_migrated(pull.created_at):
        return  # What is said there is about rule files, and says nothing about the code.
    openers: dict[object, LineComment] = {}
    for comment in sorted(discussion.line_comments, key=lambda comment: comment.id):
        openers.setdefault(comment.thread, comment)
    for comment in openers.values():
        user, migrated = comment.user, trusted.was_migrated(comment.created_at)
        if not (migrated or (user and user.id != pull.user.id and trusted.include(user))):
            continue
        if any(not command.under_quote for command in commands_in(comment.body)):
            continue
        yield Evidence(
            id=f"c{comment.id}",
            kind="review",
            branch=pull.base.label,
            text=storable(comment.body),
            path=comment.path,
            at=comment.created_at,
            author=user.login if user and not migrated else "",
            migrated=migrated,
            pull=pull.number,
            url=comment.html_url,
            diff_hunk=_end_of(comment.diff_hunk),
        )


def _said_by_team(discussion: Discussion, trusted: TrustedReviewers) -> Iterator[Said]:
    said: list[Review | LineComment | IssueComment] = [
        *discussion.reviews,
        *discussion.line_comments,
    ]
    said += discussion.conversation
    for each in said:
        if not each.user or not trusted.include(each.user):
            continue
        common = (
            each.body,
            each.user.login,
            f"user:{each.user.id}",
            each.html_url or discussion.pull.html_url,
        )
        if isinstance(each, Review):
            yield Said(f"r{each.id}", *common, each.submitted_at)
        elif isinstance(each, LineComment):
            yield Said(f"m{each.id}", *common, each.created_at, each.path)
        else:
            edited = each.updated_at > each.created_at
            yield Said(f"m{each.id}", *common, each.created_at, "", edited, in_conversation=True)


def _end_of(diff_hunk: str) -> str:
    """A hunk ends at the commented line, and only its last lines tell what a suggestion changes."""
    return "\n".join(redact(diff_hunk).splitlines()[-MAX_HUNK_LINES:])[-MAX_EVIDENCE_TEXT:]


class Collector:
    """For one run in one repository. It asks once who is on the team, and only if it must."""

    def __init__(self, services: Services, repo: Repo, answers: bool = False) -> None:
        """With `answers`, it also keeps each pull request's answer to its commands."""
        self._services, self._repo, self._answers = services, repo, answers
        self._trusted: TrustedReviewers | None = None

    async def catch_up(self) -> None:
        """Read the pull requests that changed since the last time, or at first a year of them."""
        redis, forge, repo = self._services.redis, self._services.forge, self._repo
        progress = await load_progress(redis, repo.id)
        stored = progress.collected_until if progress.is_backfilled(repo) else ""
        since = datetime.fromisoformat(stored) if stored else datetime.now(UTC) - REVIEWS_KEPT
        until = forge.clock() - SETTLING
        changed: dict[int, Pull] = {}
        if repo.has_pull_requests and not (repo.empty or repo.mirror):
            async for pull in pulls_by_activity(forge, repo):
                if pull.updated_at < since or len(changed) == MAX_BACKFILL_PULLS:
                    break
                changed[pull.number] = pull
        # The oldest first, so that observations follow a stack of merged branches to its end.
        for pull in reversed(changed.values()):
            # A backfill that was cut short goes on from here.
            last = await self._last_read(pull.number)
            is_misread = repo.was_migrated(pull.created_at) and not last.migrated
            if last.updated_at != pull.updated_at or last.reviewed is None or is_misread:
                await self._collect(pull.number, pull, is_backfill=not stored)
        backfilled = {} if stored else {"has_review_times": "1", "has_migrated": "1"}
        await note_progress(redis, repo.id, collected_until=until.isoformat(), **backfilled)

    async def read_again(self, number: int) -> list[Evidence]:
        """Read a pull request, whose time an edit or a deletion need not move.

        Returns the requests that are new, and that nothing stands in the way of.
        """
        pull = await find_pull(self._services.forge, self._repo, number)
        return await self._collect(number, pull)

    async def _collect(
        self, number: int, pull: Pull | None, is_backfill: bool = False
    ) -> list[Evidence]:
        redis, repo = self._services.redis, self._repo
        if pull and pull.merged and pull.head.repo_id == repo.id:
            merged_at = (pull.merged_at or pull.updated_at) + timedelta(seconds=1)
            await move_observations(redis, repo, pull.head.label, pull.base.label, merged_at)
        # Alone, or an older reading could be written over a newer one.
        async with self._services.lock(f"evidence:{repo.id}:{number}"):
            settled = pull and pull.updated_at + SETTLING <= self._services.forge.clock()
            discussion = await self._discussion_of(pull) if pull else None
            outcomes = await self._evidence_in(discussion) if discussion else []
            found = [each for each in outcomes if isinstance(each, Evidence)]
            requests = {e: await self._obstacle_to(e) for e in found if not e.is_remark}
            due = [
                each for each in (*outcomes, *requests.values()) if isinstance(each, CommandAnswer)
            ]
            last = await self._last_read(number)
            # What a backfill finds was forgotten by whoever wrote it, and is never answered.
            shown = {answer.key: last.answers.get(answer.key, not is_backfill) for answer in due}
            stored = await find_evidence(redis, repo.id, last.evidence)
            ids = tuple(evidence.id for evidence in found)
            read = PullReading(
                updated_at=pull.updated_at if pull and settled else None,
                evidence=ids,
                reviewed=review_times(discussion, await self._team()) if discussion else (),
                answers=last.answers | shown,
                migrated=bool(pull and repo.was_migrated(pull.created_at)),
            )
            async with redis.pipeline() as pipeline:
                pipeline.hset(pulls_key(repo.id), str(number), read.model_dump_json())
                pipeline.expire(pulls_key(repo.id), KEPT_SECONDS)
                if read.reviewed != (last.reviewed or ()):
                    mark_reviewed(pipeline, repo.id)
                gone = set(last.evidence) - set(ids)
                stage_changes(pipeline, repo.id, set(found) - set(stored), gone)
                await pipeline.execute()
            if self._answers and pull and any((*shown.values(), *last.answers.values())):
                answers = [answer for answer in due if shown[answer.key]]
                text = answer_comment(answers) if answers else ""
                await keep_comment(self._services.forge, repo, number, TOPIC, text)
        return [e for e, obstacle in requests.items() if not obstacle and e.id not in last.evidence]

    async def _last_read(self, number: int) -> PullReading:
        stored = await self._services.redis.hget(pulls_key(self._repo.id), str(number))
        return PullReading.model_validate_json(stored or "{}")

    async def _discussion_of(self, pull: Pull) -> Discussion | None:
        if not (pull.review_comments or pull.comments):
            return None
        forge, repo, number = self._services.forge, self._repo, pull.number
        submitted = (
            await reviews.submitted_reviews(forge, repo, number) if pull.review_comments else []
        )
        on_lines = [
            comment
            for review in submitted
            for comment in await reviews.line_comments(forge, repo, number, review)
        ]
        conversation = await issues.comments(forge, repo, number) if pull.comments else []
        return Discussion(pull, submitted, on_lines, conversation)

    async def _evidence_in(self, discussion: Discussion) -> list[Evidence | CommandAnswer]:
        try:
            found = await bounded(evidence_in, discussion, await self._team())
        except TooCostly as error:  # One pull request must not hold up the repository's learning.
            redis, pull = self._services.redis, discussion.pull.number
            await record_event(
                redis, self._repo.id, "comments_unread", pull=pull, reason=str(error)
            )
            return []
        if scope_of(self._repo) == "org":
            # Its reviews are about the wording of rules, and any rule in it is the organisation's.
            found = [
                each
                if isinstance(each, CommandAnswer)
                else each.model_copy(update=_FOR_ORGANISATION)
                for each in found
                if isinstance(each, CommandAnswer) or not each.is_remark
            ]
        now = datetime.now(UTC)
        return [e for e in found if isinstance(e, CommandAnswer) or (e.text and now < e.expires)]

    async def _obstacle_to(self, request: Evidence) -> CommandAnswer | None:
        """Say why a well-formed request will not be proposed as things stand."""
        services, repo = self._services, self._repo
        for_org = request.kind == "org-request"
        rules_repo = await org_rules(services, repo.org)
        reason = await why_not_quoted(services.forge, repo, rules_repo) if for_org else None
        # What `.rules` refused is not told here, where other people may read it.
        if not reason and for_org == (scope_of(repo) == "org"):
            cached = await cached_repo(services, repo.id)
            verdicts = await load_verdicts(services, repo, cached.layer) if cached else None
            own_ids = request.id, pooled_id(repo.id, request.id)
            decided = verdicts.texts if verdicts and not verdicts.on("", own_ids) else ()
            for verdict in await asyncio.to_thread(verdicts_on_text, decided, request.text):
                if verdict.status == "refused":
                    reason = f"{verdict.reason} To adopt it after all, edit the rule file."
        if not reason:
            return None
        said = Said(request.id, request.text, request.author, "", request.url or "", request.at)
        return CommandAnswer(
            said, f"{REMEMBER_ORG if for_org else REMEMBER} {request.text}", reason
        )

    async def _team(self) -> TrustedReviewers:
        if self._trusted is None:
            forge, repo = self._services.forge, self._repo
            ignored = await ignored_users(self._services, repo)
            self._trusted = TrustedReviewers(
                await team_of(forge, repo), ignored, await forge.accounts(), repo.was_migrated
            )
        return self._trusted


async def ignored_users(services: Services, repo: Repo) -> frozenset[str]:
    return ignored_in(repo_config(await org_rules(services, repo.org), repo))


async def move_observations(
    redis: Redis, repo: Repo, branch: str, base: str, merged_at: datetime
) -> None:
    """What was observed on a branch before it merged now holds for its base."""
    if branch == repo.default_branch or merged_at + OBSERVATIONS_KEPT < datetime.now(UTC):
        return
    moved = [
        observation.model_copy(update={"branch": base})
        for observation in (await load_evidence(redis, repo.id, "o*")).values()
        # A later observation belongs to a later use of the branch's name.
        if observation.branch == branch and observation.at <= merged_at
    ]
    await change_evidence(redis, repo.id, put=moved)
