"""Plans a repository's agent files from what the bot has cached of its default branch."""

from bot.agentfiles.plan import RolloutInputs, plan_files
from bot.agentfiles.policy import Policy, has_invalid_rules
from bot.forge.tree import ForgeTree
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_listings
from bot.rules.model import Layer
from bot.services import Services


async def default_branch_tree(services: Services, cached: CachedRepo) -> ForgeTree:
    known = await load_listings(services.redis, cached.repo.id)
    return ForgeTree(services.forge, cached.repo, cached.layer.commit or "", known)


async def files_for_rules(
    services: Services, cached: CachedRepo, rulebook: Rulebook, layer: Layer
) -> tuple[dict[str, bytes | None], frozenset[int]]:
    """Work out the changes to the generated files if `layer` were the repository's rule files.

    Also returns the ids of the other repositories whose text they hold. There are no changes
    where the rollout has work of its own to do first, or would have to warn of something.
    """
    policy, repo = Policy(rulebook.source), cached.repo
    if policy.skip(cached) or has_invalid_rules(layer):
        return {}, frozenset()
    policy = await policy.confirmed(services, repo)
    if policy.is_held(cached):
        return {}, frozenset()
    tree, book = await default_branch_tree(services, cached), policy.rulebook.for_block(repo)
    now, then = (
        RolloutInputs.of(rulebook, repo, book.rules_for(cached, each), services.settings)
        for each in (cached.layer, layer)
    )
    today = await plan_files(tree, now)
    if today.changes or not today.old_block:
        return {}, frozenset()
    plan = await plan_files(tree, then)
    if plan.warnings or not plan.changes:
        return {}, frozenset()
    return plan.files, policy.sources_of_block(repo)
