"""A pull request's diff. Nothing in the pull request can keep a changed file out of it."""

from collections.abc import Iterable

from bot.base.bounded import bounded
from bot.base.decoding import to_text
from bot.changes.clone import Clone
from bot.changes.merges import merge
from bot.changes.unified import FileDiff, parse_diff
from bot.forge.tree import Allowance, Tree, TreeTooLarge

MAX_FILE_MEGABYTES = 8  # Enough for a lock file or a photograph.
MAX_TEXT_MEGABYTES = 32


async def pull_diff(clone: Clone, base: str, head: str, context: int = 3) -> list[FileDiff]:
    """Compare the head with where it left the base. Raises `TooCostly` and `TreeTooLarge`.

    Binary files have their lines too. A file of over 8 MiB has none, and says so in `unread`.
    """
    bases = await clone.words("merge-base", "--all", base, head)
    old, new = clone.tree(bases[0] if len(bases) == 1 else base), clone.tree(head)
    old.allowance = Allowance()
    changed = await old.diff(new)
    if len(bases) != 1:
        # A diff from one of several merge bases can hide a line that lands.
        landing = await old.diff(clone.tree((await merge(clone, base, head)).tree))
        changed = {path: entry for path, entry in changed.items() if path in landing}
    versions = [*changed.values(), *[await old.entry(path) for path in changed]]
    measured = await new.measured(filter(None, versions))
    large = {entry.path for entry in measured if entry.size > MAX_FILE_MEGABYTES << 20}
    printed = await clone.git.run(
        *("diff-tree", "-r", "--patch", "--text", "--find-renames", f"--unified={context}"),
        "--irreversible-delete",  # A deleted folder's lines would count against the limit.
        *(old.sha, head, "--", *(f":(exclude,literal){path}" for path in large)),
    )
    parsed = await bounded(parse_diff, printed.decode(errors="replace"))
    files = [file for file in parsed if file.path in changed or len(bases) == 1]
    shown = {path for file in files for path in (file.path, file.old_path)}
    return files + [
        FileDiff(path, is_deleted=entry is None, unread="too large" if entry else None)
        for path, entry in changed.items()
        if path not in shown
    ]


async def texts_of(tree: Tree, paths: Iterable[str]) -> dict[str, str]:
    """Read whole files, with one fetch. Raises `TreeTooLarge`."""
    found = [await tree.entry(path) for path in paths]
    entries = await tree.measured(entry for entry in found if entry and entry.is_file)
    if sum(entry.size for entry in entries) > MAX_TEXT_MEGABYTES << 20:
        raise TreeTooLarge(f"more than {MAX_TEXT_MEGABYTES} MiB of text")
    return {entry.path: to_text(await tree.read(entry)) for entry in entries}
