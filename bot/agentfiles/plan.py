"""The files that bring a repository's rules to its agents, as they should be.

The rollout commits them, `rulekeeper agents-md` writes or checks them, and the warning passes them.
"""

from collections.abc import Collection, Sequence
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
from bot.agentfiles.workspace import FilePlan, LeftAlone, Workspace
from bot.base.bounded import bounded
from bot.base.settings import Settings
from bot.forge.ignored import Ignored
from bot.forge.models import Repo
from bot.forge.tree import Tree
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.skills import Skill
from bot.rules.block import Setup, render_block, setup_of
from bot.rules.config import TARGETS, Target
from bot.rules.model import TeamRules, Value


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


async def plan_files(
    tree: Tree,
    inputs: RolloutInputs,
    wants_first_block: bool = True,
    skills: Sequence[Skill] | None = None,
) -> FilePlan:
    """Work out the changes. With `skills`, the repository is left with those shared ones alone."""
    # An AGENTS.md that git ignores is a developer's own, who may ask for the block in it.
    is_local = isinstance(tree, DeveloperClone) and await Ignored(tree).by(AGENTS)
    space = Workspace(tree, inputs.rules, inputs.forge_url, None if is_local else Ignored(tree))
    old_block = next((block.text for _, block in await loading.blocks_kept(space)), "")
    if old_block or wants_first_block:
        targets = inputs.targets or await agents_in_use(space)
        await _plan_rules(space, inputs, targets, old_block)
        # People's lines make AGENTS.md theirs, which must not take a second pull request.
        if space.plan.moved and not inputs.targets:
            targets, space.plan = await agents_in_use(space), FilePlan()
            await _plan_rules(space, inputs, targets, old_block)
    else:
        space.plan = FilePlan()  # A fault matters only where the rules are wanted.
    if skills is not None:
        targets = space.plan.targets or inputs.targets
        await write_skills(space, skills, targets or (await agents_in_use(space) if skills else ()))
    space.plan.watched = tuple(sorted(space.read_through))
    return space.plan


async def _plan_rules(
    space: Workspace, inputs: RolloutInputs, agents: Collection[Target], old_block: str
) -> None:
    plan = space.plan
    plan.old_block, plan.targets = old_block, tuple(each for each in TARGETS if each in agents)
    name = await loading.home_name(space)
    try:
        home = await space.open(name)
        await loading.block_in(home)
        if "codex" in agents or not agents:
            plan.codex_limit = (await codex_settings(space)).limit
        plan.home, plan.block = home.path, await _block_and_scoped_files(space, inputs)
        await loading.write_blocks(space, home)
    except LeftAlone as reason:
        space.give_up(name, reason)
        return
    to_connect = plan.targets if inputs.connect else ()
    await connect(space, inputs.connection, to_connect, setup_of(old_block).connected_targets)
    await codex.note_what_is_unread(space, await space.peek(name))


async def _block_and_scoped_files(space: Workspace, inputs: RolloutInputs) -> str:
    """Write the files for rules with `paths:`, and give the block that has the other rules."""
    targets, are_found = space.plan.targets, not inputs.targets
    pointers, placed = await write_scoped(space, shares_files=are_found)
    setup = Setup(targets, bool(targets and inputs.connect and inputs.connection.url), are_found)
    if are_found and not (setup.connected or placed):
        setup = Setup()  # The block is then the same for any agents, and so changes less often.
    return await bounded(render_block, inputs.rules, inputs.forge_url, setup, pointers, placed)


async def plan_one_file(tree: Tree, inputs: RolloutInputs, name: str) -> FilePlan:
    """Work out the change that gives this file all the rules, and touches no other."""
    space = Workspace(tree, inputs.rules, inputs.forge_url)
    space.plan.block = await bounded(render_block, inputs.rules, inputs.forge_url)
    try:
        await loading.put_block(space, await space.open(name))
    except LeftAlone as reason:
        space.give_up(name, reason)
    return space.plan


async def plan_removal(tree: Tree, rules: TeamRules, forge_url: str) -> FilePlan:
    """Work out what takes out all that the bot wrote. `rules` help to tell that from people's."""
    space = Workspace(tree, rules, forge_url, plan=FilePlan(home=AGENTS))
    blocks = await loading.blocks_kept(space)
    for name, _ in blocks:
        await loading.take_block_out(space, name, "loses the copy of the rules")
    await loading.remove_loaders(space)
    await remove_scoped(space)
    await write_skills(space, (), ())
    connected = {target for _, block in blocks for target in setup_of(block.text).connected_targets}
    await connect(space, Connection(url=""), (), connected)
    return space.plan
