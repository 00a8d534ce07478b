"""Reads the rule files and the settings of one commit, and what their history says."""

import posixpath
from collections.abc import Callable, Iterator

from bot.base.bounded import Result, TooCostly, bounded
from bot.forge.client import Forge
from bot.forge.models import Repo
from bot.forge.repos import file_history
from bot.forge.tree import Entry, ForgeTree, Found, Tree, Unusable
from bot.rulebook.model import ConfigFile, scope_of
from bot.rules.config import MAX_SETTINGS_BYTES, OrgConfig, parse_config
from bot.rules.layout import (
    NUMBERED_FILE,
    SET_FOLDERS,
    SETTINGS_FILE,
    SLOTS,
    TRIGGER_FOLDERS,
    Slot,
    classify,
    is_near_miss,
    near_miss,
    shadowed,
)
from bot.rules.model import Document, Format, Kind, Layer, Problem, RuleFile, Scope
from bot.rules.parse import MAX_FILE_BYTES, MAX_WARNINGS, PARSER_VERSION, parse, used_numbers
from bot.rules.text import quoted
from bot.services import Services
from bot.store import keys

REMEMBERED_SECONDS = 30 * 86_400
MAX_FILES = {"set": 500, "trigger": 200}
MAX_FOLDER_BYTES = 4 * 1024 * 1024
_NEARLY_MD = (".md", ".markdown", ".mdc", ".txt")


async def read_layer(tree: ForgeTree, previous: Layer | None = None) -> Layer:
    found = await read_rule_files(tree, scope_of(tree.repo), previous)
    place = {"repository": tree.repo.full_name, "branch": tree.repo.default_branch}
    return found.model_copy(update={**place, "commit": tree.sha or None})


async def read_rule_files(tree: Tree, scope: Scope, previous: Layer | None = None) -> Layer:
    """Find and parse the rule files. Those whose blobs `previous` holds are not read again."""
    reader = FileReader(tree, scope, previous)
    files = [file for slot in SLOTS[scope] for file in await reader.slot(slot)]
    files += await reader.folder(SET_FOLDERS[scope], "set")
    files += _with_repeats_named(await reader.folder(TRIGGER_FOLDERS[scope], "trigger"))
    return Layer(scope=scope, files=tuple(files), parser=PARSER_VERSION)


def _with_repeats_named(files: list[RuleFile]) -> Iterator[RuleFile]:
    """Of several triggers with one name, only the last fires."""
    last = {f.document.trigger.name.casefold(): f.path for f in files if f.document.trigger}
    for file in files:
        trigger = file.document.trigger
        warnings = [each for each in file.document.warnings if each.code != "repeated-name"]
        if trigger and (winner := last[trigger.name.casefold()]) != file.path:
            message = f"{quoted(winner)} has the same name:, so this trigger never fires"
            warnings.append(Problem(code="repeated-name", line=None, message=message))
        yield file.changed(warnings=tuple(warnings))


async def near_misses(tree: Tree, path: str) -> dict[str, Problem]:
    """Find the files that were most likely meant to be this one."""
    folder = posixpath.dirname(path)
    names = sorted(name for name in await tree.folder(folder) if is_near_miss(path, name))
    return {posixpath.join(folder, name): near_miss(path, name) for name in names}


async def _parse(
    tree: Tree, path: str, limit: int, parser: Callable[..., Result], *arguments: object
) -> tuple[str | None, Result | Problem | None]:
    """Give a file's blob, and what the parser makes of it or why it is invalid."""
    file = await tree.read_file(path, limit)
    if isinstance(file, Unusable):
        blob = file.entry.sha if file.entry and file.code == "too-large" else None
        return blob, Problem(code=file.code, line=None, message=file.reason)
    if file is None:
        return None, None
    try:
        return file.entry.sha, await bounded(parser, file.data, *arguments)
    except TooCostly as error:
        if tree.allowance:
            raise  # The cap was on a whole pull request, so this file may be harmless.
        message = f"reading it takes {error.limit}"
        return file.entry.sha, Problem(code="too-complex", line=None, message=message)


def _unread(path: str, format: Format, why: Problem, kind: Kind = "rules") -> RuleFile:
    return RuleFile(path=path, format=format, kind=kind, document=Document(warnings=(why,)))


