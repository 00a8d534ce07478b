"""Puts the block where each agent really loads it, once.

An agent that does not read AGENTS.md gets a copy of the block. An import would also bring it all
that people wrote in AGENTS.md for other agents, and Claude Code skips imports in a subfolder.
"""

import posixpath
from collections.abc import Collection, Sequence
from contextlib import suppress

from bot.agentfiles.hand_edits import lines_to_keep
from bot.agentfiles.in_use import (
    AGENTS,
    CLAUDE_FILES,
    GEMINI,
    LEAD_LINE,
    OVERRIDE,
    codex_settings,
    gemini_files,
    is_borrowed,
    own_text,
)
from bot.agentfiles.workspace import LeftAlone, OpenedFile, Workspace
from bot.base.bounded import bounded
from bot.rules.agent_files import find_imports
from bot.rules.block import END, START
from bot.rules.config import Target
from bot.rules.formatting import says_the_same
from bot.rules.instructions import LEAD
from bot.rules.model import Invalid
from bot.rules.native import AGENT_NAMES, CLAUDE_LOADER
from bot.rules.parse import MAX_FILE_BYTES
from bot.rules.splice import Block, find_block, splice, without_block

CLAUDE_LOCAL = "CLAUDE.local.md"
MAX_IMPORT_HOPS = 4
# For Claude Code where no CLAUDE.md exists: only its newer versions read AGENTS.md by themselves.
_LOADERS = {
    CLAUDE_LOADER: b"@../../AGENTS.md\n",
    "CLAUDE.md": b"Rulekeeper added this file, to lead Claude Code to @AGENTS.md\n",
}
WOULD_HIDE = (
    "with a new CLAUDE.md, Claude Code would skip each AGENTS.md in a subfolder. For its older "
    "versions to get the rules, let git track .claude/rules/"
)


async def block_in(file: OpenedFile) -> Block | None:
    """Raises `LeftAlone` for a file in which the block cannot be kept."""
    try:
        return await bounded(find_block, file.data) if file.data else None
    except Invalid as error:
        # Quoted on the forge a marker is defused, and somebody might copy it in that form.
        reason = str(error).replace(START, "the start marker").replace(END, "the end marker")
        raise LeftAlone(reason) from None


async def blocks_kept(space: Workspace) -> list[tuple[str, Block]]:
    """Find the blocks that the repository has, each with the name of its file."""
    fallbacks = (await codex_settings(space)).fallbacks
    found = {}
    for name in (AGENTS, *fallbacks, *CLAUDE_FILES, OVERRIDE, GEMINI, *await gemini_files(space)):
        file = await space.peek(name)
        with space.or_leave(name):
            has_marker = START.encode() in file.data or END.encode() in file.data
            if has_marker and file.path not in found and (block := await block_in(file)):
                found[file.path] = name, block
    return list(found.values())


async def home_name(space: Workspace) -> str:
    """Name the block's file: AGENTS.md, unless a new one would hide the file that Codex reads."""
    if not {"copilot", "cursor", "opencode"}.intersection(space.plan.targets):
        for name in (AGENTS, *(await codex_settings(space)).fallbacks):
            if await space.has(name):
                return name
    return AGENTS


async def write_blocks(space: Workspace, home: OpenedFile) -> None:
    """Put the block into its own file, and a copy where an agent does not get to that one."""
    written = await put_block(space, home, within=space.plan.codex_limit)
    await _lead_to_hidden_files(space, written, is_new=home.content is None)
    targets, holders = space.plan.targets, {home.path}  # Some agent needs the block in these.
    served: list[str] = []  # The files of agents that get it from those.
    if "claude" in targets:
        await _serve_claude(space, home, holders)
        served += CLAUDE_FILES
    else:
        await remove_loaders(space)
    if "codex" in targets and (await space.peek(OVERRIDE)).data.strip():
        await _copy_into(space, [OVERRIDE], "codex", holders)
    if "gemini" in targets:
        names = await gemini_files(space)
        if not await _leads_to(space, names, holders):
            await _copy_into(space, await _existing_first(space, names), "gemini", holders)
        served += names
    for name, _ in await blocks_kept(space):
        with space.or_leave(name):
            file = await space.open(name)
            if file.path not in holders and name in served:
                await take_block_out(space, name, "loses a second copy of the rules")
            elif file.path not in holders:
                await put_block(space, file)


async def put_block(
    space: Workspace, file: OpenedFile, reason: str = "", within: int = 0
) -> OpenedFile:
    """Add the block or bring it up to date, unless only a formatter has changed it.

    It goes to the top if at the end it would not be `within` so many bytes.
    """
    block, old = space.plan.block, await block_in(file)
    is_same = old and (old.text == block or await bounded(says_the_same, old.text, block))
    added = await lines_to_keep(space, file, old) if old and not is_same else ""
    why = "gets the current rules" if old else "gets the rules, after its own text"
    if file.content is None:
        why = "is new, and holds the rules"
        why += ". Agents read it beside your other files" if file.name == AGENTS else ""
    elif file.path != file.name:
        why += f". `{file.name}` is a link to it"
    try:
        content = file.data if is_same else await bounded(splice, file.content, block, added)
        is_last = content.rstrip().endswith(END.encode())  # Elsewhere, people have placed it.
        if within and is_last and len(block.encode()) < within < len(content.rstrip()):
            rest = await bounded(without_block, content)
            content = await bounded(splice, rest, block, "", True)
            why = "gets the rules at its top, since Codex does not read as far as its end"
    except Invalid as error:
        raise LeftAlone(str(error)) from None
    if len(content) > MAX_FILE_BYTES:
        raise LeftAlone(f"the rules would make it {len(content):,} bytes; the limit is 1 MiB")
    return space.write(file, content, why if old else why + reason, is_rule_text=True)


