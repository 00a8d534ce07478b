"""Which rules a change to the generated files adds, changes and removes, and which it repeats."""

import re
from collections.abc import Sequence
from contextlib import suppress

from bot.rules.block import END, START
from bot.rules.formatting import essence
from bot.rules.headings import heading_key
from bot.rules.instructions import Instruction, read_sections
from bot.rules.model import Invalid, Rule

_ADDED_BY_IMPORT = re.compile(r" \(shared(?:, \d+)?\)$")
_NEXT_PART = re.compile(r"^(?:# Team (?:rules|decisions)|More rules apply here)", re.MULTILINE)


def changed_rules(old_texts: Sequence[str], new_texts: Sequence[str]) -> list[tuple[str, str]]:
    old, new = _rules_in(old_texts), _rules_in(new_texts)
    changes = [(t, "Changed" if t in old else "Added") for t in new if old.get(t) != new[t]]
    return changes + [(title, "Removed") for title in old if title not in new]


def copies_of(rules: Sequence[Rule], instructions: Sequence[Instruction]) -> list[Instruction]:
    """Find the sections of people's files that a rule repeats, for the same files or for all."""
    by_text: dict[str, list[Rule]] = {}
    for rule in rules:
        by_text.setdefault(" ".join(rule.body.split()), []).append(rule)
    return [
        section
        for section in instructions
        if section.body and not section.is_generated
        if any(_stands_in_for(r, section) for r in by_text.get(" ".join(section.body.split()), ()))
    ]


def _stands_in_for(rule: Rule, section: Instruction) -> bool:
    """The same text can mean the opposite under another heading, as under Always and Never."""
    headings = map(heading_key, (rule.title, _ADDED_BY_IMPORT.sub("", rule.title)))
    has_heading = not section.heading or heading_key(section.title) in headings
    has_scope = not rule.paths or (section.paths and set(rule.paths).issuperset(section.paths))
    return bool(has_heading and has_scope)


def _rules_in(texts: Sequence[str]) -> dict[str, set[str]]:
    """Collect each heading's texts, so that a rule in several agents' files counts once."""
    rules: dict[str, set[str]] = {}
    for text in texts:
        with suppress(Invalid):
            for rule in read_sections("", text.replace(START, "").replace(END, "")):
                if rule.heading:
                    body = _NEXT_PART.split(rule.body)[0]
                    rules.setdefault(rule.title, set()).add(essence(body))
    return rules
