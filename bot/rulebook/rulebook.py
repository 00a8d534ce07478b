"""Which rules a repository has, and who may see them. No I/O."""

from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property

from bot.access.audience import Cause, Obstacle, audience_of, obstacle
from bot.forge.models import Repo
from bot.rulebook.model import CachedRepo, ConfigFile, identity_of, org_config
from bot.rules.config import OrgConfig, RepoConfig
from bot.rules.doubts import Doubt, doubts_in, idle_selectors
from bot.rules.headings import heading_key
from bot.rules.layout import SETTINGS_FILE
from bot.rules.merge import Merger, OrgLayer, missing_files
from bot.rules.model import FileReport, Kind, Layer, Rule, RuleFile, TeamRules
from bot.rules.selectors import selects


class Rulebook:
    """What one version of an organisation's `.rules` means for each of its repositories.

    Who reads a private repository is known only after `sync.confirmed`. Until then the answer to
    `may_quote` and `may_name` is no, unless visibility or `share_private` decides.
    """

    def __init__(
        self, source: CachedRepo | None, is_hidden: bool = False, whole: "Rulebook | None" = None
    ) -> None:
        self.source = source
        self.is_hidden = is_hidden  # `.rules` is closed to this audience, but for its public sets.
        self.config = org_config(source)
        self._whole = whole  # Its locks bind, though its text is left out.
        self._just_read: dict[int, Repo] = {}
        missing: OrgLayer = "not_readable" if is_hidden else "not_found"
        self._merger = Merger(source.layer if source else missing, self.config.locked)

    def config_for(self, repo: Repo) -> RepoConfig:
        return self.config.for_repo(repo.name)

    def rules_for(self, cached: CachedRepo, layer: Layer | None = None) -> TeamRules:
        """Merge the repository's rules; with `layer`, as if those were its files."""
        repo, layer = cached.repo, layer or cached.layer
        if self._whole:
            layer = _only_in_force(layer, self._whole.rules_for(cached, layer))
        rules = self._merger.merge(layer, repo.topics, self.config_for(repo).disabled_rules)
        if self.source and self.is_hidden:
            missing = missing_files(self.source.repo.owner.login, "not_readable")
            return rules.model_copy(update={"files": (*missing, *rules.files)})
        if self.source and self.source.config_file and (error := self.source.config_file.error):
            name = self.source.layer.repository
            report = FileReport(
                repository=name, path=SETTINGS_FILE, status="invalid", error=str(error)
            )
            return rules.model_copy(update={"files": (*rules.files, report)})
        return rules

    def inherited_by(self, repo: Repo) -> CachedRepo | None:
        """Return `.rules` with only the rules that the repository gets from it."""
        if self.source is None or self.source.repo.id == repo.id:
            return None
        files = self._merger.inherited(identity_of(repo), self.config_for(repo).disabled_rules)
        layer = self.source.layer.model_copy(update={"files": files})
        return self.source.model_copy(update={"layer": layer})

    def gives_rules_to(self, repo: Repo) -> bool:
        """Does any file that is for this repository hold a rule or a preamble?"""
        files, identity = self.source.layer.files if self.source else (), identity_of(repo)
        return any(file.has_rules and selects(file.document.selector, identity) for file in files)

    def has_private_rules_for(self, repo: Repo) -> bool:
        """Would the repository lose anything if it were given the public sets alone?"""
        inherited = self.inherited_by(repo)
        files = inherited.layer.files if inherited else ()
        has_rules = any(_says_something(file) and not file.document.public for file in files)
        return has_rules or bool(inherited and self.config_for(repo).skills)

    def private_home(self, rule: Rule) -> int | None:
        """Give the id of `.rules` for a rule that only its readers may see."""
        if self.source is None or rule.scope != "org":
            return None
        files = self.source.layer.files
        is_public = any(file.path == rule.source.path and file.document.public for file in files)
        return None if is_public else self.source.repo.id

    def may_override(self, cached: CachedRepo) -> bool:
        """Does the repository use a heading of `.rules`? Much quicker to tell than to merge."""
        return not self._headings.isdisjoint(cached.layer.headings)

    def doubts(self, repos: Sequence[CachedRepo]) -> list[Doubt]:
        """List the selectors and settings that do not work as meant, given all repositories."""
        files = self.source.layer.files if self.source else ()
        known = [identity_of(cached.repo) for cached in repos if cached.layer.scope == "repo"]
        return [*doubts_in(files, self.config), *idle_selectors(files, self.config, known)]

    def for_reader(self, can_read_source: bool) -> "Rulebook":
        """Someone who cannot read `.rules` gets its public sets, and learns nothing of the rest."""
        return self if can_read_source else self._public

    def for_block(self, repo: Repo) -> "Rulebook":
        """Return the rulebook for files committed there, which its whole audience reads."""
        return self.withheld_block if self.withholds(repo) else self

    def quotable_in(self, repo: Repo) -> "Rulebook":
        """Return the rulebook for a comment there. It may be quoted whole."""
        return self.for_reader(not self.withholds(repo))

    def withholds(self, repo: Repo) -> bool:
        """Is there a `.rules` of which only the public sets may be written into the repository?"""
        return self.source is not None and not self.may_quote(repo)

    def may_quote(self, repo: Repo) -> bool:
        """May any text of `.rules` be written into this repository?"""
        return self.obstacle_to_quoting(repo) is None

    def may_name(self, repo: Repo) -> bool:
        """May this repository's name and text be written into `.rules`?"""
        return self.obstacle_to_naming(repo) is None

    def obstacle_to_quoting(self, repo: Repo) -> Obstacle | None:
        return self._obstacle(self.source.repo if self.source else None, repo)

    def obstacle_to_naming(self, repo: Repo) -> Obstacle | None:
        return self._obstacle(repo, self.source.repo if self.source else None)

    def knowing(self, *repos: Repo) -> "Rulebook":
        """Return the same rules, with these repositories as the forge has just described them."""
        newer = copy(self)
        newer._just_read = self._just_read | {repo.id: repo for repo in repos}
        return newer

    @cached_property
    def access_stamp(self) -> tuple[object, ...]:
        """All in `.rules` that decides which of its rules may be written where."""
        if self.source is None:
            return ()
        public = [file.path for file in self.source.layer.files if file.document.public]
        return (
            int(audience_of(self.source.repo)),
            self.source.access,
            self.config.share_private,
            public,
        )

    def _obstacle(self, source: Repo | None, target: Repo | None) -> Obstacle | None:
        if source is None or target is None or self.is_hidden:
            return Obstacle(Cause.UNKNOWN)
        source, target = (self._just_read.get(repo.id, repo) for repo in (source, target))
        if source.org != target.org:
            return Obstacle(Cause.UNKNOWN)
        return obstacle(source, target, self.config.share_private)

    @cached_property
    def _public(self) -> "Rulebook":
        if self.source is None or self.is_hidden:
            return self
        return Rulebook(_public_part(self.source), is_hidden=True)

    @cached_property
    def withheld_block(self) -> "Rulebook":
        """The rulebook for files where `.rules` may not be quoted. Private locks still bind."""
        if self.is_hidden or not self.config.locked:
            return self._public
        return Rulebook(self._public.source, is_hidden=True, whole=self)

    @cached_property
    def _headings(self) -> set[tuple[Kind, str]]:
        return self.source.layer.headings if self.source else set()


