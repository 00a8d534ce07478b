"""Reads the skills that `.rules` shares, and says what is wrong with them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from bot.base.bounded import bounded
from bot.base.fingerprints import LFS_POINTER
from bot.base.wording import context_tokens
from bot.forge.tree import MAX_FILE_BYTES, Entry, Found, Tree, TreeTooLarge
from bot.rules.config import OrgConfig
from bot.rules.model import Invalid, Problem, Value
from bot.rules.skills import (
    LOADED_FROM,
    RECORD_FILE,
    SKILL_FILE,
    SKILLS_FOLDER,
    check_skill,
    clean_skill,
    listed_text,
)
from bot.rules.text import quoted

MAX_FILES = 100
MAX_BYTES = 3 * MAX_FILE_BYTES


@dataclass(frozen=True)
class Skill:
    name: str
    files: Mapping[str, bytes] = field(default_factory=dict)  # By path within its folder.
    error: Problem | None = None  # It then has no files.
    warnings: tuple[Problem, ...] = ()

    @property
    def path(self) -> str:
        return f"{SKILLS_FOLDER}/{self.name}/{SKILL_FILE}"


class ListedSkill(Value):
    """A skill in a repository, shared or its own, which agents list in every session."""

    blob: str
    tokens: int


async def listed_skills(
    tree: Tree, entries: Iterable[Entry], earlier: Mapping[str, ListedSkill]
) -> dict[str, ListedSkill]:
    """Find them by name, so that one in several agents' folders counts once."""
    found: dict[str, ListedSkill] = {}
    for entry in entries:
        parent, _, name = entry.path.removesuffix(f"/{SKILL_FILE}").rpartition("/")
        if parent not in LOADED_FROM or name in found:
            continue
        if entry.is_file and name in earlier and earlier[name].blob == entry.sha:
            found[name] = earlier[name]
        elif isinstance(file := await tree.read_file(f"{parent}/{name}/{SKILL_FILE}"), Found):
            text = await bounded(listed_text, file.data)
            found[name] = ListedSkill(blob=file.entry.sha, tokens=context_tokens(text))
    return found


def named_skills(config: OrgConfig) -> set[str]:
    return {name for table in (config, *config.repos.values()) for name in table.skills}


def idle_skills(config: OrgConfig) -> Problem | None:
    if named_skills(config) and not any(t.agents_md for t in (config, *config.repos.values())):
        message = "skills has no effect without agents_md = true, whose pull requests bring them"
        return Problem(code="idle-skills", line=None, message=message)
    return None


async def skill_folders(tree: Tree) -> set[str]:
    return {name for name, entry in (await tree.folder(SKILLS_FOLDER)).items() if not entry.is_file}


async def read_skill(tree: Tree, name: str, parent: str = SKILLS_FOLDER) -> Skill:
    try:
        entries = await _entries(tree, f"{parent}/{name}".lstrip("/"))
        await tree.read_ahead(entries.values())
        files = {path: await tree.read(entry) for path, entry in entries.items()}
        if pointer := next((path for path in files if LFS_POINTER.match(files[path])), None):
            raise _unfit(f"{quoted(pointer)} is in Git LFS; commit the file itself")
        text, warnings = await bounded(_checked, name, files[SKILL_FILE])
    except Invalid as invalid:
        return Skill(name, error=invalid.problem)
    # By its first line too, since a checkout on Windows has no modes.
    executables = tuple(
        p for p, e in entries.items() if e.mode == "100755" or files[p][:2] == b"#!"
    )
    for path in executables[:1]:
        message = (
            f"the forge cannot make copies of {quoted(path)} executable; have the skill run "
            "scripts through their interpreter, as in sh scripts/run.sh"
        )
        warnings.append(Problem(code="executable-in-skill", line=None, message=message))
    return Skill(name, files | {SKILL_FILE: text.encode()}, warnings=tuple(warnings))


def _checked(name: str, data: bytes) -> tuple[str, list[Problem]]:
    text = clean_skill(data)
    return text, list(check_skill(name, text))


async def _entries(tree: Tree, folder: str) -> dict[str, Entry]:
    top = await tree.entry(folder)
    if top is None:
        message = (
            f"there is no folder {folder}/; add it, or take its name out of the setting skills"
        )
        raise Invalid("missing-skill", None, message)
    try:
        found = list((await tree.files(folder)).values()) if top.is_folder else [top]
    except TreeTooLarge as error:
        raise _unfit(f"the skill has {error.limit}; the limit is {MAX_FILES} files") from None
    if len(found) > MAX_FILES:
        raise _unfit(f"the skill has {len(found):,} files; the limit is {MAX_FILES}")
    if link := next((entry for entry in found if not entry.is_file), None):
        raise _unfit(f"{quoted(link.path)} is a symbolic link or a submodule; put real files there")
    entries = {each.path.removeprefix(f"{folder}/"): each for each in await tree.measured(found)}
    entries.pop(RECORD_FILE, None)  # It came along with a copy that was moved here.
    sizes = [entry.size for entry in entries.values()]
    if SKILL_FILE not in entries:
        raise _unfit(f"the folder needs a file {SKILL_FILE}, in exactly this letter case")
    if max(sizes) > MAX_FILE_BYTES or sum(sizes) > MAX_BYTES:
        limits = f"1 MiB for a file, and {MAX_BYTES >> 20} MiB in all"
        raise _unfit(f"the skill has {sum(sizes):,} bytes; the limit is {limits}")
    return entries


def _unfit(message: str) -> Invalid:
    return Invalid("invalid-skill", None, message)
