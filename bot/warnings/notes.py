"""The comment's paragraphs that need more than the pull request: cost, reach and new checks."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import replace

from bot.base.bounded import TooCostly, allowance, bounded
from bot.base.wording import context_tokens, count
from bot.changes.checking import as_new_file, check_diff
from bot.changes.clone import Clone
from bot.changes.clones import on_clone
from bot.changes.diff import texts_of
from bot.forge.pulls import Pull
from bot.publish.text import span
from bot.rulebook.cost import tokens_of
from bot.rulebook.history import in_force_after
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.sync import confirmed
from bot.rules.globs import matches_any
from bot.rules.model import Rule, TeamRules
from bot.services import Services
from bot.warnings.impact import with_impact
from bot.warnings.model import CheckReport, PullChanges

MAX_RULES = 8
MAX_FILES = 5000


async def with_notes(
    services: Services, pull: Pull, org: CachedRepo | None, landed: PullChanges, report: CheckReport
) -> CheckReport:
    repo, layer, notes = pull.repo, landed.layer_before, []
    layers = (layer, in_force_after(layer, landed.layer_after))
    before, after = (CachedRepo(repo=repo, layer=each) for each in layers)
    if layer.scope == "repo":
        visible = (await confirmed(services, Rulebook(org), repo)).quotable_in(repo)
        was, now, where = visible.rules_for(before), visible.rules_for(after), "in this repository"
        with allowance(repo.id):
            notes = await _matches_today(services, pull, was.rules, now.rules)
    else:
        if org:
            settings = org.config_file if landed.settings_after.error else landed.settings_after
            before = org.model_copy(update={"repo": repo, "layer": layer})
            after = before.model_copy(update={"layer": after.layer, "config_file": settings})
            if pull.base.ref == repo.default_branch:
                report = await with_impact(services, before, after, report)
        was, now = (Rulebook(version).rules_for(version) for version in (before, after))
        where = "that get these rules"
    return replace(report, notes=(*notes, *await asyncio.to_thread(cost_notes, was, now, where)))


def cost_notes(before: TeamRules, after: TeamRules, where: str) -> tuple[str, ...]:
    """Say what the rules add to an agent's context. Pass only those that the readers may see."""
    was, now = _tokens(before), _tokens(after)
    parts = [
        f"**{'adds' if growth > 0 else 'saves'} about {count(abs(growth), 'token')}** {when}"
        for when in now
        if (growth := now[when] - was[when])
    ]
    return (f"For agents {where}, merging {' and '.join(parts)}.",) if parts else ()


def _tokens(merged: TeamRules) -> dict[str, int]:
    rules = [rule for rule in merged.rules if not rule.opts_out]
    preambles = sum(context_tokens(preamble.text) for preamble in merged.preambles)
    return {
        "in every task": preambles + sum(tokens_of(rule) for rule in rules if not rule.paths),
        "in tasks on some paths": sum(tokens_of(rule) for rule in rules if rule.paths),
    }


async def _matches_today(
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
            raise TooCostly(f"more than {MAX_FILES:,} files")
        return await bounded(_match_notes, rules[:MAX_RULES], await texts_of(tree, paths))

    try:
        return await on_clone(services, pull.repo, [pull.base.sha], search) if rules else []
    except TooCostly:
        return ["The repository is too large to count the lines that the new checks match today."]


def _match_notes(rules: Sequence[Rule], texts: Mapping[str, str]) -> list[str]:
    files = (as_new_file(path, text) for path, text in texts.items())
    found, notes = check_diff(rules, "repo", files, texts).breaches, []
    for rule in rules:
        paths = [breach.path for breach in found if breach.rule is rule]
        places = f"{count(len(paths), 'line')} in {count(len(set(paths)), 'file')}"
        amount = f"**{places}** today, such as in {span(paths[0])}" if paths else "no line today"
        notes.append(f"The checks of {span(rule.title)} match {amount}.")
    return [" ".join([*notes, "Only lines that a pull request adds can fail a check."])]
