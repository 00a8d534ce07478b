"""Decides what on a pull request is evidence, and keeps the stored evidence equal to that."""

import asyncio
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import chain
from typing import TypeGuard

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
from bot.evidence.store import LearningStore, ignored_in
from bot.forge import issues
from bot.forge.issues import IssueComment
from bot.forge.models import Accounts, Repo, User
from bot.forge.pulls import Pull, find_pull, list_pulls
from bot.forge.reviews import LineComment, Review, line_comments, submitted_reviews
from bot.learning.commands import (
    FOR_ORGANISATION,
    REMEMBER,
    REMEMBER_ORG,
    TOPIC,
    CommandAnswer,
    Place,
    answer_comment,
    read_commands,
)
from bot.learning.lifecycle import verdict_on_text
from bot.proposals.model import BRANCH_PREFIX
from bot.proposals.proposer import why_not_quoted
from bot.proposals.verdicts import load_verdicts
from bot.publish.comments import ensure_comment
from bot.rulebook.model import scope_of
from bot.rulebook.sync import SETTLING, cached_repo, config_of, org_rules
from bot.rules.commands import commands_in
from bot.services import Services
from bot.store.events import record_event

MAX_HUNK_LINES = 12
MAX_BACKFILL_PULLS = 10_000  # Past it, the most recently changed count.

Comment = Review | LineComment | IssueComment


@dataclass(frozen=True)
class Discussion:
    repo: Repo
    pull: Pull
    reviews: Sequence[Review]
    on_lines: Sequence[LineComment]
    conversation: Sequence[IssueComment]


@dataclass(frozen=True)
class TrustedReviewers:
    """Whose words count."""

    team: frozenset[int]
    ignored: frozenset[str]  # Logins, in lower case.
    bot: Accounts

    def include(self, user: User | None) -> TypeGuard[User]:
        return user is not None and user.id in self.team and user.login.lower() not in self.ignored


def evidence_in(
    discussion: Discussion, trusted: TrustedReviewers
) -> tuple[list[Evidence], list[CommandAnswer]]:
    """List what a pull request teaches, and the answers that its commands are due."""
    pull, now = discussion.pull, datetime.now(UTC)
    is_proposal = pull.user in trusted.bot and pull.head.label.startswith(BRANCH_PREFIX)
    our_threads = {c.thread for c in discussion.on_lines if c.user and c.user in trusted.bot}

    def place_of(comment: Comment) -> Place:
        if isinstance(comment, IssueComment):
            return "proposal" if is_proposal else "conversation"
        is_in_ours = isinstance(comment, LineComment) and comment.thread in our_threads
        return "thread" if is_in_ours else "review"

    found, answers = [], []
    for comment in chain[Comment](discussion.reviews, discussion.on_lines, discussion.conversation):
        if trusted.include(comment.user):
            said = _as_request(comment, comment.user, pull)
            if not discussion.repo.was_migrated(said.at):
                requests, due = read_commands(said, place_of(comment))
                found += requests
                answers += due
    if scope_of(discussion.repo) == "org":
        # Its reviews are about the wording of rules, and any rule in it is the organisation's.
        found = [request.model_copy(update=FOR_ORGANISATION) for request in found]
    else:
        found = [*_corrections(discussion, trusted), *found]
    return [each for each in found if each.text and now < each.expires], answers


def _as_request(comment: Comment, user: User, pull: Pull) -> Evidence:
    """Describe a whole comment as each request in it will be described."""
    return Evidence(
        id=f"r{comment.id}" if isinstance(comment, Review) else f"m{comment.id}",
        kind="request",
        branch=pull.base.label,
        text=comment.body,
        path=comment.path if isinstance(comment, LineComment) else "",
        at=comment.submitted_at if isinstance(comment, Review) else comment.created_at,
        author=user.login,
        person=f"user:{user.id}",
        pull=pull.number,
        url=comment.html_url or pull.html_url,
        edited=isinstance(comment, IssueComment) and comment.updated_at > comment.created_at,
    )


