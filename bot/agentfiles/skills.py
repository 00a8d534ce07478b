"""Copies shared skills into the folders where a repository's agents look for them.

Each copy holds a record of the files as they were copied. By that the bot knows its own, and
people's edits to them, without Redis.
"""

import difflib
import posixpath
from collections.abc import Collection, Sequence
from contextlib import suppress

from pydantic import ValidationError

from bot.agentfiles.hand_edits import earlier_versions
from bot.agentfiles.workspace import LeftAlone, OpenedFile, UndoneEdit, Workspace
from bot.base.decoding import to_text
from bot.base.fingerprints import content_hash
from bot.rulebook.skills import Skill
from bot.rules.config import Target
from bot.rules.layout import RULES_REPO
from bot.rules.model import Value
from bot.rules.skills import LOADED_FROM, RECORD_FILE, SKILL_FILE

AGENTS, CLAUDE = LOADED_FROM[:2]  # Together they reach every agent.
ABOUT = (
    f"Rulekeeper copied this skill from the {RULES_REPO} repository. Change it there, "
    "or delete this file to make the copy your own."
)


class Record(Value):
    about: str = ABOUT
    skill: str
    files: dict[str, str]  # By path within the skill, the SHA-256.


def folders_for(targets: Collection[Target]) -> list[str]:
    """Claude Code reads only its own folder, Codex and Gemini CLI only the other, the rest both."""
    if "claude" not in targets:
        return [AGENTS]
    return [AGENTS, CLAUDE] if "codex" in targets or "gemini" in targets else [CLAUDE]


async def write_skills(
    space: Workspace, skills: Sequence[Skill], targets: Collection[Target]
) -> None:
    """Bring the copies up to date, and remove all others that the bot made."""
    copies, kept = await _copies(space), set()
    for skill in skills:
        if skill.error:
            place = f"{folders_for(targets)[0]}/{skill.name}"
            space.leave(place, f"the skill in {RULES_REPO} is invalid: {skill.error}")
            kept |= {folder for folder, record in copies.items() if record.skill == skill.name}
            if skill.error.code == "missing-skill":  # It may be a typo for any of them.
                kept |= copies.keys()
        elif own := await _peoples_own(space, skill.name):
            space.plan.skill_notes[own] = "is this repository's own, so the shared skill stays out"
        else:
            for folder in await _places(space, skill.name, targets, copies):
                kept.add(folder)
                with space.or_leave(folder):
                    await _copy(space, folder, copies.get(folder), skill)
    for folder in sorted(copies.keys() - kept):
        with space.or_leave(folder):
            await _copy(space, folder, copies[folder], None)


async def _places(
    space: Workspace, name: str, targets: Collection[Target], copies: Collection[str]
) -> list[str]:
    """Follow links, since teams often link one agent's skills to the other folder."""
    places = []
    for parent in folders_for(targets):
        real_parent = (await space.tree.resolve(parent)).entry
        real = (await space.tree.resolve(f"{parent}/{name}")).entry
        place = posixpath.join(real_parent.path if real_parent else parent, name)
        places.append(real.path if real and real.path in copies else place)
    return list(dict.fromkeys(places))


async def _copies(space: Workspace) -> dict[str, Record]:
    found = {}
    for parent in (AGENTS, CLAUDE):
        for entry in (await space.tree.folder(parent)).values():
            if entry.is_folder and (record := await _record(space, entry.path)):
                found[entry.path] = record
    return found


async def _record(space: Workspace, folder: str) -> Record | None:
    with suppress(ValidationError):
        file = await space.peek(f"{folder}/{RECORD_FILE}")
        record = Record.model_validate_json(to_text(file.data))
        # Under another name, somebody has used our copy as the start of their own skill.
        return record if record.skill == posixpath.basename(folder) else None
    return None


async def _peoples_own(space: Workspace, name: str) -> str | None:
    for parent in LOADED_FROM:
        for other in await space.tree.folder(parent):
            folder = f"{parent}/{other}"
            is_skill = other.lower() == name and await space.tree.find_file(
                f"{folder}/{SKILL_FILE}"
            )
            if is_skill and not await _record(space, folder):
                return f"{folder}/"
    command = f".claude/commands/{name}.md"  # In Claude Code, a skill hides a command of its name.
    return command if await space.tree.find_file(command) else None


async def _copy(space: Workspace, folder: str, old: Record | None, skill: Skill | None) -> None:
    """Change only the files that changed in `.rules`, so people's edits to the others stay."""
    files, had = dict(skill.files if skill else {}), old.files if old else {}
    hashes = {path: content_hash(data) for path, data in files.items()}
    if skill and hashes == had:
        return
    changed = sorted(path for path in {*had, *hashes} if had.get(path) != hashes.get(path))
    opened = {
        path: await _open(space, f"{folder}/{path}", is_wanted=path in files)
        for path in (*changed, RECORD_FILE)
    }
    why = "is deleted, since the shared skill of that name is no longer copied there"
    if skill:
        record = Record(skill=skill.name, files=hashes).model_dump_json(indent=2)
        files[RECORD_FILE] = f"{record}\n".encode()
        why = "gets the current version of" if old else "is new, and holds"
        why += " a shared skill: instructions that an agent loads when it needs them"
    space.plan.skill_notes[f"{folder}/"] = why
    for path, file in opened.items():
        is_known = content_hash(file.data) in (had.get(path), hashes.get(path))
        if path != RECORD_FILE and file.content is not None and not is_known:
            await _note_edit(space, file, had.get(path), files.get(path, b""))
        space.write(file, files.get(path), why)


async def _open(space: Workspace, path: str, is_wanted: bool) -> OpenedFile:
    entry = await space.tree.entry(path)
    if entry is None:
        if is_wanted:
            await space.require_room_for(path)
        return OpenedFile(path, path, None)
    if not entry.is_file:
        raise LeftAlone(f"{path} is a symbolic link or a folder")
    return await space.read(path)


async def _note_edit(space: Workspace, file: OpenedFile, copied: str | None, new: bytes) -> None:
    written = new
    async for data in earlier_versions(space.tree, file.path):
        if content_hash(data) == copied:
            written = data
            break
    lines: list[str] = []
    if b"\0" not in written + file.data:
        old, now = (to_text(data).splitlines() for data in (written, file.data))
        lines = list(difflib.unified_diff(old, now, lineterm="", n=0))[2:]
    shown = tuple(f"{line[0]} {line[1:]}" for line in lines if line[0] in "+-")
    space.plan.undone += (UndoneEdit(file.path, shown, is_certain=True),)
