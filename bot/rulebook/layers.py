"""Reads the rule files and the settings of one commit, and what their history says."""

import posixpath
from collections.abc import Callable
from typing import NamedTuple

from bot.base.bounded import Arguments, Result, TooCostly, bounded
from bot.forge.client import Forge
from bot.forge.models import Repo
from bot.forge.repos import file_history
from bot.forge.tree import Entry, ForgeTree, Found, Tree, Unusable
from bot.rulebook.model import ConfigFile, scope_of
from bot.rules.config import MAX_SETTINGS_BYTES, OrgConfig, parse_config, settings_too_large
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
from bot.rules.parse import (
    MAX_FILE_BYTES,
    MAX_WARNINGS,
    PARSER_VERSION,
    parse,
    too_large,
    used_numbers,
)
from bot.rules.trigger_format import MAX_TRIGGER_FILES
from bot.services import Services
from bot.store import keys

REMEMBERED_SECONDS = 30 * 86_400
MAX_SETS = 500
MAX_SET_BYTES = 4 * 1024 * 1024
_NEARLY_MD = (".md", ".markdown", ".mdc", ".txt")


class RuleFiles(NamedTuple):
    files: list[RuleFile]
    ignored: dict[str, Problem]  # By path: what looks like a rule file, and why it is not read.


async def read_layer(tree: ForgeTree, previous: Layer | None = None) -> Layer:
    found = await read_rule_files(tree, scope_of(tree.repo), previous)
    return _layer(tree.repo, tree.sha, found.files)


async def read_rule_files(tree: Tree, scope: Scope, previous: Layer | None = None) -> RuleFiles:
    """Find and parse the rule files. Those whose blobs `previous` holds are not read again."""
    reader = _FileReader(tree, scope, previous)
    files = [file for slot in SLOTS[scope] for file in await reader.slot(slot)]
    return RuleFiles([*files, *await reader.sets(), *await reader.triggers()], reader.ignored)


async def read_rule_file(tree: Tree, scope: Scope, like: RuleFile, path: str) -> RuleFile:
    """Read the file at this path in the format of another."""
    return await _FileReader(tree, scope, None).file(path, like.format, like.kind)


async def near_misses(tree: Tree, path: str) -> dict[str, Problem]:
    """Find the files that were most likely meant to be this one."""
    folder = posixpath.dirname(path)
    names = sorted(name for name in await tree.folder(folder) if is_near_miss(path, name))
    return {posixpath.join(folder, name): near_miss(path, name) for name in names}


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
        parser=PARSER_VERSION,
    )


def _invalid(code: str, message: str) -> Document:
    return Document(error=Problem(code=code, line=None, message=message))


async def _parsed(
    tree: Tree, parser: Callable[[*Arguments], Result], *arguments: *Arguments
) -> Result | Problem:
    """Run a parser where it can be stopped. A file that costs too much is invalid."""
    try:
        return await bounded(parser, *arguments)
    except TooCostly as error:
        if tree.allowance:
            raise  # The cap was on a whole pull request, so this file may be harmless.
        return Problem(code="too-complex", line=None, message=f"reading it takes {error.limit}")


