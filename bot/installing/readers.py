"""Who reads `.rules`: `install` lets teams in, and `doctor` says where rules are withheld."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

from bot.access.audience import Cause, Obstacle, is_public, obstacle
from bot.agentfiles.codex import past_size_limit
from bot.forge import orgs
from bot.forge.client import Forge, ForgeError
from bot.forge.models import Repo, Team
from bot.forge.orgs import Protection
from bot.installing.checks import with_name
from bot.installing.report import Line, Report
from bot.publish.text import listed
from bot.rulebook.store import load_repos, note_obstacles
from bot.rulebook.sync import rulebook_of, with_each_ones_readers
from bot.rulebook.withheld import ADVICE, withheld
from bot.rules.layout import RULES_REPO, SETTINGS_FILE
from bot.services import Services

# It marks the repository as ours. Whoever made their own has chosen its readers.
DESCRIPTION = "Rules and decisions for coding agents, shared by all repositories here"
FORMER_DESCRIPTION = "Rules and decisions for this organisation's coding agents"
FORMER_TEAM = "rules-readers"  # Earlier releases put every member into it.
MOST_NAMED = 20


async def made_by_install(owner: Forge, rules: Repo) -> bool:
    has_mark = await orgs.description_of(owner, rules) in (DESCRIPTION, FORMER_DESCRIPTION)
    return has_mark or await _former_team(owner, rules) is not None


async def _former_team(owner: Forge, rules: Repo) -> Team | None:
    for team in await orgs.repo_teams(owner, rules):
        if team.name.lower() == FORMER_TEAM and not team.includes_all_repositories:
            return team if len(await orgs.team_repos(owner, team)) == 1 else None
    return None


def teams_named(teams: Sequence[Team]) -> str:
    names = listed(sorted(team.name for team in teams), MOST_NAMED)
    return f"the teams {names}" if len(teams) > 1 else f"the team {names}"


def teams_lacking(teams: Sequence[Team], on_rules: Sequence[Team]) -> list[Team]:
    """List the teams that work with code and do not have `.rules`."""
    has_it = {team.id for team in on_rules}
    return [team for team in teams if team.can_read("code") and team.id not in has_it]


def could_change(team: Team, protection: Protection | None) -> bool:
    """Would the team be able to change the default branch? It has one level for all that it has."""
    if team.is_admin:
        return True  # It could lift the protection.
    return team.can_push and not (protection and protection.keeps_out(team))


async def admit_teams(owner: Forge, rules: Repo, report: Report, dry_run: bool) -> None:
    """Give `.rules` to everyone who works on code, through their own teams."""
    lacking = teams_lacking(await orgs.teams(owner, rules.org), await orgs.repo_teams(owner, rules))
    protection = await orgs.default_branch_protection(owner, rules)
    too_strong = [team for team in lacking if could_change(team, protection)]
    if to_add := [team for team in lacking if team not in too_strong]:
        for team in () if dry_run else to_add:
            await orgs.add_team_repo(owner, team, rules)
        say = report.would if dry_run else report.done
        say(f"Let {teams_named(to_add)} read {RULES_REPO}.")
    if too_strong:
        report.note(
            f"{RULES_REPO} is not given to {teams_named(too_strong)}, whose members could then "
            "change the rules without an owner.",
            "Until they can read it, their agents get only the public rules. Add those people to "
            f"a team that reads {RULES_REPO} and has no administrator access.",
        )
    if (former := await _former_team(owner, rules)) and dry_run:
        leaving = "Anyone who is in no other team leaves the organisation."
        report.would(f"Delete the team {FORMER_TEAM}. {leaving}")
    elif former:
        before = await orgs.members(owner, rules.org)
        await orgs.delete_team(owner, former)
        remaining = {user.id for user in await orgs.members(owner, rules.org)}
        gone = listed([user.login for user in before if user.id not in remaining])
        report.done(
            f"Deleted the team {FORMER_TEAM}: people read {RULES_REPO} through their own teams.",
            f"These were in no other team, and have left the organisation: {gone}." if gone else "",
        )


async def check_audience(services: Services, org: str, report: Report, only: str = "") -> None:
    """Ask the forge who reads each repository, or the one named. All were listed a moment ago."""
    rulebook, repos = await rulebook_of(services, org), await load_repos(services.redis, org)
    if (rules := rulebook.source) is None:
        return
    served = [cached for cached in with_name(repos, only) if cached.layer.scope == "repo"]
    closed = [cached.repo for cached in served if not is_public(cached.repo)]
    if not is_public(rules.repo):
        home, *closed = await with_each_ones_readers(services.forge, [rules.repo, *closed])
        rulebook = rulebook.knowing(home, *closed)
        await note_obstacles(services.redis, home.org, rulebook, closed)
        await _check_teams(services, home, closed, report)
        if rulebook.config.share_private:
            report.add(_exposure(home, closed))
    by_cause = defaultdict(list)
    for each in await withheld(services.redis, rulebook, served):
        by_cause[each.obstacle.cause].append(_with_names(each.repo, each.obstacle))
    for cause, names in by_cause.items():
        text = f"The private rules of {RULES_REPO} are withheld from {listed(names, MOST_NAMED)}."
        report.note(text, "\n".join(ADVICE[cause]))
    for over in await past_size_limit(services.redis, served, rulebook):
        report.note(
            f"{over.repo.full_name} has about {over.size:,} bytes of instructions, and "
            f"Codex reads only the first {over.limit:,}.",
            "Shorten its AGENTS.md, or give rules a `paths:` line so that they load when needed.",
        )


async def _check_teams(
    services: Services, rules: Repo, others: Sequence[Repo], report: Report
) -> None:
    if rules.readers is None or not rules.private:
        return
    on_rules, again = rules.readers.teams, f"Run `rulekeeper install {rules.org}`"
    if any(team.name.lower() == FORMER_TEAM for team in on_rules):
        report.note(
            f"The team {FORMER_TEAM} keeps people in the organisation when they leave their team.",
            f"{again}. It lets people's own teams read {RULES_REPO}, and deletes that one.",
        )
    # Gitea 1.27 can leave teams out of the organisation's list, but not out of a repository's.
    teams = {team.id: team for repo in others if repo.readers for team in repo.readers.teams}
    with suppress(ForgeError):  # The bot need not be a member to be an administrator.
        teams |= {team.id: team for team in await orgs.teams(services.forge, rules.org)}
    if lacking := teams_lacking(list(teams.values()), on_rules):
        report.note(
            f"{rules.full_name} is not open to {teams_named(lacking)}. A member who cannot read "
            "it through another team gets only the public rules.",
            f"{again}, or add teams at {rules.html_url}/settings/collaboration. Leave out teams "
            "of administrators, who could then change the rules.",
        )


def _exposure(rules: Repo, others: Sequence[Repo]) -> Line:
    """Say what crosses only because of `share_private`."""

    def is_forced(source: Repo, target: Repo) -> Obstacle | None:
        return None if obstacle(source, target, share_private=True) else obstacle(source, target)

    quoted = [_with_names(repo, why) for repo in others if (why := is_forced(rules, repo))]
    named = [_with_names(repo, why) for repo in others if (why := is_forced(repo, rules))]
    lines = []
    if quoted:
        where = listed(quoted, MOST_NAMED)
        lines.append(f"People who cannot read {RULES_REPO} may see its rules in {where}.")
    if named:
        which = listed(named, MOST_NAMED)
        lines.append(f"{RULES_REPO} may name and quote {which} to people with no access there.")
    exposed = "private text" if lines else "nothing today"
    lines.append("Remove it. A private repository without outsiders gets all rules anyway.")
    return Line(
        "note", f"`share_private = true` in {SETTINGS_FILE} exposes {exposed}.", "\n".join(lines)
    )


def _with_names(repo: Repo, found: Obstacle) -> str:
    kind = "team " if found.cause == Cause.TEAMS else ""
    names = listed([f"{kind}{name}" for name in found.names], 3)
    return f"{repo.full_name} ({names})" if names else repo.full_name
