"""The overview: one issue in `.rules`, edited only when its content changes."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from redis.asyncio import Redis

from bot.access.audience import Cause, audience_of
from bot.agentfiles.policy import Policy
from bot.agentfiles.store import block_states
from bot.base.fingerprints import fingerprint, stamp
from bot.base.wording import count
from bot.forge.client import Forge, ForgeError
from bot.forge.issues import Issue, create_issue, edit_issue, find_issue, own_issues
from bot.forge.models import Repo
from bot.forge.repos import repo_by_id
from bot.overview.contents import OrgFacts, Overview, build_overview, problems_in
from bot.overview.inspection import inspect_org, uninspected
from bot.overview.messages import MARKER, TITLE, issue_body, preview, terminal_lines
from bot.overview.store import OverviewState, inspections, load_overview, save_overview
from bot.proposals.store import OPEN_PROPOSALS, open_proposals
from bot.report.comparing import comparisons
from bot.report.report import load_report
from bot.report.scans import Scans, scan_records
from bot.rollout.blocks import due_repos
from bot.rulebook.in_force import in_force, with_instructions
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_org, load_repos, obstacles_key
from bot.rulebook.sync import confirmed, org_rules
from bot.rulebook.tallies import load_tallies, stored_tallies
from bot.rulebook.withheld import known_obstacles
from bot.services import Services
from bot.warnings.store import looks

# Hashed inside Redis, so that a sweep that finds no change reads one short text.
_DIGEST = """
local digests = {}
for i, key in ipairs(KEYS) do
  digests[i] = redis.sha1hex(table.concat(redis.call('HGETALL', key), ' '))
end
return table.concat(digests)
"""


async def overview_lines(services: Services, org: str) -> list[str]:
    """For the operator, who may see everything. It writes nothing to the forge."""
    redis, org = services.redis, org.lower()
    rules, repos = (await load_org(redis, org)).rules, await load_repos(redis, org)
    with suppress(ForgeError):  # What was last found is shown instead.
        await inspect_org(services, org)
        await (await Scans.load(redis, in_force(Rulebook(rules), repos))).catch_up(services)
    lines = terminal_lines(await _load(services, org, rules, repos))
    served = [cached for cached in repos if cached.layer.scope == "repo"]
    if due := await due_repos(redis, org, Policy(rules), served, full=False):
        behind = count(len(due), "repository", "repositories")
        advice = f"The running bot does that, and so does `rulekeeper refresh {org}`."
        lines += ["", f"`AGENTS.md` has yet to be checked in {behind}. {advice}"]
    return lines


async def is_due(redis: Redis, rules: CachedRepo, repos: Sequence[CachedRepo]) -> bool:
    """Has anything changed that the issue is made from? No delivery tells of a reopening."""
    state = await load_overview(redis, rules.repo.org, rules.repo.id)
    return not state or state.is_closed or state.inputs != await _inputs(redis, rules, repos)


async def _inputs(redis: Redis, rules: CachedRepo, repos: Sequence[CachedRepo]) -> str:
    org, records = rules.repo.org, (block_states, inspections, looks, scan_records, comparisons)
    keys = [*(each.key(org) for each in records), obstacles_key(org), OPEN_PROPOSALS]
    return stamp(
        rules.version,
        [(c.layer.commit, c.repo.model_dump_json(exclude={"updated_at"})) for c in repos],
        await redis.register_script(_DIGEST)(keys),
        await stored_tallies(redis, [cached.repo.id for cached in repos]),
    )


async def is_urgent(redis: Redis, rules: CachedRepo, repos: Sequence[CachedRepo]) -> bool:
    """Has a rule file of these been broken or mended? Costs nothing for the other repositories."""
    state = await load_overview(redis, rules.repo.org, rules.repo.id)
    shown = state.problems if state else {}
    found = await asyncio.to_thread(problems_in, rules, repos)
    return any(found.get(cached.repo.id) != shown.get(cached.repo.id) for cached in repos)


def takes_issues(repo: Repo) -> bool:
    return repo.has_issues and not repo.archived


async def ensure_overview(
    services: Services, org: str, replace: bool = True, only_news: bool = False
) -> Issue | None:
    """Create or update the issue. None without `.rules` or its issues, or once it is closed.

    Without `replace`, an overview that an owner deleted stays deleted. With `only_news`, the forge
    is not asked unless the issue would say something new.
    """
    redis, forge, org = services.redis, services.forge, org.lower()
    async with services.lock(f"overview:{org}"):
        rules, repos = await org_rules(services, org), await load_repos(redis, org)
        if rules is None or (only_news and not takes_issues(rules.repo)):
            return None
        last = await load_overview(redis, org, rules.repo.id) or OverviewState(
            repo_id=rules.repo.id
        )
        if only_news and last.is_closed:
            with suppress(ForgeError):
                issue = await _find(forge, rules.repo, last.number)
                if issue and not issue.is_open:
                    return None
        inputs = await _inputs(redis, rules, repos)  # First, so that no later change is missed.
        overview = await _load(services, org, rules, repos)
        content, named = _content(overview, rules)
        if await uninspected(redis, org, Policy(rules), repos):
            inputs = ""  # The next sweep has work left.
        problems = await asyncio.to_thread(problems_in, rules, repos)
        state = last.model_copy(update={"inputs": inputs, "content": content, "problems": problems})
        issue = None
        if not only_news or last.is_closed or content != last.content:
            issue = await _publish(services, rules, overview, named, last.number, replace)
            number, is_closed = (issue.number, not issue.is_open) if issue else (last.number, False)
            state = state.model_copy(update={"number": number, "is_closed": is_closed})
        await save_overview(redis, org, state)
        return issue if issue and issue.is_open else None


async def _load(
    services: Services, org: str, rules: CachedRepo | None, repos: Sequence[CachedRepo]
) -> Overview:
    redis, rulebook, ids = services.redis, Rulebook(rules), [cached.repo.id for cached in repos]
    facts = OrgFacts(
        rules,
        repos,
        await block_states(redis, org).load(ids),
        await inspections(redis, org).load(ids),
        await load_tallies(redis, ids),
        await open_proposals(redis, ids),
        await looks(redis, org).load(ids),
        await known_obstacles(redis, rulebook, [cached.repo for cached in repos]),
        await load_report(services, await with_instructions(redis, rulebook, repos)),
    )
    return await asyncio.to_thread(build_overview, facts)


def _content(overview: Overview, rules: CachedRepo) -> tuple[str, list[Repo]]:
    """Hash what is news, and list the repositories to name if the forge allows it."""
    rulebook, possible = Rulebook(rules), set()
    for repo in overview.mentioned().values():
        obstacle = rulebook.obstacle_to_naming(repo)
        if obstacle is None or obstacle.cause == Cause.UNKNOWN:
            possible.add(repo.id)
    text, named = preview(overview, rules.repo, possible)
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
        body = issue_body(overview, home, visible)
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
