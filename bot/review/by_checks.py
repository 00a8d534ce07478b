"""Runs the checks on a pull request, and says which could not be run."""

from collections.abc import Sequence
from functools import partial

from bot.agentfiles.plan import RolloutInputs, plan_files
from bot.agentfiles.updates import default_branch_tree
from bot.base.bounded import TooCostly, bounded
from bot.base.decoding import to_text
from bot.changes.checking import Breach, check_diff, may_be_generated, needs_text, without_generated
from bot.changes.clone import Clone
from bot.changes.diff import diff_in_parts, link_targets, texts_of
from bot.changes.merges import merge
from bot.changes.unified import FileDiff
from bot.findings.model import ChecksResult
from bot.forge.tree import Tree
from bot.review.pulls import MAX_FINDINGS, PullReview
from bot.rulebook.layers import read_rule_files
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.rules.block import render_block
from bot.rules.model import Layer, Rule, RuleFile

_TOO_LARGE = (
    "The checks could not be run on this file, since it or the pull request is too large. "
    "Make sure yourself that it keeps to the rules, and then waive this finding."
)


async def run_checks(review: PullReview) -> tuple[ChecksResult, list[Breach] | None]:
    """Give what the status must say, and the breaches unless a limit stopped the checks."""
    rules = [rule for rule in review.rules if rule.checks]
    try:
        found = await review.on_clone(partial(_breaches, review, rules)) if rules else []
        failure = await _why_some_cannot_run(review)
    except TooCostly as error:
        failure = f"Too large to check: it takes {error.limit}. Split this pull request."
        return ChecksResult(failure=failure), None
    if len(found) > MAX_FINDINGS:
        failure = f"{len(found):,} lines break a rule. The first {MAX_FINDINGS} are listed."
    result = ChecksResult(
        has_checks=bool(rules), has_findings=bool(found), failure=failure, note=_left_out(review)
    )
    return result, found


def with_unread_checks(rulebook: Rulebook, cached: CachedRepo) -> list[str]:
    """Name the invalid files, of the repository and of `.rules`, whose checks cannot run."""
    layers = [each.layer for each in (cached, rulebook.inherited_by(cached.repo)) if each]
    return [f"{path} of {each.repository}" for each in layers for path in each.with_unread_checks]


async def _breaches(review: PullReview, rules: Sequence[Rule], clone: Clone) -> list[Breach]:
    pull, layer = review.pull, review.cached.layer
    head, found = clone.tree(pull.head.sha), []
    async for files in diff_in_parts(clone, pull.base.sha, pull.head.sha):
        found += await _in_files(rules, layer, head, files) if files else []
    if any(may_be_generated(breach.path) for breach in found):
        for rule_files in (layer.files, (await read_rule_files(head, layer.scope, layer)).files):
            found = without_generated(found, *await _generated(review, rule_files))
    return found


async def _in_files(
    rules: Sequence[Rule], layer: Layer, head: Tree, files: list[FileDiff]
) -> list[Breach]:
    # A link gives its target a second name, so it is checked as a copy of that.
    links = await link_targets(head, files)
    files = [file for file in files if file.path not in links]
    files += [FileDiff(link, old_path=target) for link, target in links.items()]
    whole = [f.path for f in files if not f.unread and needs_text(rules, layer.scope, f)]
    texts = await texts_of(head, {links.get(path, path) for path in whole})
    texts |= {link: texts[target] for link, target in links.items() if target in texts}
    found, unread = await bounded(check_diff, rules, layer.scope, files, texts)
    for path, rule in unread.items():
        entry = await head.entry(path)  # A waiver then covers this version of it alone.
        found.append(Breach(rule, path, 0, entry.sha if entry else "", _TOO_LARGE, "check"))
    return found


async def _generated(review: PullReview, files: tuple[RuleFile, ...]) -> tuple[str, dict[str, str]]:
    """Work out the block and the other files that the bot would write for these rule files."""
    services, cached, repo = review.services, review.cached, review.pull.repo
    layer = cached.layer.model_copy(update={"files": files})
    merged = review.rulebook.for_block(repo).rules_for(cached, layer)
    inputs = RolloutInputs.of(review.rulebook, repo, merged, services.settings)
    plan = await plan_files(await default_branch_tree(services, cached), inputs)
    block = plan.block + await bounded(render_block, merged, repo.forge_url)
    return block, {path: to_text(data) for path, data in plan.files.items() if data}


async def _why_some_cannot_run(review: PullReview) -> str:
    """An invalid file with checks fails every pull request but one that mends such a file."""
    pull, own = review.pull, review.cached.layer

    async def mends_one(clone: Clone) -> bool:
        landing = await merge(clone, pull.base.sha, pull.head.sha)
        merged = await read_rule_files(clone.tree(landing.tree), own.scope, own)
        return not set(own.with_unread_checks).issubset(merged.with_unread_checks)

    invalid = with_unread_checks(review.quotable, review.cached)
    may_mend = own.with_unread_checks and pull.base.ref == pull.repo.default_branch
    if not invalid or (may_mend and await review.on_clone(mends_one)):
        return ""
    return f"The checks in {invalid[0]} cannot run: that file is invalid on its default branch."


def _left_out(review: PullReview) -> str:
    whole, quotable, cached = review.rulebook, review.quotable, review.cached
    run = {rule.id for rule in review.rules}
    lacking = (rule for rule in whole.rules_for(cached).rules if rule.id not in run)
    has_invalid = with_unread_checks(whole, cached) != with_unread_checks(quotable, cached)
    if has_invalid or any(rule.checks or review.uses_model for rule in lacking):
        return "Some shared rules were not run, since they may not be quoted here."
    files = [file for each in (cached, quotable.source) if each for file in each.layer.files]
    if any(file.document.error and not file.document.last_valid for file in files):
        return "An invalid rule file on the default branch was not run."
    return ""
