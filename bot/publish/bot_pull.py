"""A pull request that the bot keeps. A feature says what it wants; `reconcile` makes it so."""

import re
import secrets
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Literal

from bot.access.audience import is_public, may_quote_now
from bot.base.errors import Failure
from bot.forge import issues, pulls, repos
from bot.forge.client import ForgeError
from bot.forge.models import Repo
from bot.forge.pulls import Pull
from bot.forge.repos import FileEdit
from bot.forge.reviews import request_review
from bot.forge.tree import ForgeTree
from bot.publish.comments import ensure_comment, marker
from bot.publish.pull_branch import (
    CannotCatchUp,
    Files,
    PullBranch,
    are_ours,
    edits_for,
    made_by,
    our_pulls,
    was_refused,
)

# Beside the ids of repositories, two more sources of a pull request's text.
TEAM_ONLY = 0  # Never for the public: agents' observations.
EXPOSED = -1  # It was found to hold what its readers may not see.

BRANCH_IN_THE_WAY = 412  # The status of that error, for which the forges have none of their own.

CLOSED_TOPIC = "agents-md-closed"  # For every kind; the name is stored in earlier comments.
NOT_NEEDED = "Closed, because the default branch needs this change no more."
REPLACED = "Closed, because it cannot be brought up to date. A new pull request takes its place."
WITHDRAWN = "Closed, because it held text that not all readers of this repository may see."
EXPOSED_BODY = (
    "**An owner should delete this pull request.** It was written for fewer readers than it has "
    "now. The bot has taken its description away, but that stays in the edit history, and the "
    f"commits stay readable also after a close.\n\n{marker(f'sources {EXPOSED}')}"
)

_RECORD = re.compile(r"<!-- rulekeeper:sources((?: -?[0-9]{1,18})+) -->")

State = Literal[
    "open",
    "edited",  # It is not as wanted, and a person has taken it over.
    "refused",
    "waiting",  # `may_open` said no.
    "none",
]


class OutOfDate(Failure):
    """The forge no longer is as it was when the content was decided, so that was not written."""


