"""When each rule came into force, read from the default branch so that it outlives Redis."""

import asyncio
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import Any

from bot.base.fingerprints import stamp
from bot.evidence.model import REVIEWS_KEPT
from bot.forge.client import Forge, repo_route
from bot.forge.models import Repo
from bot.forge.pulls import Pull
from bot.forge.repos import BARE_COMMITS, Commit, default_branch_commit, file_history
from bot.forge.tree import ForgeTree
from bot.report.lineage import Lineage, advance
from bot.rulebook.layers import read_layer
from bot.rulebook.model import CachedRepo
from bot.rulebook.store import load_listings
from bot.rules.layout import SET_FOLDERS, SLOTS
from bot.rules.model import Layer, Value
from bot.services import Services
from bot.store.records import repo_key

MAX_COMMITS = 10_000
MAX_VERSIONS = 200
KEPT_SECONDS = 400 * 86_400

history_key = repo_key("report:{}:history")


class RuleHistory(Value):
    files: str = ""  # The `files_stamp` of the rule files that it leads up to.
    commit: str = ""
    lineages: tuple[Lineage, ...] = ()


def files_stamp(layer: Layer) -> str:
    return stamp([(file.path, file.blob) for file in layer.files if file.blob])


async def history_of(services: Services, cached: CachedRepo) -> RuleHistory:
    """Load the history of a repository's rules. Only a change to its rule files costs calls."""
    repo, layer = cached.repo, cached.layer
    async with services.lock(f"rule-history:{repo.id}"):
        stored: Any = await services.redis.getex(history_key(repo.id), ex=KEPT_SECONDS)
        known = RuleHistory.model_validate_json(stored or "{}")
        if layer.commit is None or known.files == files_stamp(layer):
            return known
        listings = await load_listings(services.redis, repo.id)
        head = ForgeTree(services.forge, repo, layer.commit, listings)
        lineages = await _read(head, layer, known)
        history = RuleHistory(files=files_stamp(layer), commit=head.sha, lineages=tuple(lineages))
        await services.redis.set(history_key(repo.id), history.model_dump_json(), ex=KEPT_SECONDS)
        return history


async def _read(head: ForgeTree, today: Layer, known: RuleHistory) -> list[Lineage]:
    """Replay the changes since the known history, or else those of as long as reviews count."""
    forge, repo, began = head.forge, head.repo, datetime.now(UTC) - REVIEWS_KEPT
    changes = await _changes(head, today, began)
    if known.commit and not await default_branch_commit(forge, repo, known.commit):
        known = RuleHistory()  # A force-push has rewritten it.
    commits = await _commits(head, began, known.commit) if changes else {}
    line = list(_first_parents(commits, head.sha))[::-1]
    landings = _landings(commits, line, changes)
    start = _parent(line[0]) if line else head.sha
    if known.commit and start != known.commit:
        return await _read(head, today, RuleHistory())
    if len(landings) > MAX_VERSIONS:
        start, began = landings[-MAX_VERSIONS - 1].sha, landings[-MAX_VERSIONS - 1].created
    elif len(commits) == MAX_COMMITS:
        began = line[0].created

    layer, lineages = today, []
    if start == known.commit:
        lineages = list(known.lineages)
    elif start:
        layer = await read_layer(head.at(start), layer) if start != head.sha else today
        lineages = await asyncio.to_thread(advance, [], layer, began, True)
    for commit in landings[-MAX_VERSIONS:]:
        layer = await read_layer(head.at(commit.sha), layer)
        began = await _landed_at(forge, repo, commit)
        lineages = await asyncio.to_thread(advance, lineages, layer, began)
    # An invalid file's last valid rules are in force too.
    return await asyncio.to_thread(advance, lineages, today, began, True)


async def _changes(head: ForgeTree, layer: Layer, since: datetime) -> set[str]:
    """Find the commits that changed a place where rules can be."""
    places = {path for slot in SLOTS[layer.scope] for path in slot.paths}
    places.update(SET_FOLDERS[layer.scope])
    places |= {found.path for path in places if (found := (await head.resolve(path)).entry)}
    changes: set[str] = set()
    for path in sorted(places):
        async for commit in file_history(head.forge, head.repo, head.sha, path):
            if commit.created < since or len(changes) == MAX_COMMITS:
                break
            changes.add(commit.sha)
    return changes


async def _commits(head: ForgeTree, since: datetime, known: str) -> dict[str, Commit]:
    """List the branch's commits that are newer than `since`, and that `known` does not have."""
    commits: dict[str, Commit] = {}
    query = {"sha": head.sha, **BARE_COMMITS} | ({"not": known} if known else {})
    async for commit in head.forge.pages(Commit, repo_route(head.repo, "commits"), **query):
        if len(commits) == MAX_COMMITS or commit.created < since:
            break
        commits[commit.sha] = commit
    return commits


def _parent(commit: Commit) -> str:
    return commit.parents[0].sha if commit.parents else ""


def _first_parents(commits: Mapping[str, Commit], sha: str) -> Iterator[Commit]:
    while commit := commits.get(sha):
        yield commit
        sha = _parent(commit)


def _landings(commits: Mapping[str, Commit], line: list[Commit], changes: set[str]) -> list[Commit]:
    """Pick the commits of the branch's own line that made or merged a change, the oldest first."""
    unclaimed, landings = dict(commits), []
    for landing in line:
        brought, ahead = set(), [landing.sha]
        while ahead:
            if commit := unclaimed.pop(ahead.pop(), None):
                brought.add(commit.sha)
                ahead += [parent.sha for parent in commit.parents or ()]
        if brought & changes:
            landings.append(landing)
    return landings


async def _landed_at(forge: Forge, repo: Repo, commit: Commit) -> datetime:
    """A commit that is merged as it is keeps its date, so its pull request knows better."""
    pull = await forge.find(Pull, repo_route(repo, "commits", commit.sha, "pull"))
    return pull.merged_at if pull and pull.merged_at else commit.created
