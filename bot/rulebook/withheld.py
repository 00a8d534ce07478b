"""Says which repositories are not given the private rules of `.rules`, and how to change that."""

from collections.abc import Sequence
from typing import NamedTuple

from redis.asyncio import Redis

from bot.access.audience import Cause, Obstacle
from bot.forge.models import Repo
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import obstacles
from bot.rules.layout import RULES_REPO

_PUBLISH = "move harmless rules to a file in `rules/` that has `public: true` in its frontmatter"
# Why, and how to allow it. Neither names a repository, a team or a person.
ADVICE = {
    Cause.MORE_OPEN: (
        f"A public repository is open to people who cannot read `{RULES_REPO}`.",
        f"To change that, {_PUBLISH}.",
    ),
    Cause.TEAMS: (
        f"A team has access there, but not to the code of `{RULES_REPO}`.",
        f"Run `rulekeeper install` again, or add its members to a team that reads `{RULES_REPO}`.",
    ),
    Cause.PEOPLE: (
        f"Someone has access there who, as far as the bot can tell, cannot read `{RULES_REPO}`.",
        f"Add them to `{RULES_REPO}` as a collaborator who can read, or {_PUBLISH}.",
    ),
    Cause.UNKNOWN: (
        "The forge does not tell the bot who has access there.",
        "Give the bot write access there.",
    ),
}


class Withheld(NamedTuple):
    repo: Repo
    obstacle: Obstacle

    @property
    def advice(self) -> str:
        return " ".join(ADVICE[self.obstacle.cause])


async def withheld(redis: Redis, rulebook: Rulebook, repos: Sequence[CachedRepo]) -> list[Withheld]:
    """List the repositories in which the bot leaves out some of the organisation's rules.

    It calls no forge. A private repository is listed if `confirmed` found an obstacle last time.
    """
    found = await known_obstacles(redis, rulebook, [cached.repo for cached in repos])
    return [each for each in found if rulebook.has_private_rules_for(each.repo)]


async def known_obstacles(
    redis: Redis, rulebook: Rulebook, repos: Sequence[Repo]
) -> list[Withheld]:
    """The same, whether or not `.rules` has a private rule for the repository."""
    if rulebook.source is None:
        return []
    remembered, found = await obstacles(redis, rulebook.source.repo.org).all(), []
    for repo in repos:
        obstacle = rulebook.obstacle_to_quoting(repo)
        if obstacle and obstacle.cause == Cause.UNKNOWN:
            obstacle = remembered.get(repo.id)
            if obstacle and obstacle.cause == Cause.MORE_OPEN:  # It has turned private since.
                continue
        if obstacle:
            found.append(Withheld(repo, obstacle))
    return found
