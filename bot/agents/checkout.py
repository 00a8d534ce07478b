"""What a hook's command reports of the checkout: where it is, and which rules its files hold."""

import posixpath
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from bot.rules.agent_files import CODEX_BYTES
from bot.rules.config import Target
from bot.rules.model import Rule
from bot.rules.native import OWN_FORMS, POINTED_TO, PREFIX

# D:\code is /d/code to Git Bash, /cygdrive/d/code to Cygwin and /mnt/d/code to WSL.
_DRIVE = re.compile(r"^(?:(?:/\?/|/)?([a-z]):|/(?:cygdrive|mnt)/([a-z]))(?=/|$)", re.IGNORECASE)
_WORKTREE = re.compile(r"^\.(?:\w+/)?worktrees/[^/]+/")
_DIGEST = re.compile(r"digest: (sha256:[0-9a-f]{64})")
_END = re.compile(r" end: ([0-9]{1,12})")  # The byte at which the block ends.
_TAG = re.compile(rf"{PREFIX}(?:[a-z0-9-]{{1,40}}-)?([0-9a-f]{{6}})\b")


@dataclass(frozen=True)
class Place:
    full: str  # With forward slashes, and without `.` or `..`.
    in_repo: str | None  # From the repository's root; None outside of it.
    is_at_home: bool = False  # In the session's own checkout, and not in another worktree.


class LoadedBlock(NamedTuple):
    digest: str
    has_scoped_rules: bool  # With targets, they are in files of their own.


@dataclass(frozen=True)
class SessionCheckout:
    project: str | None = None  # The folder in which the client was started.
    roots: Sequence[str] = ()  # As git knows them: the session's own, then every worktree's.
    instructions: Sequence[str] = ()  # A file's name, then what its block and imports say.
    rule_files: str = ""  # The names in the client's own folder of scoped rules.

    def locate(self, path: str, cwd: str) -> Place:
        """Find a file in the checkout. Without git, the project's folder stands for its root."""
        cwd = _clean(cwd or self.project or "/")
        full = _clean(path)
        if not full.startswith("/"):
            full = _clean(f"{cwd}/{full}")
        if inside := [name for root in self._roots if (name := _below(root, full))]:
            name = _WORKTREE.sub("", min(inside, key=len))
            return Place(full, name, is_at_home=name == _below(self._roots[0], full))
        own = None if self.roots else _below(_clean(self.project or cwd), full)
        return Place(full, own and _WORKTREE.sub("", own))

    def block_for(self, target: Target) -> LoadedBlock | None:
        """Find the generated block that this client loads by itself, if it loads one."""
        files = {line.partition(" ")[0]: line for line in self.instructions}
        home = files.pop("AGENTS.md", "")
        # Copilot reads both of its files. The others read their own in place of AGENTS.md.
        is_loaded = target == "copilot" or (target != "gemini" and not files)
        # From a subfolder, Claude Code follows no import that leads above it.
        if target == "gemini" or (target == "claude" and not self.started_below_root):
            is_loaded |= target in home or any("@" in line for line in files.values())
        for line in (*files.values(), home if is_loaded else ""):
            end = _END.search(line)
            is_cut_off = target == "codex" and end and int(end[1]) > CODEX_BYTES
            if (found := _DIGEST.search(line)) and not is_cut_off:
                return LoadedBlock(found[1], has_scoped_rules="targets: " not in line)
        return None

    def own_file(self, target: Target, rule: Rule) -> str | None:
        """Name the file from which the client loads this rule when it reads a matching file."""
        form, name = OWN_FORMS.get(target), self._names_by_tag.get(_tag_of(rule))
        return f"{form.folder}/{name}{form.extension}" if form and name else None

    @cached_property
    def _names_by_tag(self) -> dict[str, str]:
        return {found[1]: found[0] for found in _TAG.finditer(self.rule_files)}

    @cached_property
    def _roots(self) -> list[str]:
        return [_clean(root) for root in self.roots]

    @property
    def started_below_root(self) -> bool:
        return bool(self.project and self.roots and _below(self._roots[0], _clean(self.project)))


def are_read(rules: Sequence[Rule], paths: Sequence[str]) -> list[Rule]:
    """Pick the rules whose generated file, in any agent's form, is among these."""
    tags = {found[1] for path in paths for found in _TAG.finditer(path)}
    return [rule for rule in rules if _tag_of(rule) in tags] if tags else []


def _tag_of(rule: Rule) -> str:
    """The end of a generated file's name, which stands for its patterns."""
    return POINTED_TO.path(rule.paths).removesuffix(POINTED_TO.extension)[-6:]


def _below(folder: str, full: str) -> str | None:
    prefix = folder.rstrip("/") + "/"
    return full[len(prefix) :] if full[: len(prefix)].lower() == prefix.lower() else None


def _clean(path: str) -> str:
    # macOS can spell one folder's `ü` as one character in a path, and as two in another.
    slashed = re.sub(r"[\\/]+", "/", unicodedata.normalize("NFC", path))
    return posixpath.normpath(_DRIVE.sub(lambda drive: f"/{drive[1] or drive[2]}", slashed))
