"""Which of a repository's files are instructions for agents, and what one of them holds."""

import posixpath
import re
from collections.abc import Collection

from bot.base.decoding import to_text
from bot.rules.agent_files import Loaded, Role, find_imports, kind_of
from bot.rules.agent_scopes import home_of, read_scope
from bot.rules.instructions import Instruction, read_sections
from bot.rules.model import Invalid, Value
from bot.rules.native import is_ours
from bot.rules.text import read_text, with_lf

MARKDOWN = (".md", ".mdc", ".markdown")

_PLACEHOLDERS = (".gitkeep", ".keep", ".gitignore")
_DEPENDENCIES = {"node_modules", "vendor", "third_party", "site-packages", "apm_modules"}
_TEST_DATA = {"fixtures", "__fixtures__", "testdata"}
_NOT_LOADED = {
    "description": (
        "it has no paths, and the agent decides by its description when to load it; give it "
        "paths, or have it always applied, for the review to use it"
    ),
    "manual": "it has no paths, and is loaded only when somebody names it",
}
_GENERATED = re.compile(
    r"\s*<!--[^>]{0,200}?\b(?:(?:auto-?)?generated (?:by|from|with|file)|auto-?generated)\b"
    r"|[\W_]*(?:this file (?:is|was|has been) (?:auto-?|automatically )?generated"
    r"|@generated\b|(?![\w-]+ (?:files|code)\b)"  # A rule about generated files is no notice.
    r"(?:auto-?generated\b|generated\b.{0,200}\bdo not edit))",
    re.IGNORECASE,
)
_OPENS_A_BLOCK = re.compile(r"\s*<!--.{0,200}\b(?:start|begin)\b.{0,200}-->\s*", re.IGNORECASE)


class InstructionFile(Value):
    """What an agent finds in one file."""

    paths: tuple[str, ...] = ()  # Its scope. Empty for all files.
    rules: tuple[Instruction, ...] = ()  # Without the scope.
    imports: tuple[str, ...] = ()  # As typed after `@`.
    why_left_out: str = ""  # May quote the file.
    is_unread: bool = False  # It may hold rules, but they could not be worked out.


def has_prose_name(path: str) -> bool:
    """No extension counts too, for `.cursorrules` and its like."""
    return posixpath.splitext(path)[1].lower() in ("", ".txt", *MARKDOWN)


def is_instruction_file(path: str) -> bool:
    kind, is_placeholder = kind_of(path), posixpath.basename(path) in _PLACEHOLDERS
    is_named_so = kind is not None and kind.role is Role.INSTRUCTIONS
    return is_named_so and has_prose_name(path) and not is_placeholder


def why_not_loaded(path: str, skills: tuple[str, ...]) -> str:
    """Say why agents do not follow a file with such a name. `skills` are the skills' folders."""
    kind, (folder, inside) = kind_of(path), home_of(path)
    assert kind
    if _DEPENDENCIES.intersection(folder.split("/")):
        return "it belongs to a dependency"
    if _TEST_DATA.intersection(folder.split("/")):
        return "it is test data"
    if path.startswith(skills):
        return "it is part of a skill"
    if kind.loaded is Loaded.ON_DEMAND or "rules-*" in kind.pattern:
        return "it is loaded only for certain tasks"
    if folder and "/" not in kind.pattern and "/" not in inside and inside != kind.pattern:
        return f"agents look for {kind.pattern}, in exactly this letter case"
    return ""


def is_deployed(path: str, top_names: Collection[str]) -> bool:
    """Whether a tool that is set up at the repository's top writes this file from its own."""
    if ".ruler" in top_names or ".rulesync" in top_names:
        return True
    # APM copies files into the agents' rule folders. What it compiles says so itself.
    kind, has_apm = kind_of(path), ".apm" in top_names or "apm.yml" in top_names
    return bool(has_apm and kind and kind.loaded is Loaded.BY_FRONTMATTER)


def is_generated(path: str, data: bytes) -> bool:
    """Whether the file opens by saying that a tool writes all of it."""
    body = read_scope(path, with_lf(to_text(data)[:4000])).body
    for line in [line for line in body.split("\n") if line.strip()][:3]:
        if line.startswith("## ") or _OPENS_A_BLOCK.fullmatch(line):
            return False  # A notice that comes later speaks of one section or block.
        if _GENERATED.match(line):
            return True
    return False


def read_instruction_file(name: str, path: str, data: bytes) -> InstructionFile:
    """Read the file at `path`, which agents open as `name`. The two differ behind a link."""
    if is_ours(name, data):
        return InstructionFile()
    try:
        text = read_text(data)
        scope = read_scope(name, text)
        if scope.mode not in ("always", "paths"):
            why = _NOT_LOADED.get(scope.mode, scope.reason)
            return InstructionFile(why_left_out=why, is_unread=scope.mode == "unclear")
        if scope.is_for_review:
            return InstructionFile(why_left_out="its excludeAgent keeps it from the coding agent")
        rules = read_sections(path, scope.body, 1 + text.count("\n") - scope.body.count("\n"))
    except Invalid as invalid:
        return InstructionFile(why_left_out=str(invalid), is_unread=True)
    if is_generated(name, data):
        rules = tuple(rule.model_copy(update={"is_generated": True}) for rule in rules)
    imports = find_imports(data, only_certain=True)
    is_empty = not (rules or imports or "<!--" in scope.body)
    why = "it has no text but its title or frontmatter" if is_empty else ""
    return InstructionFile(paths=scope.paths, rules=rules, imports=imports, why_left_out=why)
