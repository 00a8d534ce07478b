"""Which rules go into a brief, and the text that an agent reads. No I/O."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from bot.base.wording import count, paragraphs
from bot.evidence.model import LearnedRule
from bot.rules.globs import matches_any
from bot.rules.hidden import make_visible
from bot.rules.layout import NUMBERED_FILE
from bot.rules.model import Preamble, Rule, labelled

Stage = Literal["plan", "implementation", "review"]

MAX_CHARACTERS = 12_000
TITLE = "# Repository rules (approved by the maintainers of this repository)"
GAP = "\n\n"
WITHHELD = (
    "The shared rules were withheld, because this token may not read the `.rules` "
    "repository. Tell the user: their token must include it, and they must have access."
)

MAX_LEARNED_RULES = 5
MAX_LEARNED_CHARACTERS = 1200
LEARNED_HEADING = (
    "## Project Rules\n"
    "Learned from reviews and agents' observations, and not yet approved by the maintainers. "
    "Approved rules come first."
)


def is_numbered(rule: Rule) -> bool:
    return rule.source.path == NUMBERED_FILE


def applicable(rules: Iterable[Rule], stage: Stage, paths: Sequence[str]) -> list[Rule]:
    return [
        rule
        for rule in rules
        if not rule.opts_out
        and (stage == "plan" or not rule.paths or matches_any(rule.paths, paths))
    ]


def _rank(rule: Rule, for_files: bool) -> tuple[int, int]:
    if rule.locked:
        return 0, 0
    if is_numbered(rule):
        return 2, int(rule.id[1:])
    if for_files and rule.paths:
        return 1, 0
    return (3 if rule.kind == "rules" else 4), 0


def fitting(
    rules: Iterable[Rule], room: int, size: Callable[[Rule], int], for_files: bool = False
) -> list[Rule]:
    """Keep what fits: locked rules, those for the asked files, numbered ones, the rest, decisions.

    A numbered rule that does not fit takes all later numbers with it. Any other is skipped alone.
    """
    kept = []
    numbers_ended = False
    for rule in sorted(rules, key=lambda rule: _rank(rule, for_files)):
        if numbers_ended and is_numbered(rule):
            continue
        needed = size(rule)
        if needed <= room:
            kept.append(rule)
            room -= needed
        elif is_numbered(rule):
            numbers_ended = True
    return kept


@dataclass(frozen=True)
class Approved:
    text: str  # Empty when there is nothing to say.
    rules: tuple[Rule, ...]
    omitted: int

    @cached_property
    def ids(self) -> tuple[str, ...]:
        return tuple(rule.id for rule in self.rules)


def compose(
    rules: Sequence[Rule],
    preambles: Sequence[Preamble] = (),
    budget: int = MAX_CHARACTERS,
    withheld: bool = False,
    for_files: bool = False,
) -> Approved:
    """The budget covers the whole text. Preambles get the room that the rules leave."""
    openings = [preamble.text for preamble in preambles if not _is_only_a_title(preamble.text)]
    if not rules and not openings:
        return Approved(WITHHELD if withheld else "", (), 0)
    top = GAP.join((TITLE, WITHHELD)) if withheld else TITLE
    room = budget - len(top)
    if sum(map(_size, rules)) + sum(len(GAP + text) for text in openings) > room:
        room -= len(GAP + _left_out(len(rules), len(openings)))
    kept = fitting(rules, room, _size, for_files)
    room -= sum(map(_size, kept))
    kept_openings = []
    for text in openings:
        if len(GAP + text) <= room:
            kept_openings.append(text)
            room -= len(GAP + text)
    omitted = len(rules) - len(kept)
    notice = _left_out(omitted, len(openings) - len(kept_openings))
    text = paragraphs(top, *kept_openings, *map(_section, kept), notice)
    return Approved(text, tuple(kept), omitted)


def _section(rule: Rule) -> str:
    if is_numbered(rule):
        heading = f"## {rule.id}: {rule.title}"
    else:
        heading = f"## {labelled(rule.kind, rule.title)} (id: {rule.id})"
    scope = f"Applies to: {', '.join(rule.paths)}" if rule.paths else ""
    return "\n".join(filter(None, (heading, scope, rule.body)))


def _size(rule: Rule) -> int:
    return len(GAP) + len(_section(rule))


def _is_only_a_title(text: str) -> bool:
    return text.startswith("# ") and "\n" not in text


def _left_out(rules: int, preambles: int) -> str:
    counts = [count(n, noun) for n, noun in ((rules, "rule"), (preambles, "preamble")) if n]
    if not counts:
        return ""
    return f"Left out for length: {' and '.join(counts)}. `get_team_rules` returns everything."


def concerning(
    rules: Sequence[LearnedRule], paths: Sequence[str], symbols: Sequence[str]
) -> list[LearnedRule]:
    """Those about these paths or symbols, then those about the whole repository."""
    named = [r for r in rules if matches_any(r.paths, paths) or _names_any(r.symbols, symbols)]
    return named + [rule for rule in rules if not rule.paths and rule not in named]


def _names_any(linked: Iterable[str], asked: Sequence[str]) -> bool:
    # `retry` and `Pool.retry` may be one symbol; `Pool.retry` and `Queue.retry` are not.
    return any(a == b or a.endswith(f".{b}") or b.endswith(f".{a}") for a in linked for b in asked)


def project_rules(rules: Iterable[LearnedRule]) -> tuple[str, list[str]]:
    """The section, and the ids of the rules that fit into it."""
    text = LEARNED_HEADING
    ids: list[str] = []
    for rule in rules:
        scope = ", ".join((*rule.paths, *rule.symbols))
        # On one line, so that nobody's remark can open a section that looks approved.
        words = f"{rule.text} ({scope})" if scope else rule.text
        line = f"\n- {make_visible(' '.join(words.split()))}"
        if len(text) + len(line) <= MAX_LEARNED_CHARACTERS:
            text += line
            ids.append(rule.id)
            if len(ids) == MAX_LEARNED_RULES:
                break
    return (text if ids else ""), ids
