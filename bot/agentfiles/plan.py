"""The files that bring a repository's rules to its agents, as they should be.

The rollout commits them, `rulekeeper agents-md` writes or checks them, and the warning passes them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import field_serializer

from bot.access.audience import is_public
from bot.agentfiles import codex, loading
from bot.agentfiles.checkout import DeveloperClone
from bot.agentfiles.connecting import connect
from bot.agentfiles.connections import Connection
from bot.agentfiles.in_use import AGENTS, agents_in_use, codex_settings
from bot.agentfiles.scoped import remove_scoped, write_scoped
from bot.agentfiles.skills import write_skills
from bot.agentfiles.store import FileNote
from bot.agentfiles.workspace import LeftAlone, PlannedChange, UndoneEdit, Workspace
from bot.base.bounded import bounded
from bot.base.settings import Settings
from bot.forge.ignored import Ignored
from bot.forge.models import Repo
from bot.forge.tree import Tree
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.skills import Skill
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
    targets: tuple[Target, ...] = ()  # By default, the agents that it has files for.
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

    @field_serializer("rules")
    def _with_what_agents_are_not_served(self, team: TeamRules) -> dict[str, Any]:
        return team.model_dump() | {
            "rules": [rule.model_dump() | {"sources": rule.sources} for rule in team.rules],
            "preambles": [each.model_dump() | {"path": each.path} for each in team.preambles],
        }


@dataclass(frozen=True)
class FilePlan:
    changes: tuple[PlannedChange, ...] = ()
    targets: tuple[Target, ...] = ()
    faults: tuple[FileNote, ...] = ()  # Files that cannot be changed safely.
    is_blocked: bool = False  # The block's own file is one of them, so nothing is changed.
    hidden: tuple[FileNote, ...] = ()  # Blocks that Codex will not read.
    cut_off: tuple[FileNote, ...] = ()  # People's text that the changes put out of its reach.
    moved: tuple[FileNote, ...] = ()  # Lines that people added to a block, and that leave it.
    undone: tuple[UndoneEdit, ...] = ()
    skill_notes: tuple[tuple[str, str], ...] = ()  # Skills' folders, and what becomes of each.
    block: str = ""
    old_block: str = ""
    codex_bytes: int = 0  # The most that Codex is given in any folder, beside the rules.
    codex_limit: int = 0  # 0 where it is not in use.

    @classmethod
    def of(cls, space: Workspace, first: str = AGENTS) -> Self:
        return cls(
            changes=tuple(sorted(space.changes.values(), key=lambda c: (c.path != first, c.path))),
            faults=tuple(space.faults),
            moved=tuple(space.moved),
            undone=tuple(space.undone),
            skill_notes=tuple(space.skill_notes.items()),
        )

    @property
    def files(self) -> dict[str, bytes | None]:
        return {change.path: change.after for change in self.changes}

    @property
    def skill_changes(self) -> list[PlannedChange]:
        folders = tuple(folder for folder, _ in self.skill_notes)
        return [change for change in self.changes if change.path.startswith(folders)]

    @property
    def is_only_skills(self) -> bool:
        return len(self.skill_changes) == len(self.changes)

    @property
    def warnings(self) -> tuple[FileNote, ...]:
        return self.hidden or self.cut_off


async def plan_files(
    tree: Tree, inputs: RolloutInputs, wants_first_block: bool = True, only_in: str | None = None
) -> FilePlan:
    """Work out the changes. With `only_in`, that file gets all the rules, and no other changes."""
    # An AGENTS.md that git ignores is a developer's own, who may ask for the block in it.
    ignored = None if only_in or await _is_developers_own(tree) else Ignored(tree)
    space = Workspace(tree, inputs.rules, inputs.forge_url, ignored)
    blocks = [] if only_in else [block.text for _, block in await loading.blocks_kept(space)]
    if not blocks and not wants_first_block:
        return FilePlan()
    old_block, name = next(iter(blocks), ""), only_in or AGENTS
    try:
        if only_in:
            block = await bounded(render_block, inputs.rules, inputs.forge_url)
            await loading.put_block(space, await space.open(only_in), block)
            return FilePlan.of(space)
        targets = inputs.targets or await agents_in_use(space)
        name = await loading.home_name(space, targets)
        plan = await _arrange(space, inputs, name, targets, setup_of(old_block))
        if plan.moved and not inputs.targets and (now := await agents_in_use(space)) != targets:
            # People's lines make AGENTS.md theirs, which must not take a second pull request.
            space = Workspace(tree, inputs.rules, inputs.forge_url, space.ignored)
            plan = await _arrange(space, inputs, name, now, setup_of(old_block))
        return replace(plan, old_block=old_block)
    except LeftAlone as reason:
        fault = FileNote(path=name, message=str(reason))
        return FilePlan(faults=(fault,), is_blocked=True)


async def with_skills(
    plan: FilePlan, tree: Tree, inputs: RolloutInputs, skills: Sequence[Skill]
) -> FilePlan:
    """Add the changes that leave the repository with these shared skills, and no others."""
    space = Workspace(tree, ignored=Ignored(tree))
    targets = plan.targets or inputs.targets or (await agents_in_use(space) if skills else ())
    await write_skills(space, skills, targets)
    added = FilePlan.of(space)
    return replace(
        plan,
        changes=plan.changes + added.changes,
        faults=plan.faults + added.faults,
        undone=plan.undone + added.undone,
        skill_notes=added.skill_notes,
    )


async def _is_developers_own(tree: Tree) -> bool:
    return isinstance(tree, DeveloperClone) and bool(await Ignored(tree).by(AGENTS))


async def _arrange(
    space: Workspace, inputs: RolloutInputs, name: str, agents: tuple[Target, ...], before: Setup
) -> FilePlan:
    targets = tuple(target for target in TARGETS if target in agents)
    home = await space.open(name)
    await loading.block_in(home)
    limit = (await codex_settings(space)).limit if "codex" in targets or not targets else 0

    scoped = await write_scoped(space, inputs.rules, targets, shares_files=not inputs.targets)
    to_connect = targets if inputs.connect else ()
    setup = Setup(targets, bool(to_connect and inputs.connection.url), not inputs.targets)
    if not (inputs.targets or setup.connected or scoped.placed):
        setup = Setup()  # The block is then the same for any agents, and so changes less often.
    block = await bounded(
        render_block, inputs.rules, inputs.forge_url, setup, scoped.pointers, scoped.placed
    )
    is_new = home.content is None
    home = await loading.put_block(space, home, block, within=limit)
    home = await loading.lead_to_hidden_files(space, home, is_new)
    await loading.make_agents_load(space, home, block, targets)
    await connect(space, inputs.connection, to_connect, before.connected_targets)

    hidden = await codex.hiding_places(space, home) if limit else []
    size, cut_off = await codex.longest_reading(space, home)
    return replace(
        FilePlan.of(space, home.path),
        targets=targets,
        hidden=tuple(hidden),
        cut_off=tuple(cut_off) if limit else (),
        block=block,
        codex_bytes=max(1, size - codex.rule_bytes(inputs.rules)),
        codex_limit=limit,
    )


async def plan_removal(tree: Tree, inputs: RolloutInputs) -> FilePlan:
    """Work out the changes that take out all that the bot wrote."""
    space = Workspace(tree, inputs.rules, inputs.forge_url)
    blocks = await loading.blocks_kept(space)
    for name, _ in blocks:
        await loading.take_block_out(space, name, "loses the copy of the rules")
    await loading.remove_loaders(space)
    await remove_scoped(space)
    await write_skills(space, (), ())
    connected = {target for _, block in blocks for target in setup_of(block.text).connected_targets}
    await connect(space, inputs.connection, (), connected)
    return FilePlan.of(space)
