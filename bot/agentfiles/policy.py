"""Whether a repository gets a block, and which rules that block may hold."""

from enum import Enum
from functools import cached_property

from bot.forge.models import Repo
from bot.rulebook.model import CachedRepo, org_config, scope_of
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.sync import confirmed
from bot.rules.layout import SETTINGS_FILE
from bot.rules.model import Layer, TeamRules
from bot.services import Services


class Skip(Enum):
    """Why a repository gets no pull request, and what would change that."""

    TURNED_OFF = f"`agents_md` is off for it. To include it, set it to `true` in `{SETTINGS_FILE}`."
    NO_ACCESS = "The bot may not push there. To include it, give the bot write access."
    NO_PULLS = "Pull requests are off. To include it, enable them in the repository's settings."
    MIRROR = "A mirror takes no pull requests."
    ARCHIVED = "An archived repository takes no pull requests."
    EMPTY = "It is empty. It is included from its first commit."


def cannot_write(cached: CachedRepo) -> Skip | None:
    repo = cached.repo
    reasons = {
        Skip.ARCHIVED: repo.archived,
        Skip.MIRROR: repo.mirror,
        Skip.NO_PULLS: not repo.has_pull_requests,
        Skip.NO_ACCESS: not repo.permissions.push,
        Skip.EMPTY: cached.layer.commit is None,
    }
    return next((skip for skip, applies in reasons.items() if applies), None)


def has_rules(layer: Layer) -> bool:
    return any(file.has_rules for file in layer.files)


def has_invalid_rules(layer: Layer) -> bool:
    """Is a file invalid whose rules are missing for that reason?"""
    return any(
        file.format != "trigger" and file.document.error and not file.document.last_valid
        for file in layer.files
        # A set with no valid version has never given a rule, unless a limit cut it off.
        if file.format != "set" or file.blob is None
    )


class Policy:
    """What one version of `.rules` means for the blocks of the organisation's repositories."""

    def __init__(self, org_rules: CachedRepo | None, rulebook: Rulebook | None = None) -> None:
        self.org_rules = org_rules
        self.rulebook = rulebook or Rulebook(org_rules)
        self.config = org_config(org_rules)

    @cached_property
    def version(self) -> str:
        return self.org_rules.version if self.org_rules else ""

    async def confirmed(self, services: Services, repo: Repo) -> "Policy":
        """Ask the forge who reads the repository. Until then, private rules count as withheld."""
        return Policy(self.org_rules, await confirmed(services, self.rulebook, repo))

    @property
    def is_on_anywhere(self) -> bool:
        return any(table.agents_md for table in (self.config, *self.config.repos.values()))

    def is_on(self, repo: Repo, as_if_on: bool = False) -> bool:
        """`as_if_on` stands in for the organisation's setting, not for a repository's own."""
        exceptions = self.config.exceptions_for(repo.name)
        return bool(exceptions.get("agents_md", as_if_on or self.config.agents_md))

    def skip(self, cached: CachedRepo, as_if_on: bool = False) -> Skip | None:
        if not self.is_on(cached.repo, as_if_on):
            return Skip.TURNED_OFF
        return cannot_write(cached)

    def rules_to_commit(self, cached: CachedRepo) -> TeamRules:
        return self.rulebook.for_block(cached.repo).rules_for(cached)

    def skills_for(self, repo: Repo) -> list[str]:
        """Name its skills. A skill has no public form, so it is withheld with the private rules."""
        gets_none = scope_of(repo) == "org" or self.rulebook.withholds(repo)
        return [] if gets_none else sorted(set(self.config.for_repo(repo.name).skills))

    def sources_of_block(self, repo: Repo) -> frozenset[int]:
        """Give the id of `.rules`, if the repository's block holds text that is not public."""
        source = self.org_rules
        if (
            source
            and (has_rules(source.layer) or self.skills_for(repo))
            and not self.rulebook.withholds(repo)
        ):
            return frozenset({source.repo.id})
        return frozenset()

    def wants_first_block(self, cached: CachedRepo) -> bool:
        """`.rules` holds no code to work on, so there only an existing block is kept current."""
        return cached.layer.scope == "repo" and (
            has_rules(cached.layer)
            or self.rulebook.for_block(cached.repo).gives_rules_to(cached.repo)
        )

    def is_held(self, cached: CachedRepo) -> bool:
        """Has an invalid file dropped out? A typo must not be rolled out as a removal."""
        if has_invalid_rules(cached.layer):
            return True
        source = self.org_rules
        if source and self.rulebook.withholds(cached.repo):
            # An invalid set is not public, even if its last valid version was.
            return any(f.format == "set" and f.document.last_valid for f in source.layer.files)
        return source is not None and has_invalid_rules(source.layer)
