"""What Codex will not read: it joins the files from the root down, and cuts off the rest."""

import posixpath
from collections.abc import Iterator, Mapping, Sequence
from pathlib import PurePosixPath
from typing import NamedTuple

from redis.asyncio import Redis

from bot.agentfiles.in_use import AGENTS, OVERRIDE, is_borrowed
from bot.agentfiles.loading import block_in
from bot.agentfiles.policy import Policy
from bot.agentfiles.store import BlockState, FileNote, block_states
from bot.agentfiles.workspace import OpenedFile, Workspace
from bot.forge.models import Repo
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_root
from bot.rulebook.withheld import withheld
from bot.rules.agent_files import CODEX_BYTES
from bot.rules.block import START
from bot.rules.model import TeamRules
from bot.rules.splice import Block

_POINTER_BYTES = 140

_FRAME_BYTES = 400  # A block without its rules.


def rule_bytes(rules: TeamRules) -> int:
    """Estimate the rules' share of a block. Rendering one for every repository takes too long."""
    texts = [preamble.text for preamble in rules.preambles]
    texts += [f"## {rule.title}\n\n{rule.body}" for rule in rules.rules if not rule.paths]
    scopes = {frozenset(rule.paths) for rule in rules.rules if rule.paths}
    return sum(len(text.encode()) + 2 for text in texts) + _POINTER_BYTES * len(scopes)


def ends_of(sizes: Mapping[str, int]) -> dict[str, int]:
    """Give the size of each file that Codex reads among these, together with those above it."""
    read = {
        PurePosixPath(path).parent: path
        for name in (AGENTS, OVERRIDE)
        for path in sizes
        if posixpath.basename(path) == name
    }
    return {
        path: sum(sizes[read[each]] for each in (folder, *folder.parents) if each in read)
        for folder, path in read.items()
    }


async def note_what_is_unread(space: Workspace, home: OpenedFile) -> None:
    """Record in the plan how much Codex is given, and what of it lies past its limit."""
    plan, override = space.plan, await space.peek(OVERRIDE)
    root = override if override.data.strip() else home
    files = await space.all_files()
    nested = {p: size for p, size in files.items() if "/" in p and not is_borrowed(p, files)}
    totals = ends_of({AGENTS: len(root.data)} | nested)
    totals = {root.name: totals.pop(AGENTS)} | totals  # Its name may be another.
    plan.codex_bytes = max(1, max(totals.values()) - rule_bytes(space.rules))
    if plan.codex_limit:
        plan.hidden = tuple(_hiding_places(home, await block_in(home), root, plan.codex_limit))
        change = plan.by_path.get(root.path)
        growth = len(root.data) - len(change.before or b"") if change else 0
        plan.cut_off = tuple(_cut_off(root, totals, growth, plan.codex_limit))


def _hiding_places(
    home: OpenedFile, block: Block | None, root: OpenedFile, limit: int
) -> Iterator[FileNote]:
    if block and START.encode() not in root.data:
        message = f"is read by Codex in place of `{AGENTS}`, so Codex will not see the rules"
        yield FileNote(path=OVERRIDE, message=message)
    if block and block.end_byte > limit:
        message = (
            f"holds the rules up to byte {block.end_byte:,}, "
            f"and Codex reads only the first {limit:,}. Shorten the rules, or move them up"
        )
        yield FileNote(path=home.name, message=message)


def _cut_off(
    root: OpenedFile, totals: dict[str, int], growth: int, limit: int
) -> Iterator[FileNote]:
    past = [path for path, total in totals.items() if total > limit]
    if past and growth > 0:
        where = "with the files above it, " if past[0] != root.name else ""
        others = f" The same holds for {len(past) - 1:,} more such files." if len(past) > 1 else ""
        message = (
            f"is too long for Codex with the rules: {where}it ends {totals[past[0]] - limit:,} "
            f"bytes past the {limit:,} that Codex reads, and this change adds {growth:,}.{others} "
            "To have all of it read, shorten it, or raise `project_doc_max_bytes` for Codex"
        )
        yield FileNote(path=past[0], message=message)


class Oversize(NamedTuple):
    repo: Repo
    size: int  # About how many bytes of instructions Codex would be given.
    limit: int


async def past_size_limit(
    redis: Redis, repos: Sequence[CachedRepo], rulebook: Rulebook, before: Rulebook | None = None
) -> list[Oversize]:
    """List an organisation's repositories that are past a limit with these rules.

    It needs only stored data. With `before`, only those that are within it under those rules.
    """
    if not repos:
        return []
    states = await block_states(redis, repos[0].repo.org).all()
    barred = {each.repo.id for each in await withheld(redis, rulebook, repos)}
    policy, found = Policy(rulebook.source), []
    for cached in repos:
        targets = rulebook.config_for(cached.repo).targets or ("codex",)
        if cached.layer.scope == "repo" and "codex" in targets and not policy.skip(cached):
            other, limit = await _other_text(redis, cached, states.get(cached.repo.id))
            book = rulebook.withheld_block if cached.repo.id in barred else rulebook
            size = other + rule_bytes(book.rules_for(cached))
            if 0 < limit < size:
                found.append(Oversize(cached.repo, size, limit))
    earlier = await past_size_limit(redis, repos, before) if before and found else []
    known = {each.repo.id for each in earlier}
    return [each for each in found if each.repo.id not in known]


async def _other_text(
    redis: Redis, cached: CachedRepo, state: BlockState | None
) -> tuple[int, int]:
    """Give the size of what Codex reads beside the rules, and its limit there, or 0 for none."""
    if state and state.codex_bytes:
        return state.codex_bytes, state.codex_limit
    root = await load_root(redis, cached)
    entry = root.get(OVERRIDE) or root.get(AGENTS)
    return _FRAME_BYTES + (entry.size if entry else 0), CODEX_BYTES
