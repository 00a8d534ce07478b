"""A pull request's diff. Nothing in the pull request can keep a changed file out of it."""

from collections import Counter
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing
from copy import copy
from itertools import islice

from bot.base.bounded import bounded
from bot.base.decoding import to_text
from bot.changes.clone import Clone
from bot.changes.merges import merge
from bot.changes.unified import FileDiff, parse_diff
from bot.forge.tree import Allowance, Tree, TreeTooLarge
from bot.model.batches import batched

MAX_FILE_MEGABYTES = 8  # Enough for a lock file or a photograph.
MAX_TEXT_MEGABYTES = 32
BINARY_PARTS, FILES_A_PART = 20, 1000


async def diff_in_parts(
    clone: Clone, base: str, head: str, context: int = 3
) -> AsyncGenerator[list[FileDiff], None]:
    """Compare the head with where it left the base. Raises `TooCostly`.

    The text files come first. Binary files follow with their lines, a few megabytes at a time.
    The last part has the files that are left `unread`, such as those of over 8 MiB.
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
    sizes, most = Counter[str](), MAX_FILE_MEGABYTES << 20
    for entry in await new.measured(filter(None, versions)):
        sizes[entry.path] = max(sizes[entry.path], entry.size)

    async def compare(*options: str) -> list[FileDiff]:
        printed = await clone.git.run(
            *("diff-tree", "-r", "--patch", "--find-renames", f"--unified={context}"),
            "--irreversible-delete",  # A deleted folder's lines would count against the limit.
            *(old.sha, head, *options),
        )
        files = await bounded(parse_diff, printed.decode(errors="replace"))
        return [file for file in files if file.path in changed or len(bases) == 1]

    files = await compare("--", *(f":(exclude,literal){p}" for p in sizes if sizes[p] > most))
    binary = {file.path: file for file in files if file.unread}
    read = {file.path for file in files} - binary.keys()
    yield [file for file in files if file.path in read]
    parts = batched(binary.values(), lambda file: sizes[file.path], most, FILES_A_PART)
    for part in islice(parts, BINARY_PARTS):
        paths = (f":(literal){path}" for f in part for path in (f.path, f.old_path) if path)
        files = [f for f in await compare("--text", "--", *paths) if f.path not in read]
        read.update(file.path for file in files)
        yield files
    yield [FileDiff(path, unread=True) for path, now in changed.items() if now and path not in read]


async def pull_diff(clone: Clone, base: str, head: str, context: int = 3) -> list[FileDiff]:
    """Compare only the text files."""
    async with aclosing(diff_in_parts(clone, base, head, context)) as parts:
        return await anext(parts)


async def link_targets(tree: Tree, files: Iterable[FileDiff]) -> dict[str, str]:
    """For each symbolic link among the files, find the path of the file that it leads to."""
    tree = copy(tree)
    tree.allowance = Allowance()
    targets = {file.path: (await tree.resolve(file.path)).entry for file in files}
    return {path: to.path for path, to in targets.items() if to and to.is_file and to.path != path}


async def texts_of(tree: Tree, paths: Iterable[str]) -> dict[str, str]:
    """Read whole files, with one fetch. Raises `TreeTooLarge`."""
    found = [await tree.entry(path) for path in paths]
    entries = await tree.measured(entry for entry in found if entry and entry.is_file)
    if sum(entry.size for entry in entries) > MAX_TEXT_MEGABYTES << 20:
        raise TreeTooLarge(f"more than {MAX_TEXT_MEGABYTES} MiB of text")
    return {entry.path: to_text(await tree.read(entry)) for entry in entries}
