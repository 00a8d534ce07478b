"""The changes to AGENTS.md and the other generated files that a proposal brings with it."""

from collections.abc import Mapping

from bot.agentfiles.updates import default_branch_tree, files_for_rules
from bot.base.bounded import bounded
from bot.base.fingerprints import fingerprint
from bot.rulebook.model import CachedRepo, repo_config
from bot.rulebook.rulebook import Rulebook
from bot.rules.model import Document, RuleFile
from bot.rules.parse import parse
from bot.services import Services


async def generated_files(
    services: Services,
    cached: CachedRepo,
    rules_repo: CachedRepo | None,
    changed: Mapping[str, bytes | None],
) -> tuple[dict[str, bytes | None], frozenset[int]]:
    """Work them out from the changed rule files. Also returns whose text they would hold."""
    if cached.layer.scope == "org" or not repo_config(rules_repo, cached.repo).agents_md:
        return {}, frozenset()
    base = await default_branch_tree(services, cached)

    async def after(file: RuleFile) -> RuleFile:
        entry = (await base.resolve(file.path)).entry if file.blob else None
        path = entry.path if entry else file.path  # Changes are by real paths, after any link.
        if path not in changed:
            return file
        if (data := changed[path]) is None:
            return file.model_copy(update={"blob": None, "document": Document()})
        document = await bounded(parse, data, file.format, file.kind, "repo")
        return file.model_copy(update={"blob": fingerprint(data), "document": document})

    files = tuple([await after(file) for file in cached.layer.files])
    layer = cached.layer.model_copy(update={"files": files})
    copies, sources = await files_for_rules(services, cached, Rulebook(rules_repo), layer)
    return copies, sources if copies else frozenset()
