"""The merged rules as a Markdown block for AGENTS.md: the same bytes for the same rules."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple, get_args
from urllib.parse import quote

from bot.rules.config import Target
from bot.rules.layout import NUMBERED_FILE, RULES_REPO, classify
from bot.rules.link_labels import with_distinct_labels
from bot.rules.model import Kind, Preamble, Rule, Scope, TeamRules
from bot.rules.relocate import Origin, relocate

START = "<!-- fremforge:team-rules:start -->"
END = "<!-- fremforge:team-rules:end -->"
POINTER = (
    "Before you begin a task, call `get_team_rules` for this repository and follow what it returns."
)
_NOTICE = "Rulekeeper generates this block. To change a rule, edit the rule file it comes from."
_KIND_HEADINGS: dict[Kind, str] = {"rules": "# Team rules", "decisions": "# Team decisions"}

_SETUP = re.compile(r"^digest: \S+\n\ntargets: ([a-z, \n]+?)\n\n(connect: true\n)?", re.MULTILINE)
_IMPORTED_FROM = re.compile(r"\s*([^,]+?)@[0-9a-f]{8}/[0-9a-f]{6}(?:,|$)")
_MARKER = re.compile(r"(fremforge:team-rules:)(start|end)")
_DIGEST_LINE = re.compile(
    r"((?:^|[\n\v\f\x1c-\x1e\x85\u2028\u2029])[ \t]*digest|digest(?=:\s*sha256:)):"
)
_MARKUP = re.compile(r"[\\`*\[\]<]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|(?<!\S)#(?=#*$)")


class Setup(NamedTuple):
    """Which agents have files beside the block. The block records it, so that they can go again."""

    targets: tuple[Target, ...] = ()
    connected: bool = False

    @property
    def connected_targets(self) -> tuple[Target, ...]:
        return self.targets if self.connected else ()


def setup_of(block: str) -> Setup:
    found = _SETUP.search(block)
    names = re.findall(r"[a-z]+", found[1]) if found else []
    targets = tuple(target for target in get_args(Target) if target in names)
    return Setup(targets, connected=bool(found and found[2]))


def render_block(
    rules: TeamRules, forge_url: str, setup: Setup | None = None, pointers: Sequence[str] = ()
) -> str:
    """Render the block. `pointers` are sentences that lead to rules which stand elsewhere."""
    head = [POINTER, f"digest: {rules.digest}"]
    if setup and setup.targets:
        is_whole = all(file.status != "not_readable" for file in rules.files)
        head[0] = f"The repository is `{rules.org}/{rules.repo}`." + f" {POINTER}" * (not is_whole)
        head += [f"targets: {', '.join(setup.targets)}", "connect: true" * setup.connected]
    listed = "\n".join(f"- {_disarm(pointer)}" for pointer in pointers)
    scoped = ["# Team rules for some paths", listed] if pointers else []
    parts = [START, _NOTICE, *head, render_rules(rules, forge_url), *scoped, END]
    return "\n\n".join(part for part in parts if part) + "\n"


def render_rules(rules: TeamRules, forge_url: str) -> str:
    texts = with_distinct_labels(list(_content(rules, forge_url.rstrip("/"))))
    return "\n\n".join(_disarm(text) for text in texts if text)


def _disarm(text: str) -> str:
    """Applies in code too, because scripts find the markers and the digest by plain search."""
    return _DIGEST_LINE.sub(r"\1 :", _MARKER.sub(r"\1quoted-\2", text))


def _content(rules: TeamRules, forge_url: str) -> Iterator[tuple[str, str]]:
    """Each piece of text, after the path of its file."""

    def origin(scope: Scope, path: str, branch: str) -> Origin:
        if scope == "repo" or rules.repo == RULES_REPO:
            return Origin(posixpath.dirname(path))
        return Origin(
            posixpath.dirname(path), f"{forge_url}/{quote(rules.org)}/{RULES_REPO}", branch
        )

    for kind, heading in _KIND_HEADINGS.items():
        preambles = [preamble for preamble in rules.preambles if preamble.kind == kind]
        of_kind = [rule for rule in rules.rules if rule.kind == kind and not rule.opts_out]
        has_title = bool(preambles) and preambles[0].text.startswith("# ")
        if (preambles or of_kind) and not has_title:
            yield "", heading
        for preamble in preambles:
            path, branch = _file_of(preamble, rules)
            yield path, relocate(preamble.text, origin(preamble.scope, path, branch))
        for rule in of_kind:
            source = origin(rule.scope, rule.source.path, rule.source.branch)
            if cited := _IMPORTED_FROM.match(rule.sources):  # Links lead from its original.
                source = Origin(posixpath.dirname(cited[1]))
            for part in (_heading(rule), _paths_line(rule), rule.body):
                yield rule.source.path, relocate(part, source)


def _file_of(preamble: Preamble, rules: TeamRules) -> tuple[str, str]:
    """The path and branch of the file that a preamble opens."""
    for file in rules.files:
        in_force = file.scope == preamble.scope and file.status in ("found", "invalid")
        is_main = not preamble.path and classify(file.path, file.scope) == ("team", preamble.kind)
        if in_force and (is_main or file.path == preamble.path):
            return file.path, file.branch or ""
    return "", ""


def _heading(rule: Rule) -> str:
    if rule.source.path == NUMBERED_FILE:  # A summary is Markdown already; a title is plain text.
        return f"## {rule.id}: {rule.title}"
    return "## " + _MARKUP.sub(r"\\\g<0>", rule.title)


def _paths_line(rule: Rule) -> str:
    return f"Applies to: {', '.join(map(code_span, rule.paths))}" if rule.paths else ""


def code_span(text: str) -> str:
    longest = max(map(len, re.findall(r"`+", text)), default=0)
    ticks, padding = "`" * (longest + 1), " " if longest else ""
    return f"{ticks}{padding}{text}{padding}{ticks}"