HIDDEN = Rulebook(None, is_hidden=True)


def _says_something(file: RuleFile) -> bool:
    """Does it hold more than a title?"""
    opening = file.document.preamble
    is_title = opening.startswith("# ") and "\n" not in opening
    return bool(file.document.sections) or (file.has_rules and not is_title)


def _public_part(source: CachedRepo) -> CachedRepo | None:
    """Keep the public sets, and of the settings what they say about those sets' rules."""
    files = tuple(_published(file) for file in source.layer.files if file.document.public)
    if not files:
        return None
    # The commit would tell when the private rules change.
    layer = source.layer.model_copy(update={"files": files, "commit": None})
    keys, config = {key for _, key in layer.headings}, org_config(source)

    def public(titles: Iterable[str]) -> tuple[str, ...]:
        return tuple(title for title in titles if heading_key(title) in keys)

    settings = OrgConfig(
        locked=public(config.locked),
        disabled_rules=public(config.disabled_rules),
        repos={
            name: RepoConfig(disabled_rules=public(table.disabled_rules))
            for name, table in config.repos.items()
            if "disabled_rules" in table.model_fields_set
        },
    )
    return CachedRepo(repo=source.repo, layer=layer, config_file=ConfigFile(config=settings))


def _published(file: RuleFile) -> RuleFile:
    """Leave out warnings and `sources:` lines, which can name private files and repositories."""
    sections = tuple(rule.model_copy(update={"sources": ""}) for rule in file.document.sections)
    return file.changed(sections=sections, warnings=())


def _only_in_force(layer: Layer, merged: TeamRules) -> Layer:
    """Drop the repository's rules that a lock keeps out of `merged`."""
    in_force = {(rule.kind, rule.title) for rule in merged.rules if rule.scope == "repo"}

    def kept(file: RuleFile) -> RuleFile:
        return file.keeping(lambda rule: (file.kind, rule.title) in in_force)

    return layer.model_copy(update={"files": tuple(map(kept, layer.files))})
