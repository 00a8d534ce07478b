"""What may cross from one repository into another, without a forge."""

import pytest

from bot.access.audience import Cause, Obstacle, obstacle
from bot.forge.models import Readers, Team
from bot.forge.orgs import Hook, Org, Protection
from bot.installing.readers import could_change
from tests.rollout.samples import repo_of


def team(number, name, *units, level="read", **fields):
    return Team(id=number, name=name, units_map={f"repo.{u}": level for u in units}, **fields)


OWNERS = team(1, "Owners", "code", "pulls", level="owner", includes_all_repositories=True)
WEB = team(2, "web", "code", "pulls", level="write")
CODE_ONLY = team(3, "audit", "code")
HELP_DESK = team(4, "help", "issues")
STAFF = team(5, "staff", "code", "pulls")
PUBLIC, LIMITED = {"private": False}, {"private": False, "visibility": "limited"}


def private(*teams, **people):
    return {"readers": Readers(teams=(OWNERS, *teams), **people)}


def internal(*teams, **more):
    return private(*teams, **more) | {"private": False, "visibility": "private"}


def teams(*names):
    return Obstacle(Cause.TEAMS, names)


def people(*names):
    return Obstacle(Cause.PEOPLE, names)


MORE_OPEN, UNKNOWN = Obstacle(Cause.MORE_OPEN), Obstacle(Cause.UNKNOWN)
CASES = {
    "the same teams": (private(WEB, STAFF), private(WEB), None),
    "a team more": (private(), private(WEB, assignees={"ann"}), teams("web")),
    "whose members read it anyway": (
        private(STAFF, assignees={"ann", "bo"}),
        private(WEB, assignees={"ann"}),
        None,
    ),
    "or only read its issues": (
        private(HELP_DESK, assignees={"ann"}),
        private(WEB, assignees={"ann"}),
        teams("web"),
    ),
    "a team whose members are not listed": (private(STAFF), private(CODE_ONLY), teams("audit")),
    "a help desk sees no file or pull request": (private(), private(HELP_DESK), None),
    "an outsider": (private(WEB), private(WEB, collaborators={"eve"}), people("eve")),
    "a member as collaborator": (private(assignees={"ann"}), private(collaborators={"ann"}), None),
    "an outsider on both": (private(collaborators={"eve"}), private(collaborators={"eve"}), None),
    "the target is not known": (private(), {}, UNKNOWN),
    "the source is not known": ({}, private(WEB), UNKNOWN),
    "nor needs to be": ({}, private(), None),
    "into public": (private(), PUBLIC, MORE_OPEN),
    "into any account's": (internal(), LIMITED, MORE_OPEN),
    "out of public": (PUBLIC, {}, None),
    "members only, to an outsider": (
        internal(members={"ann"}),
        private(WEB, collaborators={"ann", "eve"}),
        people("eve"),
    ),
    "all teams read the source": (
        private(CODE_ONLY),
        internal(members={"ann"}, all_teams=(OWNERS, CODE_ONLY)),
        None,
    ),
    "all members do": (private(assignees={"ann"}), internal(members={"ann"}), None),
    "not all teams do": (
        private(),
        internal(members={"ann"}, all_teams=(OWNERS, HELP_DESK)),
        teams("help"),
    ),
    "teams may be hidden": (private(CODE_ONLY), internal(members={"ann"}), people("ann")),
}


@pytest.mark.parametrize(("source", "target", "expected"), CASES.values(), ids=CASES)
def test_text_crosses_only_to_those_who_can_read_its_source(source, target, expected):
    assert obstacle(repo_of(".rules", 1, **source), repo_of("web", 2, **target)) == expected


def test_a_help_desk_reads_the_overview():
    rules = repo_of(".rules", 1, **private(HELP_DESK))
    assert obstacle(repo_of("web", 2, **private(HELP_DESK)), rules) == teams("help")


def test_share_private_reaches_no_repository_that_is_more_open():
    rules = repo_of(".rules", 1, **private())
    targets = {}, internal(members={"ann"}), PUBLIC
    found = [obstacle(rules, repo_of("web", 2, **each), share_private=True) for each in targets]
    assert found == [None, people("ann"), MORE_OPEN]


OURS = {"enable_push": False, "enable_merge_whitelist": True, "merge_whitelist_teams": ["Owners"]}


@pytest.mark.parametrize(
    ("who", "protection", "could"),
    [
        (STAFF, None, False),
        (WEB, OURS, False),
        (WEB, None, True),
        (WEB, OURS | {"enable_push": True}, True),
        (WEB, OURS | {"enable_merge_whitelist": False}, True),
        (WEB, OURS | {"unprotected_file_patterns": "*.md"}, True),
        (team(6, "leads", "code", level="admin"), OURS, True),
    ],
)
def test_which_teams_could_change_the_rules_if_they_were_let_in(who, protection, could):
    assert could_change(who, protection and Protection(rule_name="main", **protection)) == could


def test_fields_that_the_forges_deprecate_are_not_needed():
    for name in ({"name": "acme"}, {"username": "acme"}):
        assert Org.model_validate(name | {"visibility": "public"}).name == "acme"
    for address in ({"url": "http://bot"}, {"config": {"url": "http://bot"}}):
        assert Hook.model_validate(address | {"id": 1, "active": True}).url == "http://bot"
