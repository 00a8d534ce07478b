"""The overview: one issue in `.rules`, edited only when its content changes."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from pydantic import BaseModel
from redis.asyncio import Redis

from bot.access.audience import Cause, audience_of
from bot.agentfiles.store import block_states
from bot.base.fingerprints import fingerprint, stamp
from bot.forge.client import Forge, ForgeError
from bot.forge.issues import Issue, create_issue, edit_issue, find_issue, own_issues
from bot.forge.models import Repo
from bot.forge.repos import repo_by_id
from bot.overview.contents import OrgFacts, Overview, build_overview
from bot.overview.messages import MARKER, TITLE, Page
from bot.proposals.store import OPEN_PROPOSALS, open_proposals
from bot.report.comparing import comparisons
from bot.report.problems import each_once, problems_of
from bot.report.scans import scan
from bot.rulebook.in_force import InForce, load_in_force
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_org, load_repos, obstacles
from bot.rulebook.sync import confirmed, org_rules
from bot.rulebook.tallies import load_tallies, stored_tallies
from bot.rulebook.withheld import withheld
from bot.services import Services
from bot.store.keys import PREFIX
from bot.store.locks import Busy
from bot.warnings.store import looks

state_key = f"{PREFIX}rollout:{{}}:overview".format  # By organisation.

# Hashed inside Redis, so that a sweep that finds no change reads one short text.
_DIGEST = """
local digests = {}
for i, key in ipairs(KEYS) do
  digests[i] = redis.sha1hex(table.concat(redis.call('HGETALL', key), ' '))
