"""The overview: one issue in `.rules`, edited only when its content changes."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress

from redis.asyncio import Redis

from bot.agentfiles.policy import Policy
from bot.agentfiles.store import block_states
from bot.base.fingerprints import fingerprint
from bot.base.wording import count
from bot.forge.client import PAGE_SIZE, Forge, ForgeError
from bot.forge.issues import Issue, create_issue, edit_issue, find_issue, own_issues
from bot.forge.models import Repo
from bot.forge.repos import org_repos, repo_by_id
from bot.overview.contents import OrgFacts, Overview, build_overview, problems_in
from bot.overview.inspection import inspect_org
from bot.overview.messages import MARKER, TITLE, issue_body, terminal_lines
from bot.overview.store import OverviewState, inspections, load_overview, save_overview
from bot.overview.worth import Worth
from bot.proposals.store import open_proposals
from bot.report.problems import look_for_problems, problems_of, to_list
from bot.report.report import load_report
from bot.rollout.blocks import due_repos
from bot.rulebook.in_force import in_force
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_org, load_repos
from bot.rulebook.sync import org_rules
from bot.rulebook.tallies import load_tallies
from bot.services import Services
from bot.warnings.store import looks


async def overview_lines(services: Services, org: str) -> list[str]:
    """For the operator, who may see everything. It writes nothing to the forge."""
    redis, org = services.redis, org.lower()
    with suppress(ForgeError):  # What was last found is shown instead.
        await inspect_org(services, org)
        await look_for_problems(services, org)
    rules, repos = (await load_org(redis, org)).rules, await load_repos(redis, org)
    lines = terminal_lines(await _report(redis, org, rules, repos))
    served = [cached for cached in repos if cached.layer.scope == "repo"]
    if due := await due_repos(redis, org, Policy(rules), served, full=False):
        behind = count(len(due), "repository", "repositories")
        advice = f"The running bot does that, and so does `rulekeeper refresh {org}`."
        lines += ["", f"The block has yet to be checked in {behind}. {advice}"]
    return lines


async def is_due(redis: Redis, rules: CachedRepo, repos: Sequence[CachedRepo]) -> bool:
    """Would the issue say something new? Reads only Redis."""
    if not _takes_issues(rules.repo):
        return False
    state = await load_overview(redis, rules.repo.org, rules.repo.id)
    if state is None:
        return True
    report = await _report(redis, rules.repo.org, rules, repos)
    content = _content(report, rules, report.mentioned().values())
    return (state.content, state.problems) != (content, report.problems)


async def is_urgent(redis: Redis, rules: CachedRepo, repos: Sequence[CachedRepo]) -> bool:
    """Has a rule file of these been broken or mended? Costs nothing for the other repositories."""
    if not _takes_issues(rules.repo):
        return False
    state = await load_overview(redis, rules.repo.org, rules.repo.id)
    shown = state.problems if state else {}
    found = await asyncio.to_thread(problems_in, rules, repos)
    return any(found.get(cached.repo.id) != shown.get(cached.repo.id) for cached in repos)


async def update_overview(services: Services, org: str, trust_memory: bool) -> None:
    """The bot's own upkeep: it creates the issue only where there never was one."""
    redis = services.redis
    rules = await org_rules(services, org)
    if rules and (not trust_memory or await is_due(redis, rules, await load_repos(redis, org))):
        await ensure_overview(services, org, replace=False)


async def ensure_overview(services: Services, org: str, replace: bool = True) -> Issue | None:
    """Create or update the issue. None without `.rules` or its issues, or once it is closed.

    Without `replace`, an overview that an owner deleted stays deleted.
    """
    redis, org = services.redis, org.lower()
    async with services.lock(f"overview:{org}"):
        rules = await org_rules(services, org)
        if rules is None:
            return None
        report = await _report(redis, org, rules, await load_repos(redis, org))
        known = await load_overview(redis, org, rules.repo.id)
        number = known.number if known else None
        content = _content(report, rules, report.mentioned().values())
        issue = None
        try:
            if home := await _home(services.forge, rules):
                issue = await _find(services.forge, home.repo, number)
                if issue.state == "open" if issue else (replace or number is None):
                    issue, content = await _write(services.forge, home, report, issue)
        except ForgeError as error:
            # An external tracker, or a team without access to issues.
            if error.status not in (403, 404):
                raise
            issue = None
        state = OverviewState(
            repo_id=rules.repo.id,
            number=issue.number if issue else number,
            # No delivery tells of a reopening, so each sweep looks.
            content="" if issue and issue.state != "open" else content,
            problems=report.problems,
        )
        await save_overview(redis, org, state)
        return issue if issue and issue.state == "open" else None


async def _report(
    redis: Redis, org: str, rules: CachedRepo | None, repos: Sequence[CachedRepo]
) -> Overview:
    ids = [cached.repo.id for cached in repos]
    served = await asyncio.to_thread(in_force, Rulebook(rules), repos)
    problems = await problems_of(redis, served)
    facts = OrgFacts(
        rules,
        repos,
        await block_states(redis, org).load(ids),
        await inspections(redis, org).load(ids),
        await load_tallies(redis, ids),
        await open_proposals(redis, ids),
        await looks(redis, org).load(ids),
        list(to_list(served, problems)),
        Worth.of(await load_report(redis, served, problems), served.rulebook.may_name),
    )
    return await asyncio.to_thread(build_overview, facts)


def _nameable(rules: CachedRepo, repos: Iterable[Repo]) -> set[int]:
    return {repo.id for repo in filter(Rulebook(rules).may_name, repos)}


def _content(report: Overview, rules: CachedRepo, repos: Iterable[Repo]) -> str:
    """Hash what is news. A counter's tick is none: it waits for an edit or the daily sweep."""
    return fingerprint(issue_body(report, rules.repo, _nameable(rules, repos), steady=True))


def _takes_issues(repo: Repo) -> bool:
    return repo.has_issues and not repo.archived


async def _home(forge: Forge, rules: CachedRepo) -> CachedRepo | None:
    """`.rules` as the forge has it now, if it is still that and takes issues."""
    repo = await repo_by_id(forge, rules.repo.id)
    if repo and repo.full_name == rules.repo.full_name and _takes_issues(repo):
        return rules.model_copy(update={"repo": repo})
    return None


async def _find(forge: Forge, home: Repo, number: int | None) -> Issue | None:
    if number and (issue := await find_issue(forge, home, number)):
        return issue
    # Any writer can edit the title or the body, so either is enough.
    ours = await own_issues(forge, home)
    return next((i for i in ours if i.body.startswith(MARKER) or i.title == TITLE), None)


async def _write(
    forge: Forge, home: CachedRepo, report: Overview, issue: Issue | None
) -> tuple[Issue, str]:
    named = _nameable(home, report.mentioned().values()) - {home.repo.id}
    if len(named) > report.repositories // PAGE_SIZE + 1:
        fresh = await org_repos(forge, home.repo.org)
    else:
        fresh = [repo for repo_id in named if (repo := await repo_by_id(forge, repo_id))]
    repos = [home.repo, *(repo for repo in fresh if repo.id in named)]
    body = issue_body(report, home.repo, _nameable(home, repos))
    content = _content(report, home, repos)
    if issue is None:
        return await create_issue(forge, home.repo, TITLE, body), content
    if issue.body != body:
        await edit_issue(forge, home.repo, issue.number, body=body)
    return issue.model_copy(update={"body": body}), content
