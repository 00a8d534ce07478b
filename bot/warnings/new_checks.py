"""A note for a pull request that adds a check: how many of the repository's lines it matches."""

from collections.abc import Mapping, Sequence

from bot.base.bounded import TooCostly, bounded
from bot.base.wording import count
from bot.changes.checking import as_new_file, check_diff
from bot.changes.clone import Clone
from bot.changes.clones import on_clone
from bot.changes.diff import texts_of
from bot.forge.pulls import Pull
from bot.forge.tree import TreeTooLarge
from bot.publish.text import span
from bot.rules.globs import matches_any
from bot.rules.model import Rule
from bot.services import Services

MAX_RULES = 8
MAX_FILES = 5000


async def matches_today(
    services: Services, pull: Pull, before: Sequence[Rule], after: Sequence[Rule]
) -> list[str]:
    """Many matches show a pattern that is too wide, before it fails other people's work."""
    known = {(check, rule.paths) for rule in before for check in rule.checks}
    rules = [rule for rule in after if any((c, rule.paths) not in known for c in rule.checks)]

    async def search(clone: Clone) -> list[str]:
        tree = clone.tree(pull.base.sha)
        patterns = [pattern for rule in rules for pattern in rule.paths or ["**"]]
        paths = [path for path in await tree.files() if matches_any(patterns, [path])]
        if len(paths) > MAX_FILES:
            raise TreeTooLarge
        return await bounded(_notes, rules[:MAX_RULES], await texts_of(tree, paths))

    try:
        return await on_clone(services, pull.repo, [pull.base.sha], search) if rules else []
    except (TooCostly, TreeTooLarge):
        return ["The repository is too large to count the lines that the new checks match today."]


def _notes(rules: Sequence[Rule], texts: Mapping[str, str]) -> list[str]:
    files = (as_new_file(path, text) for path, text in texts.items())
    found, notes = check_diff(rules, "repo", files, texts).breaches, []
    for rule in rules:
        paths = [breach.path for breach in found if breach.rule is rule]
        places = f"{count(len(paths), 'line')} in {count(len(set(paths)), 'file')}"
        amount = f"**{places}** today, such as in {span(paths[0])}" if paths else "no line today"
        notes.append(f"The checks of {span(rule.title)} match {amount}.")
    return [" ".join([*notes, "Only lines that a pull request adds can fail a check."])]
