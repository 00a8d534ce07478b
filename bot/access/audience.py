"""Who can read a repository, and whether text may cross from one into another."""

from dataclasses import dataclass
from enum import Enum, IntEnum

from bot.forge.client import Forge
from bot.forge.models import Readers, Repo, Team
from bot.forge.orgs import with_readers
from bot.rules.layout import RULES_REPO


class Audience(IntEnum):
    PRIVATE = 0
    ORGANISATION = 1
    ACCOUNTS = 2
    WORLD = 3


class Cause(Enum):
    MORE_OPEN = "more open"  # By its visibility alone.
    UNKNOWN = "unknown"  # The forge was not asked who reads the two, or would not say.
    TEAMS = "teams"
    PEOPLE = "people"


@dataclass(frozen=True)
class Obstacle:
    """Why text may not cross. `names` are the teams or people who may read the target alone."""

    cause: Cause
    names: tuple[str, ...] = ()


def audience_of(repo: Repo) -> Audience:
    if repo.private:
        return Audience.PRIVATE
    by_owner = {"public": Audience.WORLD, "limited": Audience.ACCOUNTS}
    return by_owner.get(repo.owner.visibility, Audience.ORGANISATION)


def is_public(repo: Repo) -> bool:
    """Can any account read it?"""
    return audience_of(repo) >= Audience.ACCOUNTS


def obstacle(source: Repo, target: Repo, share_private: bool = False) -> Obstacle | None:
    """Say why the source's text, headings, paths or name may not be written into the target.

    They may if everyone who can read the target is known to be able to read the source.
    No webhook reports a change of access, so pass repositories that were just read.
    """
    if source.id == target.id:
        return None
    is_as_open = audience_of(source) >= audience_of(target)
    if is_public(source) or is_public(target):
        return None if is_as_open else Obstacle(Cause.MORE_OPEN)
    if source.org != target.org:
        return Obstacle(Cause.MORE_OPEN)
    if share_private and is_as_open:
        return None
    if target.readers is None:
        return Obstacle(Cause.UNKNOWN)
    found = _other_readers(source, target, target.readers)
    return Obstacle(Cause.UNKNOWN) if found and source.readers is None else found


def may_quote(source: Repo, target: Repo, share_private: bool = False) -> bool:
    return obstacle(source, target, share_private) is None


async def may_quote_now(
    forge: Forge, source: Repo, target: Repo, share_private: bool = False
) -> bool:
    """Like `may_quote`, but asks the forge who reads the two if their visibility does not tell."""
    if obstacle(source, target, share_private) == Obstacle(Cause.UNKNOWN):
        source, target = await with_readers(forge, source), await with_readers(forge, target)
    return may_quote(source, target, share_private)


def _other_readers(source: Repo, target: Repo, readers: Readers) -> Obstacle | None:
    """Compare team by team, and person by person where the forge names a team's members."""
    known = source.readers or Readers()
    admitted = {team.id for team in known.teams if team.can_read("code")}

    def reads_source(team: Team) -> bool:
        reads_all = team.includes_all_repositories and team.can_read("code")
        return team.id in admitted or reads_all or not source.private

    # The bot writes into files and pull requests, and in `.rules` also into an issue.
    units = ["code", "pulls"] + (["issues"] if target.name.lower() == RULES_REPO else [])
    teams = [team for team in readers.teams if any(map(team.can_read, units))]
    people = readers.collaborators
    if not target.private and not (readers.all_teams and all(map(reads_source, readers.all_teams))):
        people |= readers.members
        teams = list(readers.all_teams)
        if people <= known.code_readers:
            return None
    others = [team for team in teams if not reads_source(team)]
    # Whoever can read pull requests is among the assignees.
    are_listed = all(team.can_read("pulls") for team in others) and readers.assignees
    if others and not (target.private and are_listed and readers.assignees <= known.code_readers):
        return Obstacle(Cause.TEAMS, tuple(sorted(team.name for team in others)))
    outsiders = people - known.code_readers
    return Obstacle(Cause.PEOPLE, tuple(sorted(outsiders))) if outsiders else None