def review_times(discussion: Discussion, trusted: TrustedReviewers) -> tuple[datetime, ...]:
    """When the pull request was first and last reviewed, by anyone whose correction would count."""
    author = discussion.pull.user
    given = (review for review in discussion.reviews if review.state != "REQUEST_REVIEW")
    times = [r.submitted_at for r in given if trusted.include(r.user) and r.user.id != author.id]
    return (min(times), max(times)) if times and author not in trusted.bot else ()


def _corrections(discussion: Discussion, trusted: TrustedReviewers) -> Iterator[Evidence]:
    repo, pull = discussion.repo, discussion.pull
    if pull.user in trusted.bot and not repo.was_migrated(pull.created_at):
        return  # What is said there is about rule files, and says nothing about the code.
    openers: dict[object, LineComment] = {}
    for comment in sorted(discussion.on_lines, key=lambda comment: comment.id):
        openers.setdefault(comment.thread, comment)
    for comment in openers.values():
        user, migrated = comment.user, repo.was_migrated(comment.created_at)
        counts = migrated or (trusted.include(user) and user.id != pull.user.id)
        if counts and all(command.under_quote for command in commands_in(comment.body)):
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


def _end_of(diff_hunk: str) -> str:
    """A hunk ends at the commented line, and only its last lines tell what a suggestion changes."""
    return "\n".join(redact(diff_hunk).splitlines()[-MAX_HUNK_LINES:])[-MAX_EVIDENCE_TEXT:]


