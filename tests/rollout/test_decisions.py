"""Who gets which block, and what the overview says to whom."""

import pytest

from bot.agentfiles.policy import Policy, Skip
from bot.agentfiles.store import BlockState
from bot.overview.contents import OrgFacts, Topic, build_overview
from bot.overview.messages import MAX_BYTES, Page
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.tallies import RuleTally
from bot.rulebook.withheld import Withheld
from tests.rollout.samples import cached_of
from tests.rollout.stories import ON, OWN, org_rules

RULES = {"RULES.md": org_rules()}
PUBLIC = {"private": False}
INTERNAL = {"private": False, "visibility": "private"}


def report_of(rules, repos, blocks=(), **facts):
    return build_overview("acme", OrgFacts(rules, [rules, *repos], dict(blocks), **facts))


def issue_body(overview, visible):
    return Page(overview, lambda repo: repo.id in visible).issue_body()


def tally(rule_id, scope, accepted, rejected_pulls):
    counts = {"accepted": accepted, "rejected": len(rejected_pulls)}
    return RuleTally(
        rule_id=rule_id, title=rule_id.title(), scope=scope, rejected_pulls=rejected_pulls, **counts
    )


@pytest.mark.parametrize(
    ("source", "settings", "target", "outcome"),
    [
        ({}, ON, {}, "all rules"),
        ({}, "agents_md = true", {}, "own rules"),
        ({}, ON, INTERNAL, "own rules"),
        (INTERNAL, ON, INTERNAL, "all rules"),
        ({}, ON, PUBLIC, "own rules"),
        ({}, ON, {"private": False, "visibility": "limited"}, "own rules"),
        (PUBLIC, "agents_md = true", PUBLIC, "all rules"),
        ({}, f"{ON}[repos.WEB]\nagents_md = false", {}, Skip.TURNED_OFF),
        (PUBLIC, "[repos.web]\nagents_md = true", {}, "all rules"),
        ({}, ON, {"archived": True}, Skip.ARCHIVED),
        ({}, ON, {"mirror": True}, Skip.MIRROR),
        ({}, ON, {"has_pull_requests": False}, Skip.NO_PULLS),
        ({}, ON, {"permissions": {"pull": True}}, Skip.NO_ACCESS),
    ],
)
def test_what_a_repository_receives(source, settings, target, outcome):
    policy = Policy(cached_of(".rules", 1, RULES, settings, **source))
    web = cached_of("web", 2, {OWN: "## Style\nShort.\n"}, **target)
    titles = tuple(rule.title for rule in policy.rules_to_commit(web).rules)
    given = {("Review", "Logs", "Style"): "all rules", ("Style",): "own rules"}[titles]
    assert (policy.skip(web) or given) == outcome


def test_an_invalid_file_holds_back_only_the_blocks_that_it_feeds():
    policy = Policy(cached_of(".rules", 1, {"RULES.md": b"\0"}, ON))
    assert policy.is_held(cached_of("web", 2))
    assert not policy.is_held(cached_of("site", 3, **PUBLIC))
    assert not Policy(None).is_held(cached_of("web", 2, {".forgejo/triggers/a.md": "broken"}))


def test_no_first_block_without_rules_or_in_the_rules_repository():
    rules = cached_of(".rules", 1, RULES, ON)
    assert Policy(rules).wants_first_block(cached_of("web", 2))
    assert not Policy(rules).wants_first_block(rules)
    assert not Policy(cached_of(".rules", 1, {}, ON)).wants_first_block(cached_of("web", 2))


@pytest.fixture
def troubled():
    rules = cached_of(".rules", 1, RULES, f'{ON}locked = ["Review", "Revue"]')
    own = "## Review\nNone.\n\n## Logs\nAny.\n"
    web, api = cached_of("web", 2, {OWN: own}), cached_of("api", 3, {OWN: b"\0"})
    return report_of(
        rules,
        [web, api],
        blocks={2: BlockState(status="open", pull=4), 3: BlockState(status="held")},
        tallies={2: [tally("review", "org", 2, [1, 2, 3])], 3: [tally("review", "org", 5, [9])]},
        proposals={3: "https://forge.example/acme/api/pulls/8"},
    )


def test_what_needs_a_person_comes_before_the_rules(troubled):
    body = issue_body(troubled, {1, 2, 3})
    assert [line[4:] for line in body.splitlines() if line.startswith("### ")] == [
        "Invalid files (1)",
        "Blocked overrides (1)",
        "Outdated rules in `AGENTS.md` (1)",
        "Open proposals (1)",
        "Disputed rules (1)",
        "Warnings (1)",
        "Overridden rules",
    ]
    assert "- [`web`](https://forge.example/acme/web): `Logs`\n" in body
    lines = Page(troubled, lambda repo: True).terminal_lines()
    assert "  web: https://forge.example/acme/web/pulls/4 is ready for review" in lines
    assert "  web: Review had findings rejected in 3 pull requests" in lines


def test_a_typo_in_the_shared_rules_is_one_entry():
    rules = cached_of(".rules", 1, {"RULES.md": b"\0"}, f'{ON}locked = ["Review"]')
    held = {n: BlockState(status="held") for n in (2, 3)}
    report = report_of(rules, [cached_of("web", 2), cached_of("api", 3)], held)
    assert [item.topic for item in report.items] == [Topic.INVALID]


def test_repositories_that_may_not_be_named_are_only_counted(troubled):
    body = issue_body(troubled, {1})
    for private in ("web", "api", ".forgejo", "pulls/"):
        assert private not in body
    assert "- 1 not listed here" in body
    assert "- 1 repository: `Logs`" in body


def test_where_rules_are_withheld_is_said_with_how_to_allow_them():
    rules, site = cached_of(".rules", 1, RULES), cached_of("site", 2, **PUBLIC)
    withheld = Withheld(site.repo, Rulebook(rules).obstacle_to_quoting(site.repo))
    body = issue_body(report_of(rules, [site], withheld=[withheld]), {1})
    assert f"- 1 repository: {withheld.advice}" in body


def test_a_thousand_repositories_stay_within_the_cap():
    headings = [f"{'長' * 200} {number}" for number in range(300)]
    rules = cached_of(".rules", 0, {"RULES.md": "".join(f"## {h}\nx\n" for h in headings)}, ON)
    repos = [
        cached_of(f"{'r' * 90}{n}", n, {OWN: f"## {headings[n % 300]}\ny\n"})
        for n in range(1, 1001)
    ]
    blocks = {n: BlockState(status="waiting" if n % 40 else "open") for n in range(1, 1001)}
    body = issue_body(report_of(rules, repos, blocks), range(1001))
    assert len(body.encode()) <= MAX_BYTES
    assert "### Outdated rules in `AGENTS.md` (25)" in body
    assert "### Updates that wait for the daily limit (975)" in body
    assert len(body.splitlines()) < 150
