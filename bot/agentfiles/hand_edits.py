"""Finds people's edits to generated text before the bot replaces or removes that text."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress

from bot.agentfiles.checkout import DeveloperClone
from bot.agentfiles.store import FileNote
from bot.agentfiles.workspace import OpenedFile, PlannedChange, UndoneEdit, Workspace
from bot.base.bounded import bounded
from bot.base.decoding import to_text
from bot.forge.repos import last_changes
from bot.forge.tree import ForgeTree, Tree
from bot.rules.block import KIND_HEADINGS, START, render_rules, setup_of
from bot.rules.edits import Edits, checksum_in, find_edits, is_as_written, without_old_frame
from bot.rules.model import Invalid
from bot.rules.splice import Block, find_block
from bot.rules.text import with_lf

MAX_VERSIONS = 20  # How far back the bot looks for what it wrote.


async def lines_to_keep(space: Workspace, file: OpenedFile, old: Block) -> str:
    """Give the lines that people added to a block. The plan records those and any other edit."""
    new = space.plan.block
    if checksum_in(old.text):
        edits = await _edits(space, file, old.text, new, _block_text)
    else:
        # It is from before checksums. Where the rules are the same, so was their text.
        rules, has_all = space.rules, not setup_of(old.text).targets
        held = tuple(rule for rule in rules.rules if has_all or not rule.paths)
        text = await bounded(
            render_rules, rules.model_copy(update={"rules": held}), space.forge_url
        )
        written = text if old.digest == rules.digest else None
        edits = await _old_edits(space, old.text, written, new)
    _note(space, file, edits)
    if edits.added:
        space.plan.moved += (FileNote(path=file.path, message=edits.added),)
    return edits.added


async def note_edits_to_file(space: Workspace, file: OpenedFile, new: bytes | None) -> None:
    """Note all edits to a file that the bot generates whole, which has no place to keep them."""
    old, text = _file_text(file.data), _file_text(new or b"")
    if checksum_in(old):
        edits = await _edits(space, file, old, text, _file_text)
    else:
        edits = await _old_edits(space, old, None, text)
    added = (f"+ {line}" for line in edits.added.splitlines())
    _note(space, file, edits._replace(undone=(*edits.undone, *added)))


async def restored_by(tree: Tree, changes: Iterable[PlannedChange]) -> list[str]:
    """List the files that get a block which they lack, or that come back after a deletion."""
    paths = []
    for change in (each for each in changes if each.is_rule_text and each.after):
        had_block, has_block = (START.encode() in (d or b"") for d in (change.before, change.after))
        history = earlier_versions(tree, change.path)
        is_back = change.before is None and await anext(history, None) is not None
        if is_back or (has_block and not had_block):
            paths.append(change.path)
    return paths


def _note(space: Workspace, file: OpenedFile, edits: Edits) -> None:
    if edits.undone or not edits.is_certain:
        space.plan.undone += (UndoneEdit(file.path, edits.undone, edits.is_certain),)


async def _edits(
    space: Workspace, file: OpenedFile, old: str, new: str, text_in: Callable[[bytes], str]
) -> Edits:
    if await bounded(is_as_written, old):
        return Edits()
    written = new if checksum_in(new) == checksum_in(old) else None
    async for data in earlier_versions(space.tree, file.path):
        earlier = await bounded(text_in, data)
        if checksum_in(earlier) != checksum_in(old):
            break
        if await bounded(is_as_written, earlier):
            written = earlier
            break
    return await bounded(find_edits, written, old, new)


async def _old_edits(space: Workspace, old: str, written: str | None, new: str) -> Edits:
    in_force = await bounded(render_rules, space.rules, space.forge_url)
    ours = "\n".join([new, in_force, *KIND_HEADINGS.values()])
    edits = await bounded(find_edits, written, without_old_frame(old), ours)
    return edits._replace(is_certain=edits.is_certain or not edits.undone)


async def earlier_versions(tree: Tree, path: str) -> AsyncIterator[bytes]:
    """Give the file's committed versions, the newest first."""
    if isinstance(tree, DeveloperClone):
        for data in tree.committed_versions(path, MAX_VERSIONS):
            yield data
    elif isinstance(tree, ForgeTree):
        for commit in await last_changes(tree.forge, tree.repo, tree.sha, path, MAX_VERSIONS):
            yield await tree.at(commit.sha).bytes_at(path)


def _block_text(data: bytes) -> str:
    with suppress(Invalid):
        if block := find_block(data):
            return block.text
    return ""


def _file_text(data: bytes) -> str:
    return with_lf(to_text(data))
