"""Which files each coding agent reads, when it loads them, and how they import others."""

import re
import unicodedata
from dataclasses import dataclass
from enum import Enum, IntEnum
from functools import lru_cache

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


@dataclass(frozen=True)
class AgentFile:
    pattern: str  # At any depth. A final / stands for everything in the folder.
    agent: str  # Empty for a file that many agents read.
    role: Role
    loaded: Loaded
    guarded: bool  # The guard denies an agent's own writes to it.


CODEX_BYTES = 32 * 1024  # For all files from the root down to the working folder.
CODEX_NAMES = ("AGENTS.override.md", "AGENTS.md")  # In each folder, the first that exists.
HOOK_SCRIPT = ".agents/hooks/rulekeeper.sh"
# The files that can hold the bot's hooks, or switch them off.
_GUARDED = {
    "": HOOK_SCRIPT,
    "claude": ".claude/settings.json .claude/settings.local.json",
    "codex": ".codex/config.toml .codex/hooks.json",
    "copilot": ".github/hooks/rulekeeper.json",
    "gemini": ".gemini/settings.json",
}

# An agent's own folder is watched whole, so a kind of file that it learns to read is not missed.
_OWN_FOLDERS = """
    agent agents aiassistant amazonq amp augment claude claude-plugin cline codebuddy codex
    codex-plugin continue copilot crush cursor cursor-plugin devin factory gemini goose grok junie
    kilo kilocode kiro opencode openhands pi qoder qwen roo rovodev ruler rulesync tabnine trae
    vibe warp windsurf zed
"""
_COLUMNS = {
    "always": (Role.INSTRUCTIONS, Loaded.ALWAYS),
    "scoped": (Role.INSTRUCTIONS, Loaded.BY_FRONTMATTER),
    "on demand": (Role.INSTRUCTIONS, Loaded.ON_DEMAND),
    "skills": (Role.SKILL, Loaded.ON_DEMAND),
    "commands": (Role.COMMANDS, Loaded.ON_DEMAND),
}
# These names mean the same in every agent's own folder.
_IN_OWN_FOLDER = {
    "scoped": "rules/ rules-*/ steering/ microagents/",
    "on demand": "output-styles/ memories/",
    "skills": """
        agent/ agents/ checks/ command/ commands/ droids/ modes/ prompts/ recipes/ skill/ skills/
        subagents/ workflows/
    """,
    "commands": """
        cli.json config.* environment.json extensions/ hooks.* hooks/ kilo.json* marketplace.json
        mcp.* mcp/ mcp_config.json mcpServers/ opencode.json* package.json plugin.json plugin/
        plugins/ policies/ settings.* settings/ setup.sh tasks.json tool/ tools/ worktrees.json
    """,
}
# Everything else, with the named entries of shared folders such as .github/ and .vscode/.
_NAMED = {
    "": {
        "always": "AGENTS.md AGENTS.local.md AGENT.md",
        "on demand": ".apm/ .ruler/ .rulesync/ rulesync.jsonc apm.yml",
        "skills": "SKILL.md",
        "commands": ".mcp.json",
    },
    "aider": {"commands": ".aider.conf.yml"},
    "amazonq": {"commands": ".amazonq/cli-agents/ .amazonq/default.json"},
    "augment": {"always": ".augment-guidelines"},
    "claude": {"always": "CLAUDE.md CLAUDE.local.md"},
    "cline": {
        "always": ".clinerules",
        "scoped": ".clinerules/",
        "skills": ".clinerules/workflows/",
        "commands": ".clinerules/hooks/",
    },
    "codex": {"always": "AGENTS.override.md", "commands": ".codex/rules/"},
    "copilot": {
        "always": ".github/copilot-instructions.md",
        "scoped": ".github/instructions/",
        "on demand": ".github/git-commit-instructions.md",
        "skills": ".github/agents/ .github/chatmodes/ .github/prompts/ .github/skills/",
        "commands": """
            .github/copilot/ .github/hooks/ .github/mcp.json .github/plugin/
            .github/workflows/copilot-setup-steps.y*ml
            .vscode/mcp.json .vscode/settings.json .vscode/tasks.json
        """,
    },
    "crush": {"always": "CRUSH.md", "commands": "crush.json .crush.json"},
    "cursor": {"always": ".cursorrules", "on demand": "BUGBOT.md"},
    "firebase": {"always": ".idx/airules.md", "commands": ".idx/mcp.json"},
    "gemini": {"always": "GEMINI.md", "commands": "gemini-extension.json"},
    "goose": {"always": ".goosehints"},
    "junie": {"always": ".junie/guidelines.md .junie/playbook.md"},
    "kilo": {"skills": ".kilocodemodes", "commands": "kilo.json kilo.jsonc"},
    "kiro": {"commands": ".kiro/agents/"},
    "opencode": {"commands": "opencode.json opencode.jsonc"},
    "qwen": {"always": "QWEN.md"},
    "roo": {"always": ".roorules", "on demand": ".roorules-*", "skills": ".roomodes"},
    "warp": {"always": "WARP.md"},
    "windsurf": {"always": ".windsurfrules"},
    "zed": {"always": ".rules"},
}


def _table() -> tuple[AgentFile, ...]:
    kinds: dict[str, tuple[str, Role, Loaded]] = {}
    for agent in _OWN_FOLDERS.split():
        kinds[f".{agent}/"] = (agent, Role.WATCHED, Loaded.ON_DEMAND)
        for column, names in _IN_OWN_FOLDER.items():
            kinds |= {f".{agent}/{name}": (agent, *_COLUMNS[column]) for name in names.split()}
    for agent, columns in _NAMED.items():
        for column, patterns in columns.items():
            kinds |= dict.fromkeys(patterns.split(), (agent, *_COLUMNS[column]))
    guarded = {name: agent for agent, names in _GUARDED.items() for name in names.split()}
    kinds |= {name: (agent, *_COLUMNS["commands"]) for name, agent in guarded.items()}
    return tuple(AgentFile(pattern, *kind, pattern in guarded) for pattern, kind in kinds.items())


TABLE = _table()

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
    for row in TABLE:
        glob = row.pattern.lower() + ("*/**" if row.pattern.endswith("/") else "")
        index.setdefault(_stem(glob.partition("/")[0]), []).append((glob, row))
    return index


def _stem(name: str) -> str:
    return name.partition("-")[0]


_ROWS = _by_first_name()
_DEEPEST = 2 + max(row.pattern.count("/") for row in TABLE)  # Further names change no match.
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
