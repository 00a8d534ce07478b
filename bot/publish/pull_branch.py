"""The branches of the bot's pull requests: who wrote to them, what they hold, and updating them."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from bot.base.fingerprints import content_hash
from bot.forge import issues, pulls, repos
from bot.forge.client import Forge, ForgeError
from bot.forge.models import Accounts, Repo
from bot.forge.pulls import Pull
from bot.forge.repos import Commit, FileEdit
from bot.forge.tree import ForgeTree

Files = Mapping[str, bytes | None]  # By path; None deletes the file.

# A pull request follows a push only after a while, and can be merged only once that is checked.
SETTLING_PAUSES = (0.25, 0.5, 1, 2, 4, 8)
UNDO_COMMIT = "Set the changes aside to merge the base branch"
WITHDRAW_COMMIT = "Withdraw the changes"


class CannotCatchUp(Exception):
    """The forge will not merge the base into the branch."""


async def our_pulls(forge: Forge, repo: Repo, prefix: str) -> list[Pull]:
    """List the bot's pull requests from branches with this prefix, newest first."""
    return [p for p in await pulls.own_pulls(forge, repo, "all") if p.head.label.startswith(prefix)]


async def was_refused(forge: Forge, repo: Repo, pull: Pull) -> bool:
    """Did a person close it without merging?"""
    if pull.is_open or pull.merged:
        return False
    closes = [e for e in await issues.timeline(forge, repo, pull) if e.type == "close"]
    closer = closes[-1].user if closes else None
    return closer not in await forge.accounts()


async def are_ours(forge: Forge, repo: Repo, pull: Pull, commits: Sequence[Commit]) -> bool:
    """Did the bot make these commits, and every push? A commit's author alone can be faked."""
    bot = await forge.accounts()
    if not all(made_by(bot, commit) for commit in commits):
        return False
    pushes = [e for e in await issues.timeline(forge, repo, pull) if e.type == "pull_push"]
    return all(push.user in bot for push in pushes)


def made_by(bot: Accounts, commit: Commit) -> bool:
    return commit.author in bot and commit.committer in bot


@dataclass(frozen=True)
class PullBranch:
    """The branch of an open pull request."""

    pull: Pull
    base: ForgeTree  # The default branch.
    head: ForgeTree
    fork: ForgeTree  # The newest commit of the base that the branch holds.
    commits: Sequence[Commit]  # Those that the base lacks, newest first.
    is_ours: bool  # Nobody but the bot has written to it.

    @classmethod
    async def read(cls, base: ForgeTree, pull: Pull) -> Self:
        forge, repo = base.forge, base.repo
        # The pull request learns of a push only after a while, and just then its own list of
        # commits can hold those of the base, which would pass for a person's.
        tip = await repos.find_branch(forge, repo, pull.head.label)
        head = tip.sha if tip else pull.head.sha
        commits = await repos.commits_ahead(forge, repo, head, pull.base.sha)
        is_ours = await are_ours(forge, repo, pull, commits)
        fork = base.at(_fork_point(head, commits))
        return cls(pull, base, base.at(head), fork, commits, is_ours)

    async def holds(self, files: Files) -> bool:
        """Would merging it make exactly these changes, and no other?"""
        return (
            set(await self.fork.diff(self.head)) == set(files)
            and not await _differ(self.fork, self.base, set(files))
            and not await edits_for(self.head, files)
        )

    async def is_overtaken(self) -> bool:
        """Has the base changed a file that it changes too?"""
        return await _differ(self.fork, self.base, set(await self.fork.diff(self.head)))

    async def bring_up_to_date(self, files: Files, message: str) -> None:
        """Add commits, since the forges cannot force-push. It can be taken up after any step."""
        head, undo = self.head, await self._undoing()
        if await _differ(self.fork, self.base, {*undo, *files}):
            # With its own changes undone the branch cannot conflict, whatever the base has done.
            await self._commit(head, undo, UNDO_COMMIT)
            head, undo = await self._catch_up(set(files)), {}
        await self._commit(head, {**undo, **files}, message)

    async def withdraw(self) -> str:
        """Empty the diff, which a closed pull request keeps showing. Returns the new head."""
        head = await self._commit(self.head, await self._undoing(), WITHDRAW_COMMIT)
        for pause in SETTLING_PAUSES:
            if await pulls.last_head(self.base.forge, self.base.repo, self.pull.number) == head:
                break
            await asyncio.sleep(pause)
        return head

    async def _commit(self, head: ForgeTree, files: Files, message: str) -> str:
        if edits := await edits_for(head, files):
            name = self.pull.head.label
            return await repos.commit_files(head.forge, head.repo, name, message, edits)
        return head.sha

    async def _undoing(self) -> Files:
        changed = set(await self.fork.diff(self.head))
        return {path: await content_of(self.fork, path) for path in changed}

    async def _catch_up(self, paths: set[str]) -> ForgeTree:
        forge, repo = self.base.forge, self.base.repo
        try:
            await pulls.merge_base_in(forge, repo, self.pull.number)
        except ForgeError as error:
            if error.status in (403, 409):
                raise CannotCatchUp from None
            raise
        merged = await repos.find_branch(forge, repo, self.pull.head.label)
        head = self.base.at(merged.sha) if merged else None
        if head is None or await _differ(head, self.base, paths):
            raise ForgeError(f"{repo.full_name} changed while its pull request was updated.")
        return head


async def content_of(tree: ForgeTree, path: str) -> bytes | None:
    entry = await tree.entry(path)
    return await tree.read(entry) if entry else None


async def edits_for(head: ForgeTree, files: Files) -> list[FileEdit]:
    """Work out the commit that gives `head` these files."""
    edits = []
    for path, content in sorted(files.items()):
        old = await content_of(head, path)
        if old != content and not (old and content and content_hash(old) == content_hash(content)):
            entry = await head.entry(path)
            edits.append(FileEdit(path, content, entry.sha if entry else None))
    return edits


def _fork_point(sha: str, ahead: Sequence[Commit]) -> str:
    parents = {commit.sha: commit.parents for commit in ahead}
    while parents.get(sha):
        sha = parents[sha][-1]  # Of a merge, the side that came from the base.
    return sha


async def _differ(one: ForgeTree, other: ForgeTree, paths: set[str]) -> bool:
    return any([await one.entry(path) != await other.entry(path) for path in paths])
