"""Reads a pull request's change from the clone, and runs the checks on it."""

from collections.abc import Sequence

from bot.agentfiles.plan import RolloutInputs, plan_files
from bot.agentfiles.updates import default_branch_tree
from bot.base.bounded import bounded
from bot.base.decoding import to_text
from bot.changes.checking import Breach, check_diff, may_be_generated, without_generated
from bot.changes.clone import Clone
from bot.changes.clones import on_clone
from bot.changes.diff import MAX_FILE_MEGABYTES, pull_diff, texts_of
from bot.changes.unified import FileDiff
from bot.forge.pulls import Pull
from bot.forge.tree import Found
from bot.review.excerpts import CONTEXT_LINES, handwritten
from bot.rulebook.layers import read_rule_files
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.rules.block import render_block
from bot.rules.checks import needs_whole_file
from bot.rules.model import Rule, RuleFile
from bot.services import Services

_TOO_LARGE = (
    f"This file has over {MAX_FILE_MEGABYTES} MiB, so the checks could not be run on it. "
    "Make sure yourself that it keeps to the rules, and then waive this finding."
)


async def run_checks(
    services: Services, cached: CachedRepo, rulebook: Rulebook, pull: Pull, rules: Sequence[Rule]
) -> list[Breach]:
    """Raises `TooCostly` and `TreeTooLarge`."""

    async def check(clone: Clone) -> list[Breach]:
        files, head = (
            await pull_diff(clone, pull.base.sha, pull.head.sha),
            clone.tree(pull.head.sha),
        )
        whole = [f for f in files if f.old_path or not f.is_utf8 or needs_whole_file(rules, f.path)]
        texts = await texts_of(head, [file.path for file in whole if not file.unread])
        found, unread = await bounded(check_diff, rules, cached.layer.scope, files, texts)
        if any(may_be_generated(breach.path) for breach in found):
            proposed = await read_rule_files(head, cached.layer.scope, cached.layer)
            for rule_files in (cached.layer.files, tuple(proposed.files)):
                found = without_generated(found, *await generated(rule_files))
        for path, rule in unread.items():
            entry = await head.entry(path)  # A waiver then covers this version of it alone.
            found.append(Breach(rule, path, 0, entry.sha if entry else "", _TOO_LARGE, "check"))
        return found

    async def generated(files: tuple[RuleFile, ...]) -> tuple[str, dict[str, str]]:
        """Work out what the bot would write for these rule files."""
        layer = cached.layer.model_copy(update={"files": files})
        merged = rulebook.for_block(pull.repo).rules_for(cached, layer)
        inputs = RolloutInputs.of(rulebook, pull.repo, merged, services.settings)
        plan = await plan_files(await default_branch_tree(services, cached), inputs)
        block = plan.block + await bounded(render_block, merged, pull.repo.forge_url)
        return block, {path: to_text(data) for path, data in plan.files.items() if data}

    return await on_clone(services, pull.repo, (pull.base.sha, pull.head.sha), check)


async def files_for_model(services: Services, cached: CachedRepo, pull: Pull) -> list[FileDiff]:
    """Raises `TooCostly` and `TreeTooLarge`."""
    marks = await (await default_branch_tree(services, cached)).read_file(".gitattributes")
    attributes = to_text(marks.data) if isinstance(marks, Found) else ""

    async def read(clone: Clone) -> list[FileDiff]:
        files = await pull_diff(clone, pull.base.sha, pull.head.sha, CONTEXT_LINES)
        paths = [file.path for file in files if file.added and not file.is_binary]
        texts = await texts_of(clone.tree(pull.head.sha), paths)
        return await bounded(handwritten, files, texts, cached.layer.scope, attributes)

    return await on_clone(services, pull.repo, (pull.base.sha, pull.head.sha), read)
