"""Puts the block where each agent really loads it."""

import codecs
import posixpath
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from bot.agentfiles.store import FileNote
from bot.agentfiles.workspace import (
    BrokenMarkers,
    LeftAlone,
    OpenedFile,
    Workspace,
    in_line_ends_of,
)
from bot.base.bounded import bounded
from bot.rules.agent_files import CODEX_BYTES, find_imports
from bot.rules.block import END, START
from bot.rules.commented_json import JsonError, load
from bot.rules.config import Target
from bot.rules.formatting import says_the_same
from bot.rules.model import Invalid
from bot.rules.native import AGENT_NAMES, CLAUDE_LOADER
from bot.rules.parse import MAX_FILE_BYTES
from bot.rules.splice import Block, SpliceError, find_block, splice

AGENTS = "AGENTS.md"
LEAD = "Also follow `{}`, unless it is already loaded."
OVERRIDE = "AGENTS.override.md"
CLAUDE_FILES = ("CLAUDE.md", ".claude/CLAUDE.md")
HIDDEN_BY_AGENTS = ("CLAUDE.md", "AGENT.md")  # For opencode and for Amp.


async def block_in(file: OpenedFile) -> Block | None:
    """Raises `LeftAlone` for a file in which the block cannot be kept."""
    try:
        return await bounded(find_block, file.data) if file.data else None
    except SpliceError as error:
        # Quoted on the forge a marker is defused, and somebody might copy it in that form.
        reason = str(error).replace(START, "the start marker").replace(END, "the end marker")
        is_about_markers = START.encode() in file.data or END.encode() in file.data
        raise (BrokenMarkers if is_about_markers else LeftAlone)(reason) from None


async def blocks_kept(space: Workspace) -> list[tuple[str, Block]]:
    """Find the blocks that the repository has, each with the name of its file."""
    found = {}
    for name in (AGENTS, *CLAUDE_FILES):
        try:
            file = await space.read(name)
            if file.path not in found and (block := await block_in(file)):
                found[file.path] = name, block
        except LeftAlone as reason:
            space.leave(name, reason)
    return list(found.values())


async def put_block(
    space: Workspace, file: OpenedFile, block: str, why: str = "", for_codex: bool = False
) -> OpenedFile:
    """Add the block or bring it up to date, unless only a formatter has changed it."""
    old = await block_in(file)
    if old and (old.text == block or await bounded(says_the_same, old.text, block)):
        return file
    try:
        content = await bounded(splice, file.data, block)
    except SpliceError as error:
        raise LeftAlone(str(error)) from None
    if for_codex and not old and len(block.encode()) < CODEX_BYTES < len(content):
        text = file.data.removeprefix(codecs.BOM_UTF8)
        content = file.data.removesuffix(text) + in_line_ends_of(text, f"{block}\n".encode()) + text
    if len(content) > MAX_FILE_BYTES:
        raise LeftAlone(f"the block would make it {len(content):,} bytes; the limit is 1 MiB")
    done = "has its block brought up to date" if old else f"gets the block{why}"
    return space.write(file, content, done)


async def lead_to_hidden_files(space: Workspace, home: OpenedFile, is_new: bool) -> OpenedFile:
    """Keep a line in AGENTS.md for each file that agents read only while there was no AGENTS.md."""
    content = home.data
    for name in HIDDEN_BY_AGENTS:
        line = in_line_ends_of(content, f"{LEAD.format(name)}\n\n".encode())
        if is_new or line in content:
            is_needed = await _has_own_text(await space.peek(name))
            kept = line if is_needed else b""
            content = kept + content if is_new else content.replace(line, kept)
    why = "leads to the file that it hides from some agents" if is_new else "loses a spent line"
    return home if content == home.data else space.write(home, content, why)


async def _has_own_text(file: OpenedFile) -> bool:
    try:
        return any(
            not word.startswith(b"@") for word in file.data.partition(START.encode())[0].split()
        )
    except Invalid:
        return True


async def _leads_to(file: OpenedFile, home: OpenedFile) -> bool:
    typed = await bounded(find_imports, file.data, True) if b"@" in file.data else ()
    folders = {posixpath.dirname(file.name), posixpath.dirname(file.path)}
    imported = {posixpath.normpath(posixpath.join(f, path)) for f in folders for path in typed}
    return file.path == home.path or not imported.isdisjoint((AGENTS, home.path))


async def copy_for_claude(space: Workspace, home: OpenedFile, block: str, may_add: bool) -> None:
    """Give the block to a file that makes Claude Code skip AGENTS.md. Keep any copy current."""
    files = [await space.peek(name) for name in CLAUDE_FILES]
    is_served = not may_add or any([await _leads_to(file, home) for file in files])
    has_block = [START.encode() in file.data for file in files]
    for name, has_one in zip(CLAUDE_FILES, has_block, strict=True):
        try:
            file = await space.read(name)
            if file.content is None or file.path == home.path:
                continue
            if await block_in(file) or not (is_served or (any(has_block) and not has_one)):
                line = _import_line(name)
                why = f", since Claude Code then skips `AGENTS.md`; a line `{line}` would do too"
                await put_block(space, await space.open(name), block, why)
                is_served = True
        except LeftAlone as reason:
            space.leave(name, reason)


async def loading_obstacle(
    space: Workspace, home: OpenedFile, target: Target, targets: Collection[Target]
) -> FileNote | None:
    """Say why an agent cannot be made to load the block, if it cannot."""
    names = await _entry_files(space, target, targets)
    try:
        if not await _any_leads_to(space, names, home):
            await block_in(await _entry_to_change(space, names))
    except LeftAlone as reason:
        return FileNote(path=names[-1], message=str(reason))
    return None