@dataclass
class Result:
    state: State = "none"
    pull: Pull | None = None
    did: list[tuple[Literal["opened", "updated", "closed"], int]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def recorded_sources(pull: Pull) -> frozenset[int]:
    """Read whose text a pull request holds from its body, so that it outlasts Redis."""
    return frozenset(int(id_) for ids in _RECORD.findall(pull.body) for id_ in ids.split())


async def _always(*_: object) -> bool:
    return True


@dataclass(frozen=True)
class BotPull:
    """What one kind of pull request should be in one repository.

    Neither the title nor the commit message may hold anybody else's text.
    """

    base: ForgeTree  # The default branch, as it was when the content was decided.
    prefix: str  # Of its branches.
    files: Files | None = None  # None leaves an open one as it is; no files close it.
    title: str = ""
    body: str | None = None  # None keeps what an open one says.
    message: str = ""  # Of its commits; by default the title.
    reviewers: Sequence[str] = ()
    sources: frozenset[int] = frozenset()  # The ids of the repositories quoted, and TEAM_ONLY.
    # May this private source be quoted in another private repository?
    shares: Callable[[Repo], bool] = lambda _: False
    sources_of: Callable[[Pull], frozenset[int]] = recorded_sources
    variant: str = ""  # Follows the prefix. An open one of another variant is replaced.
    why_closed: str = NOT_NEEDED
    # Asked when a person closed the newest one: does that refusal cover what is wanted now?
    is_covered_by: Callable[[Pull], Awaitable[bool]] = _always
    may_open: Callable[[], Awaitable[bool]] = _always

    async def reconcile(self, known: Sequence[Pull] | None = None) -> Result:
        """Open, update, clean or close. Call it alone; after a crash, the next call finishes.

        `known` is the result of `our_pulls`, if the caller has it. Raises `OutOfDate`.
        """
        if known is None:
            known = await our_pulls(self.base.forge, self.base.repo, self.prefix)
        return await _Run(self, known).reconcile()


class _Run:
    def __init__(self, wanted: BotPull, known: Sequence[Pull]) -> None:
        self.wanted, self.known = wanted, known
        self.forge, self.repo = wanted.base.forge, wanted.base.repo
        self.result = Result()
        self._sources: dict[int, Repo | None] = {}

    async def reconcile(self) -> Result:
        result = self.result
        exposed = [pull for pull in self.known if await self._exposes(pull)]
        for pull in exposed:
            if pull.body != EXPOSED_BODY:
                await issues.edit_issue(self.forge, self.repo, pull.number, body=EXPOSED_BODY)
        for pull in self.known:
            if not pull.is_open:
                await self._delete_spent_branch(pull, pull in exposed)
            elif state := await self._tend(pull, pull in exposed):
                result.state, result.pull = state, pull
        for pull in exposed:
            # On one that stays open, the diff is there to read anyway, and the warning is needed.
            if not pull.is_open or ("closed", pull.number) in result.did:
                await self._delete_our_comments(pull)
        if result.pull is None and self.wanted.files:
            result.state, result.pull = await self._open(self.wanted.files)
        elif is_public(self.repo):  # A crash may have left a branch from before it was public.
            await self._delete_orphans()
        if result.pull and result.pull.is_open and result.pull not in exposed:
            await self._ask_reviewers(result.pull)
        return result

    async def _exposes(self, pull: Pull) -> bool:
        return not all([await self._may_show(id_) for id_ in self.wanted.sources_of(pull)])

    async def _may_show(self, source_id: int) -> bool:
        if source_id in (TEAM_ONLY, EXPOSED):
            return source_id == TEAM_ONLY and not is_public(self.repo)
        if source_id == self.repo.id:
            return True
        if source_id not in self._sources:
            self._sources[source_id] = await repos.repo_by_id(self.forge, source_id)
        if source := self._sources[source_id]:
            return await may_quote_now(self.forge, source, self.repo, self.wanted.shares(source))
        return not is_public(self.repo)  # It is gone, and nobody can tell who could read it.

    async def _confirm(self) -> None:
        """Read again just before a write: no delivery reports a change of visibility."""
        repo = self.repo
        head = await repos.find_branch(self.forge, repo, repo.default_branch)
        fresh = await repos.repo_by_id(self.forge, repo.id)
        self._sources.clear()
        if (
            head is None
            or head.sha != self.wanted.base.sha
            or fresh is None
            or fresh.model_copy(update={"updated_at": repo.updated_at}) != repo
            or not all([await self._may_show(id_) for id_ in self.wanted.sources])
        ):
            raise OutOfDate(f"{repo.full_name} changed while its pull request was drafted.")

    async def _tend(self, pull: Pull, is_exposed: bool) -> State | None:
        """Bring an open pull request to what is wanted. Returns None once it is closed."""
        wanted, files = self.wanted, self.wanted.files or {}
        if wanted.files is None and not is_exposed:
            return "open"
        branch = await PullBranch.read(wanted.base, pull)
        stem = pull.head.label.rsplit("-", 2)[0]
        fits = stem == wanted.prefix + wanted.variant and pull.base.ref == self.repo.default_branch
        is_right = bool(files) and fits and await branch.holds(files)
        if not branch.is_ours or (not fits and await self._was_retargeted(pull)):
            return "open" if is_right else "edited"
        if is_exposed:
            await self._close(pull, await branch.withdraw(), WITHDRAWN)
            return None
        if files and fits and self.result.pull is None:
            try:
                await self._update(branch, None if is_right else files)
                return "open"
            except CannotCatchUp:
                branch = await PullBranch.read(wanted.base, pull)
        await self._confirm()
        await self._close(pull, branch.head.sha, REPLACED if files else wanted.why_closed)
        return None

    async def _update(self, branch: PullBranch, files: Files | None) -> None:
        wanted, pull = self.wanted, branch.pull
        # The body comes first, since it records the sources of what is committed next.
        body = _with_record(wanted.body or "", wanted.sources | recorded_sources(pull))
        if wanted.body is not None and pull.body != body:
            await self._confirm()
            await issues.edit_issue(self.forge, self.repo, pull.number, body=body)
        if files:
            await self._confirm()
            await branch.bring_up_to_date(files, wanted.message or wanted.title)
            self.result.did.append(("updated", pull.number))

    async def _close(self, pull: Pull, head: str, reason: str) -> None:
        await ensure_comment(self.forge, self.repo, pull.number, CLOSED_TOPIC, reason)
        await issues.edit_issue(self.forge, self.repo, pull.number, state="closed")
        await self._delete_if_unmoved(pull, head)
        self.result.did.append(("closed", pull.number))

    async def _open(self, files: Files) -> tuple[State, Pull | None]:
        wanted, forge, repo = self.wanted, self.forge, self.repo
        for newest in self.known[:1]:
            if await was_refused(forge, repo, newest) and await wanted.is_covered_by(newest):
                return "refused", newest
        await self._delete_orphans()
        if not await wanted.may_open():
            return "waiting", None
        edits = await edits_for(wanted.base, files)
        await self._confirm()
        stem, message = wanted.prefix + wanted.variant, wanted.message or wanted.title
        name = await commit_on_new_branch(wanted.base, stem, message, edits)
        body = _with_record(wanted.body or "", wanted.sources)
        pull = await pulls.create_pull(forge, repo, name, wanted.title, body)
        self.result.did.append(("opened", pull.number))
        return "open", pull

    async def _ask_reviewers(self, pull: Pull) -> None:
        """Ask each one once, so that a request which somebody withdrew stays withdrawn."""
        names = self.wanted.reviewers
        timeline = await issues.timeline(self.forge, self.repo, pull) if names else []
        asked = {entry.subject.lower() for entry in timeline if entry.type == "review_request"}
        for given in names:
            # `@name` and `org/team` are how people write them elsewhere on the forge.
            name = given.strip().lstrip("@").split("/")[-1].lower()
            if name in asked or await request_review(self.forge, self.repo, pull.number, name):
                asked.add(name)
            else:
                note = f"`reviewers` names {given}, which is no user or team that can review here."
                self.result.notes.append(note)

    async def _delete_our_comments(self, pull: Pull) -> None:
        """Delete all but the reason for the close: the rule-change warning quotes the diff."""
        ours = await self.forge.accounts()
        for comment in await issues.comments(self.forge, self.repo, pull.number):
            if comment.user in ours and not comment.body.startswith(marker(CLOSED_TOPIC)):
                await issues.delete_comment(self.forge, self.repo, comment.id)

    async def _was_retargeted(self, pull: Pull) -> bool:
        entries = await issues.timeline(self.forge, self.repo, pull)
        return any(entry.type == "change_target_branch" for entry in entries)

    async def _delete_spent_branch(self, pull: Pull, is_exposed: bool) -> None:
        """Delete it after a merge or the bot's close. A refused one stays, to be reopened."""
        forge, repo = self.forge, self.repo
        if pull.head.ref != pull.head.label:  # The branch is gone already.
            return
        if not is_exposed and (pull is not self.known[0] or await was_refused(forge, repo, pull)):
            return
        if await are_ours(forge, repo, pull, await pulls.pull_commits(forge, repo, pull.number)):
            await self._delete_if_unmoved(pull, await pulls.last_head(forge, repo, pull.number))

    async def _delete_if_unmoved(self, pull: Pull, sha: str | None) -> None:
        branch = await repos.find_branch(self.forge, self.repo, pull.head.label)
        if branch and branch.sha == sha and not branch.protected:
            await repos.delete_branch(self.forge, self.repo, branch.name)

    async def _delete_orphans(self) -> None:
        """Delete branches that a crash left without a pull request, unless a person used them."""
        forge, repo = self.forge, self.repo
        refs = await repos.refs(forge, repo, f"heads/{self.wanted.prefix}-")
        orphans = {ref.ref.removeprefix("refs/heads/"): ref.sha for ref in refs}
        for pull in self.known:
            orphans.pop(pull.head.label, None)
        if orphans:
            async for pull in pulls.list_pulls(forge, repo, state="open"):
                orphans.pop(pull.head.label, None)
        for name, sha in orphans.items():
            head = await repos.find_commit(forge, repo, sha)
            if head and made_by(await forge.accounts(), head):
                await repos.delete_branch(forge, repo, name)


async def commit_on_new_branch(
    base: ForgeTree, stem: str, message: str, edits: Sequence[FileEdit]
) -> str:
    """Start a branch from the default branch, and return its name."""
    forge, repo = base.forge, base.repo
    # A closed pull request takes its head from whatever branch has that name: reuse none.
    name = f"{stem}-{datetime.now(UTC):%Y%m%d}-{secrets.token_hex(3)}"
    try:
        sha = await repos.commit_files(forge, repo, repo.default_branch, message, edits, name)
    except ForgeError as error:
        folder = name.partition("/")[0]
        if error.status and await repos.find_branch(forge, repo, folder):
            cause = f"git allows no branch {folder}/... beside the branch {folder}; rename that one"
            raise ForgeError(f"{repo.full_name}: {cause}.", BRANCH_IN_THE_WAY) from None
        raise
    head = await repos.find_branch(forge, repo, name)
    if head is None or head.sha != sha:
        raise ForgeError(f"Somebody changed {name} before its pull request was opened.")
    return name


def _with_record(body: str, sources: frozenset[int]) -> str:
    ids = " ".join(map(str, sorted(sources)))
    return f"{body}\n\n{marker(f'sources {ids}')}" if sources else body
