"""Says for each rule of a repository where it comes from and why, and what it does not get."""

from collections.abc import Iterator, Sequence

from bot.base.wording import count, paragraphs
from bot.rulebook.instructions import Instructions
from bot.rulebook.model import CachedRepo, identity_of
from bot.rulebook.rulebook import Rulebook
from bot.rules.headings import heading_key
from bot.rules.hidden import make_visible
from bot.rules.layout import RULES_REPO, SETTINGS_FILE
from bot.rules.model import Rule, TeamRules, labelled
from bot.rules.selectors import explain, selects

WIDEST_COLUMN = 48  # A longer cell pushes only its own line aside.

_Row = tuple[str, str, str]  # What, from which file, and why.


def origins(rulebook: Rulebook, cached: CachedRepo) -> str:
    merged = rulebook.rules_for(cached)
    given = [rule for rule in merged.rules if not rule.opts_out]
    rows = list(_given(rulebook, cached, given))
    decisions = sum(rule.kind == "decisions" for rule in given)
    total = count(len(given) - decisions, "rule")
    total += f" and {count(decisions, 'decision')}" if decisions else ""
    topics = f" Its topics: {', '.join(cached.repo.topics)}." if cached.repo.topics else ""
    parts = [f"{cached.repo.full_name} has {total}.{topics}", table(rows)]
    if left_out := list(_left_out(rulebook, cached, merged)):
        parts.append(f"Left out:\n{table(left_out)}")
    parts.append("\n".join(problems(merged)))
    if rulebook.is_hidden:
        parts.append(f"Your token cannot read {RULES_REPO}, so only its public rules are listed.")
    return make_visible(paragraphs(*parts)) + "\n"


def instruction_list(instructions: Instructions | None) -> str:
    """List a repository's own instructions, to stand below its rules. None means not read yet."""
    if instructions is None:
        return "\nThe bot has not read the repository's own agent files yet. Ask again soon.\n"
    parts = []
    if rules := instructions.rules:
        files = count(len({rule.path for rule in rules}), "agent file")
        parts += [
            f"It has {count(len(rules), 'instruction')} in {files}, which agents load themselves.",
            table([(rule.title, rule.path, scope_in_words(rule.paths)) for rule in rules]),
        ]
    for heading, is_unread in (("Not read as instructions", False), ("Could not be read", True)):
        files_left = [each for each in instructions.left_out if each.is_unread == is_unread]
        if files_left:
            parts.append("\n".join([f"{heading}:", *(f"  {each}" for each in files_left)]))
    return "".join(f"\n{make_visible(part)}\n" for part in parts)


def scope_in_words(paths: Sequence[str]) -> str:
    return f"paths: {', '.join(paths)}" if paths else "for all files"


def _given(rulebook: Rulebook, cached: CachedRepo, rules: Sequence[Rule]) -> Iterator[_Row]:
    files = rulebook.source.layer.files if rulebook.source else ()
    selectors = {file.path: file.document.selector for file in files}
    repo = identity_of(cached.repo)
    for rule in rules:
        if rule.scope == "repo":
            why = ["overrides the shared rule" if rule.overrides_org else "its own"]
        else:
            # A public set's `repos:` line can name private repositories.
            selector = selectors.get(rule.source.path)
            why = ["public" if rulebook.is_hidden else explain(selector, repo)]
            why.append("locked" if rule.locked else "")
        why.append(f"paths: {', '.join(rule.paths)}" if rule.paths else "")
        place = f"{rule.source.repository}/{rule.source.path}"
        yield labelled(rule.kind, rule.title), place, "; ".join(filter(None, why))


def _left_out(rulebook: Rulebook, cached: CachedRepo, merged: TeamRules) -> Iterator[_Row]:
    source, repo = rulebook.source, identity_of(cached.repo)
    if source is None or cached.layer.scope == "org":
        return
    winners = {(rule.kind, heading_key(rule.title)): rule for rule in merged.rules}
    for file in source.layer.files:
        place, document = f"{source.layer.repository}/{file.path}", file.document
        if not selects(document.selector, repo):
            if not rulebook.is_hidden:
                why = explain(document.selector, repo)
                yield count(len(document.sections), "rule"), place, why
            continue
        for section in document.sections:
            winner = winners.get((file.kind, section.key))
            if winner and winner.scope == "org":
                continue
            why = f"disabled_rules in {SETTINGS_FILE}"
            if winner and winner.overrides_org:
                verb = "switched off by a bare heading in" if winner.opts_out else "overridden by"
                why = f"{verb} {winner.source.path}"
            yield labelled(file.kind, section.title), place, why


def problems(merged: TeamRules) -> Iterator[str]:
    for file in merged.files:
        if file.error:
            yield f"{file.repository}/{file.path} is invalid: {file.error}"
        for warning in file.warnings:
            yield f"{file.repository}/{file.path}: warning: {warning}"


def table(rows: Sequence[_Row]) -> str:
    first, second = (
        min(WIDEST_COLUMN, max((len(row[column]) for row in rows), default=0)) for column in (0, 1)
    )
    return "\n".join(f"  {what:<{first}}  {place:<{second}}  {why}" for what, place, why in rows)