class _FileReader:
    def __init__(self, tree: Tree, scope: Scope, previous: Layer | None) -> None:
        self._tree, self._scope = tree, scope
        self.ignored: dict[str, Problem] = {}
        self._parsed = {
            (file.path, file.blob): file.document
            for file in (previous.files if previous and previous.parser == PARSER_VERSION else ())
            if file.blob
        }

    async def slot(self, slot: Slot) -> list[RuleFile]:
        """Each place that was looked at, up to the one that has the file."""
        files: list[RuleFile] = []
        for path in slot.paths:
            self.ignored |= await near_misses(self._tree, path)
            in_force = next((file for file in files if file.status != "not_found"), None)
            if in_force is None:
                files.append(await self.file(path, slot.format, slot.kind))
            elif await self._tree.entry(path):
                self.ignored[path] = shadowed(path, in_force.path)
                unread = Document(warnings=(self.ignored[path],))
                files.append(
                    RuleFile(path=path, format=slot.format, kind=slot.kind, document=unread)
                )
        return files

    async def sets(self) -> list[RuleFile]:
        """Read the first folder that holds any, and report what was meant to be one."""
        entries: dict[str, Entry] = {}
        slips: dict[str, Problem] = {}
        in_force = None
        for folder in SET_FOLDERS[self._scope]:
            parent, name = posixpath.split(folder)
            for other, entry in (await self._tree.folder(parent)).items():
                if other != name and other.lower() in (name, name[:-1]) and entry.is_folder:
                    slips[posixpath.join(parent, other)] = near_miss(folder, other)
            found = await self._find_sets(folder, slips)
            if found and in_force:
                slips[folder] = shadowed(folder, in_force)
            elif found:
                entries, in_force = found, folder

        files: list[RuleFile] = []
        size = 0
        measured = await self._tree.measured(entries.values())
        for path, entry in sorted(zip(entries, measured, strict=True)):
            size += min(entry.size, MAX_FILE_BYTES)
            if size > MAX_SET_BYTES or entry.is_folder or len(files) == MAX_SETS:
                message = (
                    f"a repository may have {MAX_SETS} rule sets, in as many folders and of "
                    f"{MAX_SET_BYTES >> 20} MiB in all; from this one on, they are not read"
                )
                document = _invalid("too-many-sets", message)
                files.append(RuleFile(path=path, format="set", document=document))
                break
            files.append(await self.file(path, "set", "rules"))
        slips = dict(sorted(slips.items())[:MAX_WARNINGS])
        self.ignored |= slips
        return files + [
            RuleFile(path=path, format="set", document=Document(warnings=(why,)))
            for path, why in slips.items()
        ]

    async def _find_sets(self, top: str, slips: dict[str, Problem]) -> dict[str, Entry]:
        """List the rule sets below a folder, and the folders that are past the limit."""
        found: dict[str, Entry] = {}
        ahead, walked = [top], 0
        while ahead:
            folder = ahead.pop()
            for name, entry in (await self._tree.folder(folder)).items():
                path, (stem, extension) = f"{folder}/{name}", posixpath.splitext(name)
                if entry.is_folder and (walked := walked + 1) <= MAX_SETS:
                    ahead.append(path)
                elif entry.is_folder or classify(path, self._scope):
                    found[path] = entry
                elif extension.lower() in _NEARLY_MD and not stem.lower().startswith("readme"):
                    slips[path] = near_miss(f"{folder}/{stem.removesuffix('.md')}.md", name)
        return found

    async def triggers(self) -> list[RuleFile]:
        """Read the first folder that holds any."""
        paths: list[str] = []
        for folder in TRIGGER_FOLDERS[self._scope]:
            inside = sorted(f"{folder}/{name}" for name in await self._tree.folder(folder))
            for path in inside:
                stem, extension = posixpath.splitext(path)
                if extension != ".md" and extension.lower() in (".md", ".markdown"):
                    self.ignored[path] = near_miss(f"{stem}.md", posixpath.basename(path))
            found = [path for path in inside if classify(path, self._scope)]
            if found and paths:
                self.ignored[folder] = shadowed(folder, posixpath.dirname(paths[0]))
            paths = paths or found
        files = [await self.file(path, "trigger", "rules") for path in paths[:MAX_TRIGGER_FILES]]
        if beyond := paths[MAX_TRIGGER_FILES:]:
            message = (
                f"a repository may have {MAX_TRIGGER_FILES} trigger files; "
                f"the last {len(beyond)} by name, from this one on, are not read"
            )
            document = _invalid("too-many-triggers", message)
            files.append(RuleFile(path=beyond[0], format="trigger", document=document))
        return files

    async def file(self, path: str, format: Format, kind: Kind) -> RuleFile:
        entry = await self._tree.find_file(path)
        if isinstance(entry, Entry) and (known := self._parsed.get((path, entry.sha))):
            return RuleFile(path=path, format=format, kind=kind, blob=entry.sha, document=known)
        blob = None
        match await self._tree.read_file(path):
            case Found(entry, data):
                parsed = await _parsed(self._tree, parse, data, format, kind, self._scope)
                blob = entry.sha
                document = Document(error=parsed) if isinstance(parsed, Problem) else parsed
            case Unusable("too-large", entry=Entry() as entry):
                blob, document = entry.sha, too_large(entry.size)
            case Unusable(code, reason):
                document = _invalid(code, reason)
            case None:
                warnings = (await near_misses(self._tree, path)).values()
                document = Document(warnings=tuple(warnings))
        return RuleFile(path=path, format=format, kind=kind, blob=blob, document=document)


async def config_at(tree: Tree, previous: ConfigFile | None = None) -> ConfigFile:
    """Read the settings as they stand in this tree. Invalid ones come with the defaults."""
    entry = await tree.find_file(SETTINGS_FILE, MAX_SETTINGS_BYTES)
    if previous and previous.parser != PARSER_VERSION:
        previous = None
    if isinstance(entry, Entry) and previous and previous.blob == entry.sha:
        return previous
    match await tree.read_file(SETTINGS_FILE, MAX_SETTINGS_BYTES):
        case Found(entry, data):
            parsed = await _parsed(tree, parse_config, data)
        case Unusable("too-large", entry=Entry() as entry):
            parsed = settings_too_large(entry.size)
        case Unusable(code, reason):
            return ConfigFile(error=Problem(code=code, line=None, message=reason))
        case None:
            return ConfigFile()
    if isinstance(parsed, OrgConfig):
        return ConfigFile(blob=entry.sha, parser=PARSER_VERSION, config=parsed)
    return ConfigFile(blob=entry.sha, parser=PARSER_VERSION, error=parsed)


async def numbers_ever_used(services: Services, repo: Repo, sha: str) -> set[int]:
    """The numbers in every version of the numbered file, up to and including this commit."""
    numbers, path = await _numbers_at(services.forge, repo, sha)
    for changed in {NUMBERED_FILE, path}:
        async for commit in file_history(services.forge, repo, sha, changed):
            key = keys.numbers_at(repo.id, commit.sha)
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