class FileReader:
    def __init__(self, tree: Tree, scope: Scope, previous: Layer | None = None) -> None:
        self._tree, self._scope = tree, scope
        self._parsed = {
            (file.path, file.blob): file.document
            for file in (previous.files if previous and previous.parser == PARSER_VERSION else ())
            if file.blob
        }

    async def slot(self, slot: Slot) -> list[RuleFile]:
        """Each place that was looked at, up to the one that has the file."""
        files: list[RuleFile] = []
        for path in slot.paths:
            in_force = next((file for file in files if file.status != "not_found"), None)
            if in_force is None:
                files.append(await self.file(path, slot.format, slot.kind))
            elif await self._tree.entry(path):
                why = shadowed(path, in_force.path)
                files.append(_unread(path, slot.format, why, slot.kind))
        return files

    async def folder(self, folders: tuple[str, ...], format: Format) -> list[RuleFile]:
        """Read the first folder that holds any such files, and report what was meant to be one."""
        entries: dict[str, Entry] = {}
        slips: dict[str, Problem] = {}
        for folder in folders:
            parent, name = posixpath.split(folder)
            for other, entry in (await self._tree.folder(parent)).items():
                if other != name and other.lower() in (name, name[:-1]) and entry.is_folder:
                    slips[posixpath.join(parent, other)] = near_miss(folder, other)
            found = await self._find(folder, slips, is_deep=format == "set")
            if found and entries:
                slips[folder] = shadowed(folder, folders[0])
            entries = entries or found

        files: list[RuleFile] = []
        size, most = 0, MAX_FILES[format]
        measured = await self._tree.measured(entries.values())
        for path, entry in sorted(zip(entries, measured, strict=True)):
            size += min(entry.size, MAX_FILE_BYTES)
            is_past = entry.is_folder and not classify(path, self._scope)
            if size > MAX_FOLDER_BYTES or is_past or len(files) == most:
                message = (
                    f"a repository may have {most} such files, in as many folders and of "
                    f"{MAX_FOLDER_BYTES >> 20} MiB in all; from this one on, they are not read"
                )
                error = Problem(code=f"too-many-{format}s", line=None, message=message)
                files.append(RuleFile(path=path, format=format, document=Document(error=error)))
                break
            files.append(await self.file(path, format, "rules"))
        for path, why in sorted(slips.items())[:MAX_WARNINGS]:
            files.append(_unread(path, format, why))
        return files

    async def _find(self, top: str, slips: dict[str, Problem], is_deep: bool) -> dict[str, Entry]:
        """List the rule files in a folder, and the folders that are past the limit."""
        found: dict[str, Entry] = {}
        ahead, walked = [top], 0
        while ahead:
            folder = ahead.pop()
            for name, entry in (await self._tree.folder(folder)).items():
                path, (stem, extension) = f"{folder}/{name}", posixpath.splitext(name)
                is_entered = entry.is_folder and is_deep
                if is_entered and (walked := walked + 1) <= MAX_FILES["set"]:
                    ahead.append(path)
                elif is_entered or classify(path, self._scope):
                    found[path] = entry
                elif extension.lower() in _NEARLY_MD and not stem.lower().startswith("readme"):
                    slips[path] = near_miss(f"{folder}/{stem.removesuffix('.md')}.md", name)
        return found

    async def file(self, path: str, format: Format, kind: Kind) -> RuleFile:
        entry = await self._tree.find_file(path)
        if isinstance(entry, Entry) and (known := self._parsed.get((path, entry.sha))):
            return RuleFile(path=path, format=format, kind=kind, blob=entry.sha, document=known)
        blob, parsed = await _parse(
            self._tree, path, MAX_FILE_BYTES, parse, format, kind, self._scope
        )
        document = Document(error=parsed) if isinstance(parsed, Problem) else parsed
        if document is None:
            document = Document(warnings=tuple((await near_misses(self._tree, path)).values()))
        return RuleFile(path=path, format=format, kind=kind, blob=blob, document=document)


async def config_at(tree: Tree, previous: ConfigFile | None = None) -> ConfigFile:
    """Read the settings as they stand in this tree. Invalid ones come with the defaults."""
    entry = await tree.find_file(SETTINGS_FILE, MAX_SETTINGS_BYTES)
    is_reusable = previous and previous.parser == PARSER_VERSION
    if previous and is_reusable and isinstance(entry, Entry) and previous.blob == entry.sha:
        return previous
    blob, parsed = await _parse(tree, SETTINGS_FILE, MAX_SETTINGS_BYTES, parse_config)
    if isinstance(parsed, OrgConfig):
        return ConfigFile(blob=blob, parser=PARSER_VERSION, config=parsed)
    return ConfigFile(blob=blob, parser=PARSER_VERSION, error=parsed) if parsed else ConfigFile()


async def numbers_ever_used(services: Services, repo: Repo, sha: str) -> set[int]:
    """The numbers in every version of the numbered file, up to and including this commit."""
    numbers, path = await _numbers_at(services.forge, repo, sha)
    for changed in {NUMBERED_FILE, path}:
        async for commit in file_history(services.forge, repo, sha, changed):
            key = f"{keys.PREFIX}numbers:{repo.id}:{commit.sha}"
            known = await services.redis.getex(key, ex=REMEMBERED_SECONDS)
            if known is None:
                then, _ = await _numbers_at(services.forge, repo, commit.sha)
                known = " ".join(map(str, then))
                await services.redis.set(key, known, ex=REMEMBERED_SECONDS)
            numbers.update(map(int, known.split()))
    return numbers


async def _numbers_at(forge: Forge, repo: Repo, sha: str) -> tuple[set[int], str]:
    """The numbers, and where the file really is if a link leads to it."""
    file = await ForgeTree(forge, repo, sha).read_file(NUMBERED_FILE)
    if not isinstance(file, Found):
        return set(), NUMBERED_FILE
    return set(await bounded(used_numbers, file.data)), file.entry.path
