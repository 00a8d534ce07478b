"""Reads the rule files of one commit."""

import asyncio
import posixpath

from bot.cache.model import scope_of
from bot.forge.models import Repo
from bot.forge.snapshot import BrokenLink, Entry, Snapshot
from bot.rules.layout import (
    SLOTS,
    TRIGGER_FOLDERS,
    Slot,
    classify,
    is_near_miss,
    near_miss,
    shadowed,
)
from bot.rules.model import Document, Format, Kind, Layer, Problem, RuleFile
from bot.rules.parse import MAX_FILE_BYTES, parse, too_large
from bot.rules.trigger_format import MAX_TRIGGER_FILES


async def read_layer(snapshot: Snapshot, previous: Layer | None = None) -> Layer:
    """Files whose blobs `previous` already holds are not fetched again."""
    reader = _FileReader(snapshot, previous)
    scope = scope_of(snapshot.repo)
    files = [file for slot in SLOTS[scope] for file in await reader.slot(slot)]
    for folder in TRIGGER_FOLDERS[scope]:
        if triggers := await reader.triggers(folder):
            files += triggers
            break
    return _layer(snapshot.repo, snapshot.sha, files)


def empty_layer(repo: Repo) -> Layer:
    slots = SLOTS[scope_of(repo)]
    files = [RuleFile(path=p, format=s.format, kind=s.kind) for s in slots for p in s.paths]
    return _layer(repo, None, files)


def _layer(repo: Repo, commit: str | None, files: list[RuleFile]) -> Layer:
    return Layer(
        scope=scope_of(repo),
        repository=repo.full_name,
        url=repo.html_url,
        branch=repo.default_branch,
        commit=commit,
        files=tuple(files),
    )


def _invalid(code: str, message: str) -> Document:
    return Document(error=Problem(code=code, line=None, message=message))


class _FileReader:
    def __init__(self, snapshot: Snapshot, previous: Layer | None) -> None:
        self._snapshot = snapshot
        self._parsed = {
            (file.path, file.blob): file.document
            for file in (previous.files if previous else ())
            if file.blob
        }

    async def slot(self, slot: Slot) -> list[RuleFile]:
        """Each place that was looked at, up to the one that has the file."""
        files: list[RuleFile] = []
        for path in slot.paths:
            in_force = next((file for file in files if file.status != "not_found"), None)
            if in_force is None:
                files.append(await self._file(path, slot.format, slot.kind))
            elif await self._snapshot.entry(path):
                unread = Document(warnings=(shadowed(path, in_force.path),))
                files.append(
                    RuleFile(path=path, format=slot.format, kind=slot.kind, document=unread)
                )
        return files

    async def triggers(self, folder: str) -> list[RuleFile]:
        scope = scope_of(self._snapshot.repo)
        paths = sorted(f"{folder}/{name}" for name in await self._names_in(folder))
        paths = [path for path in paths if classify(path, scope)]
        files = [await self._file(path, "trigger", "rules") for path in paths[:MAX_TRIGGER_FILES]]
        if beyond := paths[MAX_TRIGGER_FILES:]:
            message = (
                f"a repository may have {MAX_TRIGGER_FILES} trigger files; "
                f"the last {len(beyond)} by name, from this one on, are not read"
            )
            document = _invalid("too-many-triggers", message)
            files.append(RuleFile(path=beyond[0], format="trigger", document=document))
        return files

    async def _file(self, path: str, format: Format, kind: Kind) -> RuleFile:
        blob = None
        try:
            entry = (await self._snapshot.resolve(path)).entry
        except BrokenLink as error:
            document = _invalid("broken-link", str(error))
        else:
            if entry is None:
                document = Document(warnings=await self._near_misses(path))
            elif not entry.is_file:
                document = _invalid("not-a-file", "this is a folder or a submodule, not a file")
            else:
                blob = entry.sha
                document = self._parsed.get((path, blob)) or await self._parse(entry, format, kind)
        return RuleFile(path=path, format=format, kind=kind, blob=blob, document=document)

    async def _parse(self, entry: Entry, format: Format, kind: Kind) -> Document:
        if entry.size > MAX_FILE_BYTES:
            return too_large(entry.size)
        return await asyncio.to_thread(parse, await self._snapshot.read(entry), format, kind)

    async def _near_misses(self, path: str) -> tuple[Problem, ...]:
        names = await self._names_in(posixpath.dirname(path))
        return tuple(near_miss(path, name) for name in names if is_near_miss(path, name))

    async def _names_in(self, folder: str) -> list[str]:
        try:
            entry = (await self._snapshot.resolve(folder)).entry
        except BrokenLink:
            return []
        return list(await self._snapshot.listing(entry.sha)) if entry and entry.is_folder else []