async def take_block_out(space: Workspace, name: str, why: str) -> None:
    """Leave the file as it was before the block, with any lines that people added to the block."""
    with space.or_leave(name):
        file = await space.open(name)
        if old := await block_in(file):
            added = await lines_to_keep(space, file, old)
            rest = await bounded(without_block, _without_leads(file.data), added)
            space.write(file, rest, why if rest is not None else "is deleted", is_rule_text=True)


def _without_leads(content: bytes) -> bytes:
    text = content.decode()
    while found := LEAD_LINE.match(text):
        text = text[found.end() :]
    return text.encode()


async def _lead_to_hidden_files(space: Workspace, home: OpenedFile, is_new: bool) -> None:
    """Keep a line in AGENTS.md for each file that agents read only while there was no AGENTS.md."""
    content = home.data
    # The first is for opencode, and the second for Amp.
    for name in dict.fromkeys(["CLAUDE.md", "AGENT.md", *(await codex_settings(space)).fallbacks]):
        line = f"{LEAD.format(name)}\n\n".encode()
        words = own_text(await space.peek(name)).split()
        is_needed = name != home.name and any(not word.startswith("@") for word in words)
        if is_new and is_needed:
            content = line + content
        elif not is_needed:
            content = content.removeprefix(line)
    why = "loses a line that leads nowhere any more"
    if is_new:
        why = "names your existing agent file, which some agents skip once AGENTS.md exists"
    space.write(home, content, why, is_rule_text=True)


async def _serve_claude(space: Workspace, home: OpenedFile, holders: set[str]) -> None:
    own = (*CLAUDE_FILES, CLAUDE_LOCAL)
    if await _leads_to(space, (*own, CLAUDE_LOADER), holders):
        return
    if home.name == AGENTS and not any([await space.has(name) for name in own]):
        for name, content in _LOADERS.items():
            if name in CLAUDE_FILES and await _relies_on_nested_agents_md(space):
                space.leave(name, WOULD_HIDE)
                return
            with suppress(LeftAlone):
                if (file := await space.open(name)).content is None:
                    why = "is new, and imports `AGENTS.md` for Claude Code"
                    space.write(file, content, why, is_rule_text=True)
                    return
    # Copilot and Cursor read the root's CLAUDE.md beside AGENTS.md, and would get the block twice.
    is_shared = {"copilot", "cursor"}.intersection(space.plan.targets)
    names = CLAUDE_FILES[::-1] if is_shared else await _existing_first(space, CLAUDE_FILES)
    await _copy_into(space, names, "claude", holders)


async def _relies_on_nested_agents_md(space: Workspace) -> bool:
    files = await space.all_files()
    nested = (
        path for path in files if path.endswith(f"/{AGENTS}") and not is_borrowed(path, files)
    )
    return any(f"{posixpath.dirname(path)}/CLAUDE.md" not in files for path in nested)


async def _copy_into(space: Workspace, names: Sequence[str], to: Target, holders: set[str]) -> None:
    """Put the block into the first of an agent's files that can take it."""
    reason = f", since {AGENT_NAMES[to]} does not read `{AGENTS}` here"
    within, faults = space.plan.codex_limit if to == "codex" else 0, []
    for name in names:
        try:
            file = await space.open(name)
            if file.path not in holders:
                holders.add((await put_block(space, file, reason, within)).path)
            return
        except LeftAlone as fault:
            faults.append((name, fault))
            if START.encode() in (await space.peek(name)).data:  # Another would be a second copy.
                break
    for name, cause in faults:
        space.leave(name, cause)


async def _existing_first(space: Workspace, names: Sequence[str]) -> list[str]:
    files = {name: await space.peek(name) for name in names}
    return sorted(
        names, key=lambda n: (START.encode() not in files[n].data, files[n].content is None)
    )


async def _leads_to(space: Workspace, names: Sequence[str], paths: Collection[str]) -> bool:
    """Is one of these files among `paths`, or does it import one?"""
    for _ in range(1 + MAX_IMPORT_HOPS):
        files = [await space.peek(name) for name in names]
        if any(file.path in paths for file in files):
            return True
        imported = {
            posixpath.normpath(posixpath.join(posixpath.dirname(file.path), typed))
            for file in files
            if b"@" in file.data
            for typed in await bounded(find_imports, file.data, True)
        }
        names = sorted(path for path in imported if path in paths or path.endswith(".md"))[:20]
    return False


async def remove_loaders(space: Workspace) -> None:
    for name, content in _LOADERS.items():
        file = await space.peek(name)
        if file.path == name and file.data.strip() == content.strip():
            space.write(file, None, "is deleted", is_rule_text=True)
