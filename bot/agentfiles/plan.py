"""The files that bring a repository's rules to its agents, as they should be.

The rollout commits them, `rulekeeper agents-md` writes or checks them, and the warning passes them.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import field_serializer

from bot.access.audience import is_public
from bot.agentfiles import loading
from bot.agentfiles.connecting import connect
from bot.agentfiles.connections import Connection
from bot.agentfiles.loading import AGENTS
from bot.agentfiles.scoped import write_scoped
from bot.agentfiles.store import FileNote
from bot.agentfiles.workspace import LeftAlone, OpenedFile, PlannedChange, Workspace
from bot.base.bounded import bounded
from bot.base.settings import Settings
from bot.forge.ignored import Ignored
from bot.forge.models import Repo
from bot.forge.tree import Tree
from bot.rulebook.rulebook import Rulebook
from bot.rules.block import Setup, render_block, setup_of
from bot.rules.config import Target
from bot.rules.model import TeamRules, Value
from bot.rules.native import TARGETS


def connects(book: Rulebook, repo: Repo) -> bool:
    """Whoever clones a public repository gets its hooks, so there only its own table counts."""
    if not is_public(repo):
        return book.config_for(repo).connect
    tables = book.config.repos.items()
    return any(table.connect for name, table in tables if name.lower() == repo.name.lower())


class RolloutInputs(Value):
    """All that decides a repository's files, beside what it has today."""

    rules: TeamRules  # Only those that may be committed there.
    forge_url: str
    connection: Connection
    targets: tuple[Target, ...] = ()
    connect: bool = False

    @classmethod
    def of(cls, book: Rulebook, repo: Repo, rules: TeamRules, settings: Settings) -> Self:
        return cls(
            rules=rules,
            forge_url=repo.forge_url,
            connection=Connection.of(repo, settings),
            targets=book.config_for(repo).targets,
            connect=connects(book, repo),
        )

    @property
    def setup(self) -> Setup:
        targets = tuple(target for target in TARGETS if target in self.targets)
        return Setup(targets, connected=bool(targets) and self.connect)

    @field_serializer("rules")
    def _with_what_agents_are_not_served(self, team: TeamRules) -> dict[str, Any]:
        return team.model_dump() | {
            "rules": [rule.model_dump() | {"sources": rule.sources} for rule in team.rules],
            "preambles": [each.model_dump() | {"path": each.path} for each in team.preambles],
        }


@dataclass(frozen=True)
class FilePlan:
    changes: tuple[PlannedChange, ...] = ()
    faults: tuple[FileNote, ...] = ()  # Files that cannot be changed safely.
    hidden: tuple[FileNote, ...] = ()  # Blocks that some agents will not read.
    doubled: tuple[FileNote, ...] = ()  # Files through which an agent gets the block twice.
    block: str = ""
    old_block: str = ""
    watched: frozenset[str] = frozenset()  # The root's entries on which all this depends.

    @property
    def files(self) -> dict[str, bytes | None]:
        return {change.path: change.after for change in self.changes}

    @property
    def warnings(self) -> tuple[FileNote, ...]:
        return (*self.hidden, *self.doubled)

    @property
    def is_blocked(self) -> bool:
        return any(note.path == AGENTS for note in self.faults)


async def plan_files(
    tree: Tree, order: RolloutInputs, wants_first_block: bool = True, minds_ignored: bool = True
) -> FilePlan:
    """Work out the changes. If AGENTS.md cannot take the block, there are none."""
    ignored = Ignored(tree) if minds_ignored else None
    space = Workspace(tree, order.rules, ignored)
    blocks = [block.text for _, block in await loading.blocks_kept(space)]
    if not blocks and not wants_first_block:
        return FilePlan(watched=frozenset(space.watched))
    before = setup_of(blocks[0]) if blocks else Setup()
    try:
        space.faults.clear()
        wanted = await _arrange(space, order, before)
        return replace(wanted, old_block=blocks[0] if blocks else "")
    except LeftAlone as reason:
        fault = FileNote(path=AGENTS, message=str(reason))
        return FilePlan(faults=(fault,), watched=frozenset(space.watched))


async def _arrange(space: Workspace, order: RolloutInputs, before: Setup) -> FilePlan:
    setup, rules = order.setup, order.rules
    targets = setup.targets
    home = await space.open(AGENTS)
    await loading.block_in(home)
    is_new = home.content is None
    reached = await _reachable(space, home, targets)
    pointers: list[str] = []
    if targets or before.targets:
        scoped = await write_scoped(space, rules, order.forge_url, targets)
        pointers = scoped.pointers
    if targets:
        always = [r for r in rules.rules if not r.paths]
        rules = rules.model_copy(update={"rules": (*always, *scoped.unplaced)})
    block = await bounded(render_block, rules, order.forge_url, setup, pointers)

    home = await loading.lead_to_hidden_files(space, await space.open(AGENTS), is_new)
    home = await loading.put_block(space, home, block, for_codex="codex" in targets)
    for target in reached:
        try:
            await loading.make_it_load(space, home, block, target, targets)
        except LeftAlone as reason:
            space.leave(loading.OVERRIDE if target == "codex" else loading.CLAUDE_FILES[0], reason)
    if "claude" in before.targets and "claude" not in targets:
        await loading.remove_loader(space)
    await loading.copy_for_claude(space, home, block, may_add=not targets)
    if "codex" not in targets:
        await _keep_override_current(space, home, block)
    await connect(space, order.connection, setup.connected_targets, before.connected_targets)
    hidden = await loading.hiding_places(space, home, targets)
    return FilePlan(
        changes=tuple(sorted(space.changes.values(), key=lambda c: (c.path != home.path, c.path))),
        faults=tuple(space.faults),
        hidden=tuple(hidden),
        doubled=tuple(await loading.doubled(space, home, targets)),
        block=block,
        watched=frozenset(space.watched),
    )


async def _reachable(space: Workspace, home: OpenedFile, targets: Sequence[Target]) -> list[Target]:
    reached = []
    for target in targets:
        if obstacle := await loading.loading_obstacle(space, home, target, targets):
            space.leave(obstacle.path, obstacle.message)
        else:
            reached.append(target)
    return reached


async def _keep_override_current(space: Workspace, home: OpenedFile, block: str) -> None:
    """A block that Codex got while it was a target must not go stale."""
    with suppress(LeftAlone):
        override = await space.peek(loading.OVERRIDE)
        if override.path != home.path and await loading.block_in(override):
            await loading.put_block(space, await space.open(loading.OVERRIDE), block)
