"""What is stored about a repository."""

import hashlib

from bot.forge.models import Repo
from bot.rules.config import OrgConfig, RepoConfig
from bot.rules.layout import RULES_REPO
from bot.rules.model import Layer, Problem, Scope, Value
from bot.rules.selectors import Identity


class ConfigFile(Value):
    """`rulekeeper.toml`. With an error, `config` is the last valid one in the branch's history."""

    blob: str | None = None
    config: OrgConfig = OrgConfig()
    error: Problem | None = None
    parser: int = 0  # The `PARSER_VERSION` that read it.


class CachedRepo(Value):
    repo: Repo  # As the bot last saw it. Read it again before deciding who may see what.
    layer: Layer
    config_file: ConfigFile | None = None  # Only `.rules` has one.
    access: str = ""  # For `.rules`: changes when its teams or collaborators do.

    def stored(self) -> str:
        """Write it for Redis. Defaults are a third of a small repository, and are left out."""
        return self.model_dump_json(exclude_defaults=True)

    @property
    def version(self) -> str:
        # `updated_at` also moves with pushes to other branches, which change nothing.
        content = self.model_dump_json(exclude={"repo": {"updated_at"}})
        return hashlib.sha256(content.encode()).hexdigest()[:16]


def scope_of(repo: Repo) -> Scope:
    return "org" if repo.name.lower() == RULES_REPO else "repo"


def identity_of(repo: Repo) -> Identity:
    return Identity(repo.name, repo.topics)


def org_config(org_rules: CachedRepo | None) -> OrgConfig:
    return org_rules.config_file.config if org_rules and org_rules.config_file else OrgConfig()


def repo_config(org_rules: CachedRepo | None, repo: Repo) -> RepoConfig:
    return org_config(org_rules).for_repo(repo.name)
