"""Decides which rules the weekly pull request may remove. No I/O.

That a rule is never served, or never comes up in a review, is no reason: it may be working.
"""

import re
from collections.abc import Iterator

from bot.base.wording import context_tokens
from bot.proposals.model import Pruning
from bot.report.problems import Diagnosis, missing_problems, pair_problem
from bot.rulebook.duplicates import Pair
from bot.rulebook.in_force import InForce, RuleInForce
from bot.rulebook.model import CachedRepo
from bot.rules.globs import covers
from bot.rules.headings import heading_key
from bot.rules.model import Document
from bot.rules.selectors import describe

# A text as short as "Indent with 4 spaces." can be about whatever its heading names.
FEWEST_TOKENS = 7

_TITLE = re.compile(r"^# .*", re.M)


def removals(found: InForce, diagnosis: Diagnosis, home: CachedRepo) -> list[Pruning]:
    """List what may be removed from one repository's files, whether or not it was refused."""
    going: dict[RuleInForce, Pruning] = {}
    ours = [each for each in touchable(found, home) if not _is_switched_off(found, each)]
    for each in ours:
        missing = diagnosis.missing.get(each.key, {})
        is_sure = not any(missing.values())  # A hint tells how to mend it.
        if diagnosis.verdicts.get(each.key) == "obsolete" and is_sure and not each.rule.checks:
            going[each] = Pruning(each.rule, next(missing_problems(each, missing, "obsolete")).line)

    copies: dict[RuleInForce, list[Pair]] = {}
    for pair in diagnosis.pairs:
        if diagnosis.verdicts.get(pair.other.key) != "obsolete" and _can_stand_in(found, pair):
            copies.setdefault(pair.rule, []).append(pair)
    place = {each: index for index, each in enumerate(found.rules.values())}
    kept: set[RuleInForce] = set()
    for each in reversed(ours):  # Of equal rules, the first stays.
        staying = [pair for pair in copies.get(each, ()) if pair.other not in going]
        if staying and each not in kept and each not in going:
            pair = min(staying, key=lambda pair: (pair.by_model, place[pair.other]))
            kept.add(pair.other)
            sources = frozenset({pair.other.home.repo.id} - {home.repo.id})
            why = pair_problem(pair).line
            going[each] = Pruning(each.rule, why, stays=pair.other.rule, sources=sources)
    # Further copies in one file have the same id, and a proposal could not tell them apart.
    return list({each.id: each for each in going.values()}.values())


def touchable(found: InForce, home: CachedRepo) -> Iterator[RuleInForce]:
    """Yield the rules of its valid rule files, but for locks, overrides and decisions."""
    if home.config_file and home.config_file.error:
        return  # There is no telling what it means to lock.
    invalid = {file.path for file in home.layer.files if file.document.error}
    for each in found.rules.values():
        rule = each.rule
        if each.home.repo.id != home.repo.id or each.is_instruction or rule.source.path in invalid:
            continue
        # A comment, or a title over the rules that follow, is in its text but no part of it.
        holds_more = "<!--" in rule.body or _TITLE.search(rule.body)
        if rule.kind == "rules" and not (rule.locked or rule.overrides_org or holds_more):
            yield each


def _is_switched_off(found: InForce, each: RuleInForce) -> bool:
    """Without the organisation's rule, a bare heading that switches it off would be a rule."""
    key = heading_key(each.rule.title)
    repos = found.repos.values() if each.rule.scope == "org" else ()
    files = (file for repo in repos for file in repo.cached.layer.files if file.is_team)
    return any(own.key == key and not own.body for f in files for own in f.document.sections)


def _can_stand_in(found: InForce, pair: Pair) -> bool:
    """Does every reader of the rule get the other one, for the same files and with its checks?"""
    rule, other = pair.rule.rule, pair.other.rule
    if pair.kind != "duplicate" or other.kind != rule.kind:
        return False
    if pair.rule.is_instruction or pair.other.is_instruction:
        return False
    if not (covers(other.paths, rule.paths) and set(rule.checks) <= set(other.checks)):
        return False
    has_same_heading = heading_key(rule.title) == heading_key(other.title)
    if not (pair.by_model or has_same_heading or context_tokens(rule.body) >= FEWEST_TOKENS):
        return False
    if rule.scope != other.scope:
        # A repository's copy never stands in for the organisation's: the next repository has none.
        return rule.scope == "repo" and found.rulebook.may_quote(pair.rule.home.repo)
    documents = {file.path: file.document for file in pair.rule.home.layer.files}
    mine, theirs = documents[rule.source.path], documents[other.source.path]
    return (
        len(_titles(mine) | _titles(theirs)) <= 1  # No model sees "# Go" above "## Formatting".
        and describe(theirs.selector) in (describe(None), describe(mine.selector))
        and (theirs.public or not mine.public)
        and {repo.id for repo in pair.rule.repos} <= {repo.id for repo in pair.other.repos}
    )


def _titles(document: Document) -> set[str]:
    texts = document.preamble, *(section.body for section in document.sections)
    return {title for text in texts for title in _TITLE.findall(text)}