end
return table.concat(digests)
"""


class OverviewState(BaseModel):
    repo_id: int
    number: int | None = None  # None where no issue could be opened.
    is_closed: bool = False
    inputs: str = ""  # A stamp of all that it was last worked out from.
    content: str = ""  # A fingerprint of what it then said.


async def load_state(redis: Redis, home: Repo) -> OverviewState:
    """What is stored may be about an earlier repository that was called `.rules`."""
    stored = await redis.get(state_key(home.org))
    state = OverviewState.model_validate_json(stored) if stored else None
    return state if state and state.repo_id == home.id else OverviewState(repo_id=home.id)


async def is_due(redis: Redis, rules: CachedRepo, repos: Sequence[CachedRepo]) -> bool:
    """Has anything changed that the issue is made from? No delivery tells of a reopening."""
    state = await load_state(redis, rules.repo)
    return state.is_closed or state.inputs != await _inputs(redis, rules, repos)


async def _inputs(redis: Redis, rules: CachedRepo, repos: Sequence[CachedRepo]) -> str:
    org, records = rules.repo.org, (block_states, looks, comparisons, obstacles)
    keys = [*(each.key(org) for each in records), OPEN_PROPOSALS]
    return stamp(
        rules.version,
        [(c.layer.commit, c.repo.model_dump_json(exclude={"updated_at"})) for c in repos],
        await redis.register_script(_DIGEST)(keys),
        await stored_tallies(redis, [cached.repo.id for cached in repos]),
    )


def takes_issues(repo: Repo) -> bool:
    return repo.has_issues and not repo.archived


async def overview_lines(services: Services, org: str) -> list[str]:
    """For the operator, who may see everything. It reads Redis alone."""
    redis = services.redis
    rules, repos = (await load_org(redis, org)).rules, await load_repos(redis, org)
    found = await load_in_force(redis, Rulebook(rules), repos)
    return Page(await _load(redis, org, found), lambda repo: True).terminal_lines()


async def ensure_overview(
    services: Services, org: str, replace: bool = True, only_news: bool = False
) -> Issue | None:
    """Create or update the issue. None without `.rules` or its issues, or once it is closed.

    Without `replace`, an overview that an owner deleted stays deleted. With `only_news`, the forge
    is not asked unless the issue would say something new.
    """
    redis, org = services.redis, org.lower()
    async with services.lock(f"overview:{org}"):
        rules, repos = await org_rules(services, org), await load_repos(redis, org)
        if rules is None or (only_news and not takes_issues(rules.repo)):
            return None
        state, issue = await load_state(redis, rules.repo), None
        if only_news and state.is_closed:
            with suppress(ForgeError):
                closed = await _find(services.forge, rules.repo, state.number)
                if closed and not closed.is_open:
                    return None
        state.inputs = await _inputs(redis, rules, repos)  # First, so no later change is missed.
        found = await load_in_force(redis, Rulebook(rules), repos)
        try:
            await scan(services, found)
        except Busy:  # A slow clone must not hold the rest back. The next sweep tries again.
            state.inputs = ""
        overview = await _load(redis, org, found)
        content, named = _draft(overview, found.rulebook)
        if not only_news or state.is_closed or content != state.content:
            issue = await _publish(services, rules, overview, named, state.number, replace)
            state.number = issue.number if issue else state.number
            state.content, state.is_closed = content, bool(issue and not issue.is_open)
        await redis.set(state_key(org), state.model_dump_json())
        return None if state.is_closed else issue


async def _load(redis: Redis, org: str, found: InForce) -> Overview:
    rulebook, ids = found.rulebook, [cached.repo.id for cached in found.homes]
    facts = OrgFacts(
        rulebook.source,
        found.homes,
        await block_states(redis, org).load(ids),
        await load_tallies(redis, ids),
        await open_proposals(redis, ids),
        await looks(redis, org).load(ids),
        await withheld(redis, rulebook, found.homes),
        each_once(list(found.rules.values()), await problems_of(redis, found)),
        found.repos,
    )
    return await asyncio.to_thread(build_overview, org, facts)


def _draft(overview: Overview, rulebook: Rulebook) -> tuple[str, list[Repo]]:
    """Hash what the issue would say, and list the repositories to name if the forge allows it."""

    def is_possible(repo: Repo) -> bool:
        obstacle = rulebook.obstacle_to_naming(repo)
        return obstacle is None or obstacle.cause == Cause.UNKNOWN

    page = Page(overview, is_possible)
    text, named = page.issue_body(), list(page.named.values())
    audiences = [int(audience_of(repo)) for repo in named]
    return fingerprint(text, audiences, rulebook.access_stamp), named


async def _publish(
    services: Services,
    rules: CachedRepo,
    overview: Overview,
    named: Sequence[Repo],
    number: int | None,
    replace: bool,
) -> Issue | None:
    forge = services.forge
    home = await repo_by_id(forge, rules.repo.id)
    if not (home and home.full_name == rules.repo.full_name and takes_issues(home)):
        return None
    try:
        issue = await _find(forge, home, number)
        if not (issue.is_open if issue else (replace or number is None)):
            return issue
        others = (repo.id for repo in named if repo.id != home.id)
        fresh = [repo for repo_id in others if (repo := await repo_by_id(forge, repo_id))]
        rulebook = await confirmed(services, Rulebook(rules), naming=fresh)
        visible = {home.id, *(repo.id for repo in fresh if rulebook.may_name(repo))}
        body = Page(overview, lambda repo: repo.id in visible).issue_body()
        if issue is None:
            return await create_issue(forge, home, TITLE, body)
        if issue.body != body:
            await edit_issue(forge, home, issue.number, body=body)
        return issue.model_copy(update={"body": body})
    except ForgeError as error:
        if error.status not in (403, 404):  # An external tracker, or a team without issues.
            raise
        return None


async def _find(forge: Forge, home: Repo, number: int | None) -> Issue | None:
    if number and (issue := await find_issue(forge, home, number)):
        return issue
    # Any writer can edit the title or the body, so either is enough.
    ours = await own_issues(forge, home)
    return next((i for i in ours if i.body.startswith(MARKER) or i.title == TITLE), None)
