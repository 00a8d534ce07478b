"""The merged rules as a Markdown block for AGENTS.md: the same bytes for the same rules."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple
from urllib.parse import quote

from bot.base.wording import paragraphs
from bot.rules.config import TARGETS, Target
from bot.rules.edits import with_checksum
from bot.rules.layout import NUMBERED_FILE, RULES_REPO, SLOTS
from bot.rules.markdown import code_span
from bot.rules.model import Kind, Rule, Scope, TeamRules
from bot.rules.relocate import Origin, relocate, with_distinct_labels

START = "<!-- fremforge:team-rules:start -->"
END = "<!-- fremforge:team-rules:end -->"
_FOR_THE_REST = "More rules apply here. Call `get_team_rules` for them before you begin a task."
_MAX_PLACES = 4
KIND_HEADINGS: dict[Kind, str] = {"rules": "# Team rules", "decisions": "# Team decisions"}

_TARGETS = re.compile(r"^targets: ([a-z, \n]+?)\n\n", re.MULTILINE)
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
    are_found: bool = False  # Nobody named the targets: the repository has files for them.

    @property
    def named_targets(self) -> tuple[Target, ...]:
        return () if self.are_found else self.targets

    @property
    def connected_targets(self) -> tuple[Target, ...]:
        return self.targets if self.connected else ()


def setup_of(block: str) -> Setup:
    head = re.split(r"\n(?:checksum: |#)", block, maxsplit=1)[0]
    found = _TARGETS.search(head + "\n")
    names = re.findall(r"[a-z]+", found[1]) if found else []
    targets = tuple(target for target in TARGETS if target in names)
    return Setup(targets, "\nconnect: true\n" in head, are_found="found" in names)


def render_block(
    rules: TeamRules,
    forge_url: str,
    setup: Setup | None = None,
    pointers: Sequence[str] = (),
    elsewhere: Sequence[Rule] = (),
) -> str:
    """Render the block, less the rules that stand `elsewhere`. `pointers` lead to those."""
    setup, left_out = setup or Setup(), set(elsewhere)
    head = [START, _notice(rules), f"digest: {rules.digest}"]
    if setup.targets or elsewhere:  # This line also tells a hook that it lacks some rules.
        names = ", ".join(setup.targets) or "none"
        head.append(f"targets: found {names}" if setup.are_found else f"targets: {names}")
    if setup.connected:
        head.append("connect: true")
    held = tuple(rule for rule in rules.rules if rule not in left_out)
    parts = [render_rules(rules.model_copy(update={"rules": held}), forge_url)]
    if pointers:
        parts += ["# Team rules for some paths", "\n".join(f"- {_disarm(p)}" for p in pointers)]
    if setup.connected and any(file.status == "not_readable" for file in rules.files):
        parts.append(_FOR_THE_REST)
    return with_checksum(paragraphs(*head), paragraphs(*parts, END) + "\n")


def _notice(rules: TeamRules) -> str:
    """Say what the block is, and which files to edit."""
    files = [(preamble.scope, preamble.path) for preamble in rules.preambles]
    files += [(rule.scope, rule.source.path) for rule in rules.rules]
    paths: dict[bool, dict[str, None]] = {False: {}, True: {}}
    for scope, path in files:
        paths[_is_here(scope, rules)][path] = None
    if not paths[True] and rules.repo != RULES_REPO:
        paths[True][SLOTS["repo"][0].paths[0]] = None
    places = []
    for is_here, found in paths.items():
        if len(found) > _MAX_PLACES:  # Sets are then named by their folder.
            found = {f"{posixpath.dirname(p)}/" if "rules/" in p else p: None for p in found}
        spans = [code_span(path) for path in found if path]
        if names := " or ".join(filter(None, [", ".join(spans[:-1]), *spans[-1:]])):
            places.append(_place(names, is_here, rules))
    advice = f"To change a rule, edit {', or '.join(places) or 'its rule file'}."
    return _disarm(
        f"Rulekeeper copies the team's rules into this section; do not edit it. {advice}"
    )


def place_of(rule: Rule, rules: TeamRules) -> str:
    """Name the file in which people edit a rule."""
    return _place(code_span(rule.source.path), _is_here(rule.scope, rules), rules)


def _place(names: str, is_here: bool, rules: TeamRules) -> str:
    return f"{names} in this repository" if is_here else f"{names} in `{rules.org}/{RULES_REPO}`"


def _is_here(scope: Scope, rules: TeamRules) -> bool:
    return scope == "repo" or rules.repo == RULES_REPO


def render_rules(rules: TeamRules, forge_url: str) -> str:
    texts = with_distinct_labels(list(_content(rules, forge_url.rstrip("/"))))
    return "\n\n".join(_disarm(text) for text in texts if text)


def _disarm(text: str) -> str:
    """Applies in code too, because scripts find the markers and the digest by plain search."""
    return _DIGEST_LINE.sub(r"\1 :", _MARKER.sub(r"\1quoted-\2", text))


def _content(rules: TeamRules, forge_url: str) -> Iterator[tuple[str, str]]:
    """Each piece of text, after the path of its file."""
    branches = {file.scope: file.branch for file in rules.files if file.branch}
    shared_url = f"{forge_url}/{quote(rules.org)}/{RULES_REPO}"

    def origin(scope: Scope, path: str) -> Origin:
        url = None if _is_here(scope, rules) else shared_url
        return Origin(posixpath.dirname(path), url, branches.get(scope, ""))

    for kind, heading in KIND_HEADINGS.items():
        preambles = [preamble for preamble in rules.preambles if preamble.kind == kind]
        of_kind = [rule for rule in rules.rules if rule.kind == kind and not rule.opts_out]
        has_title = bool(preambles) and preambles[0].text.startswith("# ")
        if (preambles or of_kind) and not has_title:
            yield "", heading
        for preamble in preambles:
            yield preamble.path, relocate(preamble.text, origin(preamble.scope, preamble.path))
        for rule in of_kind:
            source = origin(rule.scope, rule.source.path)
            if cited := _IMPORTED_FROM.match(rule.sources):  # Links lead from its original.
                source = Origin(posixpath.dirname(cited[1]))
            for part in (_heading(rule), _paths_line(rule), rule.body):
                yield rule.source.path, relocate(part, source)


def _heading(rule: Rule) -> str:
    if rule.source.path == NUMBERED_FILE:  # A summary is Markdown already; a title is plain text.
        return f"## {rule.id}: {rule.title}"
    return "## " + _MARKUP.sub(r"\\\g<0>", rule.title)


def _paths_line(rule: Rule) -> str:
    return f"Applies to: {', '.join(map(code_span, rule.paths))}" if rule.paths else ""