async def _entry_files(
    space: Workspace, target: Target, targets: Collection[Target]
) -> Sequence[str]:
    """Name the files of which one must import AGENTS.md, the best first.

    None, where the agent reads it anyway.
    """
    if target == "claude":
        return await _entries_for_claude(space, "copilot" in targets)
    if target != "gemini":
        return ()
    names: object = "GEMINI.md"
    with suppress(JsonError, LookupError, TypeError):
        names = load((await space.peek(".gemini/settings.json")).data)["context"]["fileName"]
    listed = names if isinstance(names, list) else [names]
    plain = [n for n in listed if isinstance(n, str) and n.endswith(".md") and "/" not in n]
    return () if AGENTS in plain else await _existing_first(space, plain or ["GEMINI.md"])


async def _entries_for_claude(space: Workspace, beside_copilot: bool) -> Sequence[str]:
    # Copilot CLI follows an import in the root's CLAUDE.md, and so would load the block twice.
    names = CLAUDE_FILES[::-1] if beside_copilot else await _existing_first(space, CLAUDE_FILES)
    loader = (await space.peek(CLAUDE_LOADER)).content
    if loader is not None and not _is_only_the_import(loader):
        return names
    if loader is None and any([(await space.peek(name)).content is not None for name in names]):
        return names
    # A new CLAUDE.md would hide AGENTS.md from a session in a subfolder, which skips the import.
    return (CLAUDE_LOADER, *names)


def _is_only_the_import(loader: bytes) -> bool:
    return loader.strip() == _import_line(CLAUDE_LOADER).encode()


def _import_line(importer: str) -> str:
    return f"@{posixpath.relpath(AGENTS, posixpath.dirname(importer) or '.')}"


async def _existing_first(space: Workspace, names: Sequence[str]) -> list[str]:
    present = [name for name in names if (await space.peek(name)).content is not None]
    return list(dict.fromkeys([*present, *names]))


async def _any_leads_to(space: Workspace, names: Sequence[str], home: OpenedFile) -> bool:
    return not names or any([await _leads_to(await space.peek(name), home) for name in names])


async def _entry_to_change(space: Workspace, names: Sequence[str]) -> OpenedFile:
    for name in names[:-1]:
        with suppress(LeftAlone):
            return await space.open(name)
    return await space.open(names[-1])


async def make_it_load(
    space: Workspace, home: OpenedFile, block: str, target: Target, targets: Collection[Target]
) -> None:
    """Have the agent load the block, once. Raises `LeftAlone`."""
    if target == "codex" and await is_overridden(space, home):
        why = ", since Codex reads it in place of `AGENTS.md`"
        await put_block(space, await space.open(OVERRIDE), block, why, for_codex=True)
    names = await _entry_files(space, target, targets)
    if not await _any_leads_to(space, names, home):
        file = await _entry_to_change(space, names)
        if file.path != file.name:  # Agents differ on where an import in a linked file leads.
            await put_block(space, file, block)
            return
        text = file.data.removeprefix(codecs.BOM_UTF8)
        added = in_line_ends_of(text, f"{_import_line(file.name)}\n".encode() + b"\n" * bool(text))
        content = file.data.removesuffix(text) + added + text
        why = f"imports `AGENTS.md`, so that {AGENT_NAMES[target]} loads the block"
        space.write(file, content, why)
    for name in names:
        file = await space.peek(name)
        if file.path != home.path and (copy := await block_in(file)):
            rest = file.data[: copy.start_byte].rstrip() + file.data[copy.end_byte :]
            space.write(await space.open(name), rest, "loses its copy of the block")


async def remove_loader(space: Workspace) -> None:
    loader = await space.peek(CLAUDE_LOADER)
    if loader.path == loader.name and _is_only_the_import(loader.data):
        space.write(loader, None, "goes, since Claude Code is a target no more")


async def doubled(
    space: Workspace, home: OpenedFile, targets: Collection[Target]
) -> list[FileNote]:
    """Say where an import that people keep gives Copilot CLI the block a second time."""
    if "copilot" not in targets:
        return []
    file = await space.peek(CLAUDE_FILES[0])
    if file.path == home.path or not await _leads_to(file, home):
        return []
    message = (
        "imports `AGENTS.md`, so Copilot CLI loads the block twice. Remove that line: "
        "with the target `claude`, the bot leads Claude Code there by another file"
    )
    return [FileNote(path=file.name, message=message)]


async def is_overridden(space: Workspace, home: OpenedFile) -> bool:
    override = await space.peek(OVERRIDE)
    return bool(override.content) and override.path != home.path


async def hiding_places(
    space: Workspace, home: OpenedFile, targets: Collection[Target] = ()
) -> list[FileNote]:
    """Say where Codex will miss the block."""
    block = await block_in(home)
    override = await space.peek(OVERRIDE)
    is_hidden = await is_overridden(space, home) and START.encode() not in override.data
    is_of_interest = not targets or "codex" in targets
    return list(_codex_notes(block, is_hidden)) if block and is_of_interest else []


def _codex_notes(block: Block, is_hidden: bool) -> Iterator[FileNote]:
    if is_hidden:
        message = "is read by Codex in place of `AGENTS.md`, so Codex will not see the block"
        yield FileNote(path=OVERRIDE, message=message)
    if block.end_byte > CODEX_BYTES:
        fits = block.end_byte - block.start_byte <= CODEX_BYTES
        advice = "Move the block up; it stays where you put it" if fits else "Shorten the rules"
        message = (
            f"holds the block up to byte {block.end_byte:,}, "
            f"and Codex reads only the first 32 KiB. {advice}"
        )
        yield FileNote(path=AGENTS, message=message)
