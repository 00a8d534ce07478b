"""Decides which rules the weekly pull request may remove. No I/O.

That a rule is never served, or never comes up in a review, is no reason: it may be working.
"""

import posixpath
import re
from collections.abc import Iterator

from bot.proposals.model import Pruning
from bot.report.dead import Dead
from bot.report.mentions import Mention
from bot.report.pairs import Pair, Readings, covers, wording_of
from bot.report.problems import Diagnosis, dead_problem, pair_problem
from bot.report.statements import RuleStatements, terms_of
from bot.rulebook.in_force import InForce, RuleInForce
from bot.rulebook.model import CachedRepo
from bot.rules.headings import heading_key
from bot.rules.selectors import describe

MAX_SENTENCES = 4  # A longer rule says more than to use what is gone.

_SEE = re.compile(r"(?:^|[(;,:] ?)see ", re.I)


def removals(found: InForce, diagnosis: Diagnosis, home: CachedRepo) -> list[Pruning]:
    """List what may go from one repository's files, dead rules first, refused ones too."""
    going: dict[RuleInForce, Pruning] = {}
    ours = [each for each in touchable(found, home) if not _is_switched_off(found, each)]
    for each in ours:
        reasons = diagnosis.dead.get(each.key, [])
        if dead := _reason_to_remove(diagnosis.readings[wording_of(each)], reasons):
            going[each] = Pruning(each.rule, dead_problem(each, dead).line)

    copies: dict[RuleInForce, list[Pair]] = {}
    for pair in diagnosis.pairs:
        if pair.other.key not in diagnosis.dead and _can_stand_in(found, diagnosis.readings, pair):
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
    return list(going.values())


def touchable(found: InForce, home: CachedRepo) -> Iterator[RuleInForce]:
    """Yield a repository's own rules, but for locks, overrides, decisions and invalid files."""
    if home.config_file and home.config_file.error:
        return  # There is no telling what it means to lock.
    invalid = {file.path for file in home.layer.files if file.document.error}
    for each in found.rules.values():
        rule = each.rule
        if each.home.repo.id != home.repo.id or rule.source.path in invalid or rule.kind != "rules":
            continue
        # A comment, or a title over the rules that follow, is in its text but no part of it.
        holds_more = "<!--" in rule.body or "\n# " in f"\n{rule.body}"
        if not (rule.locked or rule.overrides_org or holds_more):
            yield each


def _is_switched_off(found: InForce, each: RuleInForce) -> bool:
    """Without the organisation's rule, a bare heading that switches it off would be a rule."""
    key = heading_key(each.rule.title)
    repos = found.repos.values() if each.rule.scope == "org" else ()
    files = (file for repo in repos for file in repo.cached.layer.files if file.is_team)
    return any(own.key == key and not own.body for f in files for own in f.document.sections)


def _reason_to_remove(reading: RuleStatements, reasons: list[Dead]) -> Dead | None:
    """A rule that only needs mending, or that has other things to say, is left to people."""
    sure = [dead for dead in reasons if dead.is_current and not dead.lack.instead]
    gone = [dead.need.mention for dead in sure if dead.need.mention]
    if len(gone) < len(sure):
        return sure[0]  # Its paths: no task gets it.
    return sure[0] if sure and sure == reasons and _is_only_about(reading, gone) else None


def _is_only_about(reading: RuleStatements, gone: list[Mention]) -> bool:
    def sort_of(file: Mention) -> tuple[str, str]:
        return posixpath.dirname(file.name), posixpath.splitext(file.name)[1]

    # A command, or a file like one that is gone, is another step and not just the occasion.
    sorts = {sort_of(each) for each in gone if each.kind == "file"}
    if any(each.kind != "file" or sort_of(each) in sorts for each in {*reading.mentions} - {*gone}):
        return False
    said = reading.statements
    if not (len(said) == 1 and said[0].key.startswith(":see ")):
        # Advice outlives its further reading.
        said = tuple(each._replace(text=_SEE.split(each.text)[0]) for each in said)
    stale = {each.item for each in said if any(mention.name in each.text for mention in gone)}
    is_in_title = any(reading.heading and each.name in reading.heading.text for each in gone)
    is_short = sum(not each.item for each in said) <= MAX_SENTENCES
    return bool(stale or is_in_title) and is_short and all(e.item in {0, *stale} for e in said)


def _can_stand_in(found: InForce, readings: Readings, pair: Pair) -> bool:
    """Does every reader of the rule get the other one, for all the same files and occasions?"""
    each, other = pair.rule, pair.other
    mine, theirs = readings[wording_of(each)], readings[wording_of(other)]
    if pair.kind != "duplicate" or not covers(other.rule.paths, each.rule.paths):
        return False
    if theirs.condition not in ("", mine.condition):
        return False
    if theirs.languages and not (mine.languages and mine.languages <= theirs.languages):
        return False
    if not pair.by_model and mine.heading and mine.heading.claims:  # Its title gives advice too.
        title = terms_of(each.rule.title)
        if len(set(title).difference(terms_of(" ".join(wording_of(other))))) > 2:
            return False
    if each.rule.scope == "repo":
        return other.rule.scope == "repo" or found.rulebook.may_quote(each.home.repo)
    # A repository's copy never stands in for the organisation's: the next repository has none.
    selectors = {file.path: describe(file.document.selector) for file in each.home.layer.files}
    audiences = describe(None), selectors[each.rule.source.path]
    return (
        other.rule.scope == "org"
        and selectors[other.rule.source.path] in audiences
        and {repo.id for repo in each.repos} <= {repo.id for repo in other.repos}
    )
