"""Which files each coding agent reads, when it loads them, and how they import others."""

import re
import unicodedata
from collections.abc import Iterator
from enum import Enum, IntEnum
from functools import lru_cache
from typing import NamedTuple

import regex

from bot.base.decoding import to_text
from bot.rules.globs import matches
from bot.rules.layout import SET_FOLDERS, SETTINGS_FILE, SLOTS, TRIGGER_FOLDERS, misplaced
from bot.rules.markdown import Markdown
from bot.rules.model import Invalid, Scope, Value
from bot.rules.skills import SKILLS_FOLDER
from bot.rules.text import with_lf


class Role(IntEnum):
    """What a file can do to an agent. A file that has several roles counts as the highest."""

    WATCHED = 1  # Named by `watch`, or anything else in an agent's own folder.
    OURS = 2
    SKILL = 3
    INSTRUCTIONS = 4
    COMMANDS = 5


class Loaded(Enum):
    ALWAYS = "always"
    BY_FRONTMATTER = "by frontmatter"
    ON_DEMAND = "on demand"


class AgentFile(NamedTuple):
    pattern: str  # At any depth. A final / stands for everything in the folder.
    role: Role
    loaded: Loaded


CODEX_BYTES = 32 * 1024  # For all files from the root down to the working folder.
HOOK_SCRIPT = ".agents/hooks/rulekeeper.sh"
# The files that can hold the bot's hooks, or switch them off.
GUARDED = f"""
    {HOOK_SCRIPT} .claude/settings.json .claude/settings.local.json .codex/config.toml
    .codex/hooks.json .github/hooks/rulekeeper.json .gemini/settings.json
""".split()

_OWN_FOLDERS = """
    agent agents aiassistant amazonq amp augment claude claude-plugin cline codebuddy codex
    codex-plugin continue copilot crush cursor cursor-plugin devin factory gemini goose grok junie
    kilo kilocode kiro omp opencode openhands pi qoder qwen roo rovodev ruler rulesync tabnine trae
    vibe warp windsurf zed
"""
# The names that mean the same in every agent's own folder.
_IN_OWN_FOLDER = {
    (Role.INSTRUCTIONS, Loaded.BY_FRONTMATTER): "rules/ rules-*/ steering/ microagents/",
    (Role.INSTRUCTIONS, Loaded.ON_DEMAND): "output-styles/ memories/",
    (Role.SKILL, Loaded.ON_DEMAND): """
        agent/ agents/ checks/ command/ commands/ droids/ modes/ prompts/ recipes/ skill/ skills/
        subagents/ workflows/
    """,
    (Role.COMMANDS, Loaded.ON_DEMAND): """
        cli.json config.* environment.json extensions/ hooks.* hooks/ kilo.json* marketplace.json
        mcp.* mcp/ mcp_config.json mcpServers/ opencode.json* package.json plugin.json plugin/
        plugins/ policies/ settings.* settings/ setup.sh tasks.json tool/ tools/ worktrees.json
    """,
}
# Everything else, with the named entries of shared folders such as .github/ and .vscode/.
_NAMED = {
    (Role.INSTRUCTIONS, Loaded.ALWAYS): """
        AGENTS.md AGENTS.local.md AGENTS.override.md AGENT.md CLAUDE.md CLAUDE.local.md CRUSH.md
        GEMINI.md QWEN.md WARP.md .augment-guidelines .clinerules .cursorrules .goosehints
        .github/copilot-instructions.md .idx/airules.md .junie/guidelines.md .junie/playbook.md
        .omp/RULES.md .roorules .rules .windsurfrules
    """,
    (Role.INSTRUCTIONS, Loaded.BY_FRONTMATTER): ".clinerules/ .github/instructions/",
    (Role.INSTRUCTIONS, Loaded.ON_DEMAND): """
        .apm/ apm.yml .ruler/ .rulesync/ rulesync.jsonc BUGBOT.md .roorules-*
        .github/git-commit-instructions.md
    """,
    (Role.SKILL, Loaded.ON_DEMAND): """
        SKILL.md .clinerules/workflows/ .kilocodemodes .roomodes
        .github/agents/ .github/chatmodes/ .github/prompts/ .github/skills/
    """,
    (Role.COMMANDS, Loaded.ON_DEMAND): """
        .mcp.json .aider.conf.yml .amazonq/cli-agents/ .amazonq/default.json .clinerules/hooks/
        .codex/rules/ crush.json .crush.json gemini-extension.json .idx/mcp.json .kiro/agents/
        kilo.json kilo.jsonc opencode.json opencode.jsonc
        .github/copilot/ .github/hooks/ .github/mcp.json .github/plugin/
        .github/workflows/copilot-setup-steps.y*ml
        .vscode/mcp.json .vscode/settings.json .vscode/tasks.json
    """,
}


def _table() -> Iterator[AgentFile]:
    for folder in _OWN_FOLDERS.split():
        # It is watched whole, so a kind of file that the agent learns to read is not missed.
        yield AgentFile(f".{folder}/", Role.WATCHED, Loaded.ON_DEMAND)
        for kind, names in _IN_OWN_FOLDER.items():
            yield from (AgentFile(f".{folder}/{name}", *kind) for name in names.split())
    for kind, patterns in _NAMED.items():
        yield from (AgentFile(pattern, *kind) for pattern in patterns.split())


