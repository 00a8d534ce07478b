"""Lets an organisation's own teams read the `.rules` that `install` made."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

from bot.forge import orgs
from bot.forge.client import Forge
from bot.forge.models import Repo, Team
from bot.forge.orgs import Protection
from bot.installing.checks import Line
from bot.publish.text import listed
from bot.rules.layout import RULES_REPO

# It marks the repository as ours. Whoever made their own has chosen its readers.
DESCRIPTION = "Rules and decisions for this organisation's coding agents"
FORMER_TEAM = "rules-readers"  # Earlier releases put every member into it.
MOST_NAMED = 20


async def made_by_install(owner: Forge, rules: Repo) -> bool:
    has_mark = await orgs.description_of(owner, rules) == DESCRIPTION
    return has_mark or await _former_team(owner, rules) is not None


async def _former_team(owner: Forge, rules: Repo) -> Team | None:
    for team in await orgs.repo_teams(owner, rules):
        if team.name.lower() == FORMER_TEAM and not team.includes_all_repositories:
            return team if len(await orgs.team_repos(owner, team)) == 1 else None
    return None


def teams_named(teams: Sequence[Team]) -> str:
    names = listed([team.name for team in teams], MOST_NAMED)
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


@dataclass(frozen=True)
class Admission:
    """The changes that give `.rules` to everyone who works on code, through their own teams."""

    rules: Repo
    to_add: list[Team]
    too_strong: list[Team]
    former: Team | None

    @classmethod
    async def inspect(cls, owner: Forge, rules: Repo) -> "Admission":
        on_rules = await orgs.repo_teams(owner, rules)
        lacking = teams_lacking(await orgs.teams(owner, rules.org), on_rules)
        protection = await orgs.default_branch_protection(owner, rules)
        too_strong = [team for team in lacking if could_change(team, protection)]
        to_add = [team for team in lacking if team not in too_strong]
        return cls(rules, to_add, too_strong, await _former_team(owner, rules))

    def preview(self) -> list[Line]:
        lines = []
        if self.to_add:
            lines.append(Line("would", f"Let {teams_named(self.to_add)} read {RULES_REPO}."))
        if self.former:
            leaving = "Anyone who is in no other team leaves the organisation."
            lines.append(Line("would", f"Delete the team {FORMER_TEAM}. {leaving}"))
        return [*lines, *self._left_out()]

    async def carry_out(self, owner: Forge) -> AsyncIterator[Line]:
        for team in self.to_add:
            await orgs.add_team_repo(owner, team, self.rules)
        if self.to_add:
            yield Line("done", f"Let {teams_named(self.to_add)} read {RULES_REPO}.")
        elif not self.too_strong:
            yield Line("ok", f"Every team that works on code can read {self.rules.full_name}.")
        if self.former:
            yield await self._delete_former(owner, self.former)
        for line in self._left_out():
            yield line

    async def _delete_former(self, owner: Forge, team: Team) -> Line:
        before = await orgs.members(owner, self.rules.org)
        await orgs.delete_team(owner, team)
        remaining = {user.id for user in await orgs.members(owner, self.rules.org)}
        gone = listed([user.login for user in before if user.id not in remaining])
        return Line(
            "done",
            f"Deleted the team {FORMER_TEAM}: people read {RULES_REPO} through their own teams.",
            f"These were in no other team, and have left the organisation: {gone}." if gone else "",
        )

    def _left_out(self) -> list[Line]:
        if not self.too_strong:
            return []
        return [
            Line(
                "note",
                f"{RULES_REPO} was not given to {teams_named(self.too_strong)}, whose members "
                "could then change the rules without an owner.",
                "Until they can read it, their agents get only the public rules. Add those "
                f"people to a team that reads {RULES_REPO} and has no administrator access.",
            )
        ]
