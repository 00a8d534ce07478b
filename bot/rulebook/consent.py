"""The one way to the language model: only with text that rulekeeper.toml lets it read."""

from bot.forge.models import Repo
from bot.model.budget import DailyBudget, Purpose
from bot.model.client import Lane, ModelClient
from bot.rulebook.model import CachedRepo, repo_config
from bot.rulebook.sync import org_rules
from bot.services import Services


def may_read(rules_repo: CachedRepo | None, *repos: Repo) -> bool:
    """May a model read the reviews and rules of all these repositories?

    The organisation's rules are the text of `.rules`.
    """
    return all(repo_config(rules_repo, repo).model for repo in repos)


def model_for(
    services: Services, purpose: Purpose, rules_repo: CachedRepo | None, repo: Repo, *others: Repo
) -> ModelClient | None:
    """Return a client, if a model is set up and may read every repository in the prompts.

    For a review, `repo` gives its code and needs `model_review`. All else needs `model`.
    """

    def allows(rules: CachedRepo | None) -> bool:
        if purpose == "review":
            return repo_config(rules, repo).model_review and may_read(rules, *others)
        return may_read(rules, repo, *others)

    async def still_allows() -> bool:  # A backfill can take hours, and must stop when told to.
        return allows(await org_rules(services, repo.org))

    if not services.settings.model_url or not allows(rules_repo):
        return None
    # People wait for a review, so it has slots of its own.
    lane = services.shared(_review_lane if purpose == "review" else _open_lane)
    return ModelClient(services.settings, _budget(services, purpose), lane, still_allows)


async def has_budget(services: Services, purpose: Purpose) -> bool:
    """Is a model set up, with tokens left today for this purpose?"""
    return bool(services.settings.model_url) and not await _budget(services, purpose).is_spent()


def _budget(services: Services, purpose: Purpose) -> DailyBudget:
    return DailyBudget(services.redis, purpose, services.settings.model_tokens_per_day)


def _open_lane(services: Services) -> Lane:
    lane = Lane(services.settings)
    services.cleanup.push_async_callback(lane.endpoint.close)
    return lane


def _review_lane(services: Services) -> Lane:
    return _open_lane(services)
