"""What was last found in each open pull request and on each default branch."""

from pydantic import Field

from bot.access.audience import audience_of
from bot.base.fingerprints import stamp
from bot.rulebook.model import CachedRepo, identity_of, repo_config
from bot.rules.model import Value
from bot.store.records import OneRecord, Records, org_records, repo_key
from bot.warnings.survey import REACH_VERSION, Imports

KEPT_SECONDS = 30 * 86_400


class CheckedPull(Value):
    head: str
    fails: bool
    description: str
    has_rule_files: bool
    into_default_branch: bool
    stamp: str = ""
    correct_blocks: frozenset[str] = frozenset()
    base: str = ""
    base_commit: str = ""
    # What the result takes from the base, as in `PullReading`. None: it failed before it got there.
    base_files: str | None = None
    follows_base: bool = False

    def stamp_for(self, cached: CachedRepo, org: CachedRepo | None) -> str:
        """Changes when the result might, without anything being pushed to the pull request."""
        parts: list[object] = [repo_config(org, cached.repo).watch]
        parts += [cached.repo.can_merge, cached.repo.can_rebase, cached.repo.default_branch]
        if self.has_rule_files:
            parts += [org and org.config_file and org.config_file.blob, identity_of(cached.repo)]
            parts += [org and org.access]
            for each in filter(None, (cached, org)):
                parts += [audience_of(each.repo), [(f.path, f.blob) for f in each.layer.files]]
        if not self.into_default_branch:  # No other branch is cached, but a push moves this.
            parts.append(cached.repo.updated_at.isoformat())
        return stamp(*parts)


# The result of each open pull request's last check.
checked_pulls = Records(repo_key("review:pulls:{}"), CheckedPull, KEPT_SECONDS)


class Alarm(Value):
    """Something on a default branch that needs a person."""

    path: str  # Empty for the repository as a whole.
    line: int | None = None
    what: str  # Our own words, such as "43 invisible tag characters".
    text: str = ""  # A fingerprint of the hidden text; empty where none could be looked for.


class BranchLook(Value):
    """What the agents' files on a default branch held at one commit."""

    commit: str  # Empty in an empty repository.
    stamp: str
    files: str = ""  # Changes when anything that agents read does.
    alarms: tuple[Alarm, ...] = ()


looks = org_records("review:{}:looks", BranchLook)


class AlreadyRead(Value):
    """What the last look at a default branch found in its files, to save reading them again."""

    imports: Imports = Field(default_factory=dict)
    clean: frozenset[str] = frozenset()  # Fingerprints of the files that hide nothing.


already_read = OneRecord(repo_key(f"review:read:{REACH_VERSION}:{{}}"), AlreadyRead, KEPT_SECONDS)