class Collector:
    """For one run in one repository. It asks once who is on the team, and only if it must."""

    def __init__(self, services: Services, repo: Repo, answers: bool = False) -> None:
        """With `answers`, it also keeps each pull request's answer to its commands."""
        self._services, self._repo, self._answers = services, repo, answers
        self._store = LearningStore(services.redis, repo.id)
        self._trusted: TrustedReviewers | None = None

    async def catch_up(self) -> bool:
        """Read the pull requests that changed since the last time, or at first a year of them.

        Says whether the repository may have any evidence.
        """
        forge, repo = self._services.forge, self._repo
        progress = await self._store.progress()
        stored = progress.collected_until if progress.is_backfilled(repo) else ""
        since = datetime.fromisoformat(stored) if stored else datetime.now(UTC) - REVIEWS_KEPT
        until = forge.clock() - SETTLING
        changed: dict[int, Pull] = {}
        if repo.has_pull_requests and not (repo.empty or repo.mirror):
            async for pull in list_pulls(forge, repo, state="all", sort="recentupdate"):
                if pull.updated_at < since or len(changed) == MAX_BACKFILL_PULLS:
                    break
                changed[pull.number] = pull
        # The oldest first, so that observations follow a stack of merged branches to its end.
        for pull in reversed(changed.values()):
            # A backfill that was cut short goes on from here.
            last = await self._store.reading(pull.number)
            is_misread = repo.was_migrated(pull.created_at) and not last.migrated
            if last.updated_at != pull.updated_at or last.reviewed is None or is_misread:
                await self._collect(pull.number, pull, is_backfill=not stored)
        backfilled = {} if stored else {"has_review_times": "1", "has_migrated": "1"}
        await self._store.note(collected_until=until.isoformat(), **backfilled)
        return bool(changed or progress.changed)

    async def read_again(self, number: int) -> list[Evidence]:
        """Read a pull request, whose time an edit or a deletion need not move.

        Returns the requests that are new, and that nothing stands in the way of.
        """
        pull = await find_pull(self._services.forge, self._repo, number)
        return await self._collect(number, pull)

    async def _collect(
        self, number: int, pull: Pull | None, is_backfill: bool = False
    ) -> list[Evidence]:
        forge, repo = self._services.forge, self._repo
        if pull and pull.merged and pull.head.repo_id == repo.id:
            await _move_observations(self._store, repo, pull)
        # Alone, or an older reading could be written over a newer one.
        async with self._services.lock(f"evidence:{repo.id}:{number}"):
            is_settled = pull and pull.updated_at + SETTLING <= forge.clock()
            found, due, reviewed = await self._read(pull)
            requests = {e: await self._obstacle_to(e) for e in found if not e.is_remark}
            due += filter(None, requests.values())
            last = await self._store.reading(number)
            # What a backfill finds was forgotten by whoever wrote it, and is never answered.
            shown = {answer.key: last.answers.get(answer.key, not is_backfill) for answer in due}
            read = PullReading(
                updated_at=pull.updated_at if pull and is_settled else None,
                evidence=tuple(each.id for each in found),
                reviewed=reviewed,
                answers=last.answers | shown,
                migrated=bool(pull and repo.was_migrated(pull.created_at)),
            )
            await self._store.save_reading(number, last, read, found)
            if self._answers and pull and any(read.answers.values()):
                answers = [answer for answer in due if shown[answer.key]]
                text = answer_comment(answers) if answers else ""
                await ensure_comment(forge, repo, number, TOPIC, text)
        return [e for e, obstacle in requests.items() if not obstacle and e.id not in last.evidence]

    async def _read(
        self, pull: Pull | None
    ) -> tuple[list[Evidence], list[CommandAnswer], tuple[datetime, ...]]:
        """Return its evidence, the answers that are due, and when it was reviewed."""
        if not (pull and (pull.review_comments or pull.comments)):
            return [], [], ()
        forge, repo, number = self._services.forge, self._repo, pull.number
        given = await submitted_reviews(forge, repo, number) if pull.review_comments else []
        on_lines = await line_comments(forge, repo, number, given)
        conversation = await issues.comments(forge, repo, number) if pull.comments else []
        if self._trusted is None:
            team, config = await team_of(forge, repo), await config_of(self._services, repo)
            self._trusted = TrustedReviewers(team, ignored_in(config), await forge.accounts())
        discussion = Discussion(repo, pull, given, on_lines, conversation)
        try:
            found, due = await bounded(evidence_in, discussion, self._trusted)
        except TooCostly as error:  # One pull request must not hold up the repository's learning.
            found, due, redis = [], [], self._services.redis
            await record_event(redis, repo.id, "comments_unread", pull=number, reason=str(error))
        return found, due, review_times(discussion, self._trusted)

    async def _obstacle_to(self, request: Evidence) -> CommandAnswer | None:
        """Say why a well-formed request will not be proposed as things stand."""
        services, repo, for_org = self._services, self._repo, request.kind == "org-request"
        rules_repo = await org_rules(services, repo.org)
        reason = await why_not_quoted(services.forge, repo, rules_repo) if for_org else None
        # What `.rules` refused is not told here, where other people may read it.
        is_for_here = for_org == (scope_of(repo) == "org")
        if not reason and is_for_here and (cached := await cached_repo(services, repo.id)):
            verdicts = await load_verdicts(services, repo, cached.layer)
            if not verdicts.on("", [request.id, pooled_id(repo.id, request.id)]):
                verdict = await asyncio.to_thread(verdict_on_text, verdicts, [request.text])
                if verdict and verdict.status == "refused":
                    reason = f"{verdict.reason} To adopt it after all, edit the rule file."
        words = f"{REMEMBER_ORG if for_org else REMEMBER} {request.text}"
        return CommandAnswer(request, words, reason) if reason else None


async def _move_observations(store: LearningStore, repo: Repo, pull: Pull) -> None:
    """What was observed on a branch before it merged now holds for its base."""
    branch, merged_at = pull.head.label, (pull.merged_at or pull.updated_at) + timedelta(seconds=1)
    if branch == repo.default_branch or merged_at + OBSERVATIONS_KEPT < datetime.now(UTC):
        return
    moved = [
        observation.model_copy(update={"branch": pull.base.label})
        for observation in (await store.evidence("o*")).values()
        # A later observation belongs to a later use of the branch's name.
        if observation.branch == branch and observation.at <= merged_at
    ]
    await store.change(put=moved)
