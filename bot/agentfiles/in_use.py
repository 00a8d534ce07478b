"""Which agents a repository uses, going by its files, and what their settings make them read."""

import re
import tomllib
from collections.abc import Collection
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from bot.agentfiles.workspace import OpenedFile, Workspace
from bot.base.decoding import to_text
from bot.rules.agent_files import CODEX_BYTES
from bot.rules.block import END, START
from bot.rules.commented_json import JsonError, load
from bot.rules.config import Target
from bot.rules.instruction_files import is_instruction_file, why_not_loaded
from bot.rules.instructions import LEAD
from bot.rules.native import is_named_for_us
from bot.rules.skills import RECORD_FILE, SKILL_FILE

AGENTS = "AGENTS.md"
OVERRIDE = "AGENTS.override.md"
CLAUDE_FILES = ("CLAUDE.md", ".claude/CLAUDE.md")
GEMINI = "GEMINI.md"

# Narrower than all that an agent reads: `.vscode/` and `.mcp.json` say nothing about who is in use.
_SIGNS: dict[Target, str] = {
    "claude": r"(.*/)?CLAUDE\.md|(?i:claude\.md)|CLAUDE\.local\.md|\.claude/.+",
    "codex": r"(.*/)?AGENTS(\.override)?\.md|\.codex/.+",
    "copilot": r"\.github/(copilot-instructions\.md"
    r"|(agents|chatmodes|copilot|hooks|instructions|skills)/.+|prompts/.+\.prompt\.md)",
    "cursor": r"\.cursorrules|\.cursor/.+",
    "gemini": r"(.*/)?GEMINI\.md|\.gemini/(settings\.json|(commands|skills)/.+)",
    "opencode": r"opencode\.jsonc?|\.opencode/.+",
}
_SIGN = re.compile("|".join(f"(?P<{target}>{sign})" for target, sign in _SIGNS.items()))
_BLOCK = re.compile(f"{START}.*{END}", re.DOTALL)
_MADE_BY_US = re.compile(rf"{START}.*{END}\r?\n", re.DOTALL)
LEAD_LINE = re.compile(re.escape(LEAD).replace(r"\{\}", r"([^`\r\n]+)") + r"(?:\r?\n){2}")


class CodexSettings(NamedTuple):
    fallbacks: list[str]  # The files that it reads where there is no AGENTS.md.
    limit: int


async def peoples_files(space: Workspace) -> list[str]:
    """List the repository's files, less those that hold nothing but the bot's text."""
    files = await space.all_files()
    records = (p for p in files if p.endswith(f"/{RECORD_FILE}") and "skills/" in p)
    copies = tuple(path.removesuffix(RECORD_FILE) for path in records)
    paths = [path for path in files if not is_named_for_us(path) and not path.startswith(copies)]
    for name in (AGENTS, *CLAUDE_FILES, GEMINI):
        file = await space.peek(name)
        is_ours = _MADE_BY_US.fullmatch(LEAD_LINE.sub("", to_text(file.data)))
        if name in paths and file.path == name and is_ours:
            paths.remove(name)
    return paths


def is_borrowed(path: str, files: Collection[str]) -> bool:
    """Whether a nested instruction file came with a dependency, test data or a skill."""
    if path.rpartition("/")[2] not in (AGENTS, OVERRIDE, "CLAUDE.md", GEMINI):
        return False
    folders = (f"{folder}/" for folder in PurePosixPath(path).parents)
    skills = tuple(folder for folder in folders if folder + SKILL_FILE in files)
    return is_instruction_file(path) and bool(why_not_loaded(path, skills))


async def agents_in_use(space: Workspace) -> tuple[Target, ...]:
    files = set(await peoples_files(space))
    signs = (_SIGN.fullmatch(path) for path in files if not is_borrowed(path, files))
    found = {sign.lastgroup for sign in signs if sign}
    return tuple(target for target in _SIGNS if target in found)


def own_text(file: OpenedFile) -> str:
    """Give what people wrote in an instruction file."""
    return LEAD_LINE.sub("", _BLOCK.sub("", to_text(file.data))).strip()


async def codex_settings(space: Workspace) -> CodexSettings:
    return read_codex_settings((await space.peek(".codex/config.toml")).data)


def read_codex_settings(data: bytes) -> CodexSettings:
    settings: dict[str, Any] = {}
    with suppress(ValueError, RecursionError):
        settings = tomllib.loads(to_text(data[:65_536]))
    limit = settings.get("project_doc_max_bytes")
    names = _file_names(settings.get("project_doc_fallback_filenames"))
    return CodexSettings(names, limit if type(limit) is int and limit > 0 else CODEX_BYTES)


async def gemini_files(space: Workspace) -> list[str]:
    names = None
    with suppress(JsonError, LookupError, TypeError):
        names = load((await space.peek(".gemini/settings.json")).data)["context"]["fileName"]
    return _file_names(names) or [GEMINI]


def _file_names(setting: object) -> list[str]:
    names = setting if isinstance(setting, list) else [setting]
    return [n for n in names[:10] if isinstance(n, str) and re.fullmatch(r"[\w.-]*\w", n)]
