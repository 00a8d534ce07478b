"""What each way of merging a pull request would leave on its base branch."""

import re
from typing import NamedTuple

from bot.base.bounded import TooCostly
from bot.changes.clone import Clone
from bot.forge.tree import FILE

MAX_REPLAYED = 5000  # Each takes two commands.
_AS_REBASE_PICKS = ("--topo-order", "--reverse", "--no-merges", "--cherry-pick", "--right-only")


class Landing(NamedTuple):
    tree: str
    has_conflict: bool = False
    is_rebase: bool = False
    marked: tuple[str, ...] = ()  # The paths of the files that may hold conflict markers.


class Branch(NamedTuple):
    """What a head has and its base lacks."""

    base: str
    head: str
    commits: dict[str, list[str]]  # With their parents, the oldest first.
    touched: dict[str, list[str]]  # By path: the file's blobs in turn, but for merge commits.

    @property
    def has_merges(self) -> bool:
        return any(len(parents) > 1 for parents in self.commits.values())


async def branch_of(clone: Clone, base: str, head: str) -> Branch:
    log = ("log", "--topo-order", "--reverse", "--format=%H %P", "--raw", "--no-renames", "-z")
    printed = await clone.git.run(*log, "--no-abbrev", head, f"^{base}", "--")
    branch, fields = Branch(base, head, {}, {}), iter(printed.decode(errors="replace").split("\0"))
    for field in fields:
        match field.split():
            case [old_mode, mode, old, new, _] if old_mode.startswith(":"):
                blobs = branch.touched.setdefault(next(fields), [])
                blobs += [old, new] if old_mode[1:] == mode == FILE else []
            case [sha, *parents]:
                branch.commits[sha] = parents
    return branch


async def landings(
    clone: Clone, branch: Branch, *, whole: bool, rebase: bool, is_forgejo: bool
) -> list[Landing]:
    """Work out the distinct results of the allowed styles.

    `whole` stands for merge, squash and fast-forward, which all leave the same files.
    """
    base, head, commits = branch.base, branch.head, branch.commits
    is_current = any(base in parents for parents in commits.values())
    if not commits or (is_current and not branch.has_merges):
        return [Landing(head)] if commits else []
    rebase = rebase and (branch.has_merges or len(commits) > 1)
    await _fetch_contested(clone, branch)
    found = []
    # Forgejo skips the rebase of a branch that is not behind, and so keeps its merge commits.
    if whole or not rebase or (is_current and is_forgejo):
        found.append(await merge(clone, base, head))
        if found[0].has_conflict or branch.has_merges:  # Merge bases can conflict too.
            union = await merge(clone, base, head, union=True)
            found.append(Landing(union.tree, found[0].has_conflict))
    if rebase:
        listed = await clone.git.run("rev-list", *_AS_REBASE_PICKS, "--parents", f"{base}...{head}")
        new = {sha: parents for sha, *parents in map(str.split, listed.decode().splitlines())}
        found.append(await _replay(clone, base, new))
        # Forgejo tries `git replay` first, which keeps the commits that the base has had.
        if is_forgejo and new != commits and not branch.has_merges:
            found.append(await _replay(clone, base, commits))
    return [each for n, each in enumerate(found) if each.tree not in (e.tree for e in found[:n])]


async def merge(clone: Clone, ours: str, theirs: str, union: bool = False) -> Landing:
    """Merge two commits. `union` keeps both sides of a conflict, as `.gitattributes` may ask."""
    printed = await clone.git.run(
        *("-c", f"merge.default={'union' if union else 'text'}", "merge-tree", "--write-tree"),
        *("--allow-unrelated-histories", "--name-only", "-z", ours, theirs),
    )
    result, has_messages, _ = printed.decode(errors="replace").partition("\0\0")
    tree, *marked = filter(None, result.split("\0"))
    return Landing(tree, bool(has_messages), marked=tuple(marked))


def without_markers(data: bytes, theirs: str) -> bytes:
    """Settle a merge's conflicts for display: their lines stand, beside ours where both add."""
    # Only git can have written the last marker, since no commit can hold its own sha.
    conflict = rb"(?ms)^<{7} [^\n]*\n(.*?)^\|{7} [^\n]*\n(.*?)^={7}\r?\n(.*?)^>{7} %b[^\n]*\n"
    return re.sub(conflict % theirs.encode(), lambda m: m[3] if m[2] else m[1] + m[3], data)


async def _replay(clone: Clone, base: str, picks: dict[str, list[str]]) -> Landing:
    """Rebase, and go on past a conflict, which the forge's attributes or git may not have."""
    if len(picks) > MAX_REPLAYED:
        raise TooCostly(f"more than {MAX_REPLAYED:,} commits to rebase")
    tree, has_conflict = f"{base}^{{tree}}", False
    for pick, parents in picks.items():
        # A throwaway sibling of the pick makes their parent the merge base.
        on_parent = [f"-p{parent}" for parent in parents]
        (ours,) = await clone.words("commit-tree", "-m", "", *on_parent, tree)
        step = await merge(clone, ours, pick, union=has_conflict)
        if step.has_conflict and not has_conflict:
            step, has_conflict = await merge(clone, ours, pick, union=True), True
        tree = step.tree
    return Landing(tree if picks else base, has_conflict, is_rebase=True)


async def _fetch_contested(clone: Clone, branch: Branch) -> None:
    """Fetch in one batch the files that both sides edit, which git would fetch for each commit."""
    contested = []
    for path, blobs in branch.touched.items():
        ours = await clone.tree(branch.base).entry(path) if blobs else None
        if ours and ours.is_file and ours.sha != blobs[0]:
            contested += [ours.sha, *blobs]
    await clone.sizes(contested)
