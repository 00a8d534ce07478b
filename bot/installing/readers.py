"""Lets an organisation's own teams read the `.rules` that `install` made."""

from collections.abc import Sequence

from bot.forge import orgs
from bot.forge.client import Forge
from bot.forge.models import Repo, Team
from bot.forge.orgs import Protection
from bot.installing.report import Line, Report
from bot.publish.text import listed
from bot.rules.layout import RULES_REPO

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
        report.add(
            Line("would" if dry_run else "done", f"Let {teams_named(to_add)} read {RULES_REPO}.")
        )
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