_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
# Windows drops a name's final dots and spaces, and takes what follows a colon for a stream.
_DROPPED_BY_WINDOWS = re.compile(r"(?<=[^/. ])[. ]*+(?::[^/]*+)?(?=/|$)")
# Windows gives a long name a short one too, such as CLAUDE~1 for .claude. Any file may be meant.
_SHORT_NAME = re.compile(r"(?:^|/)[^/.]{1,6}~[0-9](?:\.[^/.]{1,3})?(?:/|$)")


def folded(path: str) -> str:
    """Spell a path so that all names which macOS or Windows takes for one file are equal."""
    if not path.isascii():
        path = unicodedata.normalize("NFD", _INVISIBLE.sub("", path).upper())
    return _DROPPED_BY_WINDOWS.sub("", path.replace("\\", "/").casefold())


def _by_first_name() -> dict[str, list[tuple[str, AgentFile]]]:
    index: dict[str, list[tuple[str, AgentFile]]] = {}
    for row in _table():
        glob = row.pattern.lower() + ("*/**" if row.pattern.endswith("/") else "")
        index.setdefault(_stem(glob.partition("/")[0]), []).append((glob, row))
    return index


def _stem(name: str) -> str:
    return name.partition("-")[0]


_ROWS = _by_first_name()
_DEEPEST = 2 + max(row.pattern.count("/") for row in _table())  # Further names change no match.
# Every ASCII path that the table covers has one of these, and so has a repository's own rule file.
_HINT = re.compile("|".join([r"(?:^|[/\\])\.|~", *(re.escape(n) for n in _ROWS if n[0] != ".")]))


def _candidates(path: str) -> list[tuple[str, AgentFile, str]]:
    """List the rows that may cover the path: each with its pattern, and the path from there on."""
    names = folded(path).split("/")
    return [
        (glob, row, "/".join(names[depth : depth + _DEEPEST]))
        for depth, name in enumerate(names)
        for glob, row in _ROWS.get(_stem(name), ())
    ]


@lru_cache(maxsize=1024)
def kind_of(path: str) -> AgentFile | None:
    """Find the table's row for a file. The highest role wins, and then the longest pattern."""
    rows = [row for glob, row, rest in _candidates(path) if matches(glob, rest)]
    return max(rows, key=lambda row: (row.role, len(row.pattern)), default=None)


def own_files(scope: Scope) -> list[str]:
    """List the patterns of Rulekeeper's own files, folded and from the repository's root."""
    files = [path.lower() for slot in SLOTS[scope] for path in slot.paths]
    folders = [*TRIGGER_FOLDERS[scope], *SET_FOLDERS[scope]]
    return files + [f"{folder}/**" for folder in folders] + [SETTINGS_FILE] * (scope == "org")


def _leads_into(glob: str, folder: str) -> bool:
    """Whether the folder is one that the pattern names on its way to a file."""
    above = (glob[: slash.start()] for slash in re.finditer("/", glob))
    return any(matches(each, folder) for each in above if not each.endswith("**"))


class AgentFiles(Value):
    """The files of one repository that agents know by name."""

    scope: Scope
    watch: tuple[str, ...] = ()

    def role(self, path: str, is_file: bool = True) -> Role | None:
        """Give the path's role. A link or a submodule can also stand in for a whole folder."""
        if (
            self.scope == "repo"
            and path.isascii()
            and not (self.watch or _HINT.search(path.lower()))
        ):
            return None  # Most of a large repository, at a tenth of the cost.

        def covers(glob: str, name: str) -> bool:
            return matches(glob, name) or (not is_file and _leads_into(glob, name))

        roles = [row.role for glob, row, rest in _candidates(path) if covers(glob, rest)]
        name = folded(path)
        is_misplaced = misplaced(path, self.scope)  # Watched, so as to say so.
        if is_misplaced or any(covers(glob, name) for glob in own_files(self.scope)):
            roles.append(Role.OURS)
        if self.scope == "org" and covers(f"{SKILLS_FOLDER}/**", name):
            roles.append(Role.SKILL)
        if _SHORT_NAME.search(name) or any(covers(folded(glob), name) for glob in self.watch):
            roles.append(Role.WATCHED)
        return max(roles, default=None)


# Where an import may start.
IMPORT = re.compile(r"""(?<![^\s(\[*_~>"'])@(?:[\w~./\\-]*[^\W_]|[\w./-])""")
_PATH = re.compile(r"(?:\\ |[^\s\\\0#]){0,1000}")
_AFTER_A_PATH = ".,;:!?)]*_~\"'"
_DOUBTFUL = re.compile(r"""<!--.*?(?:-->|\Z)|["']@""", re.DOTALL)


def find_imports(data: bytes, only_certain: bool = False) -> tuple[str, ...]:
    """List the paths in the repository that `@path` outside code may import.

    `only_certain` leaves out those in quotes and HTML comments, which Claude Code skips.
    """
    text = with_lf(to_text(data))
    if not IMPORT.search(text):
        return ()
    try:
        prose = Markdown(text).without_code()
    except Invalid:
        prose = "" if only_certain else text
    prose = _DOUBTFUL.sub(" ", prose) if only_certain else prose
    paths, end = [], 0
    for found in IMPORT.finditer(prose):
        if found.start() >= end and (whole := _PATH.match(prose, found.start() + 1)):
            path, end = whole[0].replace("\\ ", " "), whole.end()
            paths += [path, path.rstrip(_AFTER_A_PATH)]
    return tuple(path for path in dict.fromkeys(paths) if path and path[0] not in "/~")
