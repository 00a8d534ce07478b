"""The report's three forms, for an organisation in memory."""

from dataclasses import replace

from bot.overview.contents import OrgFacts, build_overview
from bot.overview.costs import cost_section
from bot.overview.messages import terminal_lines
from bot.report.effect import Counts
from bot.report.messages import terminal_text
from bot.report.problems import pair_problem
from bot.report.report import build_report
from bot.rulebook.duplicates import exact_duplicates
from bot.rulebook.in_force import in_force
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.withheld import Withheld
from tests.report.organisations import organisation
from tests.rollout.samples import cached_of

OWN = ".forgejo/RULES.md"
SHARED = "Be brief.\n\n## Logs\nLog as JSON.\n\n## Go\npaths: **/*.go\nRun vet.\n"
RULES = cached_of(".rules", 1, {"RULES.md": SHARED}, private=False)
REPOS = [
    RULES,
    cached_of("web", 2, {OWN: "## @all | 日志 \u202e\nYes.\n"}, private=False),
    cached_of("quoll", 3, {OWN: f"## Echidna\n{'Feed the galah. ' * 20}\n"}),
]


def report_with(served=7, pulls=30, corrected=1):
    counted = {
        2: Counts(periods={"logs": (4, 20, corrected, pulls)}),
        3: Counts(periods={"logs": (1, 5, 0, 0), "echidna": (9, 9, 0, 1)}),
    }
    found = in_force(Rulebook(RULES), REPOS)
    return replace(build_report(found, counted, {1: {"logs": served}}, {}), has_model=True)


def overview(report, steady=False, visible=(1, 2)):
    return "\n".join(cost_section(report, lambda repo: repo.id in visible, 10, steady))


def test_json_adds_up_a_repositorys_tokens_and_a_rules_periods():
    shown = report_with().about(2).as_json()
    logs, go, own = shown["rules"]

    assert logs == {
        "id": "logs",
        "title": "Logs",
        "repository": "acme/.rules",
        "path": "RULES.md",
        "instruction": False,
        "tokens": 7,
        "repositories": ["acme/quoll", "acme/web"],
        "served": 7,
        "corrections": {"before": {"count": 5, "pulls": 25}, "after": {"count": 1, "pulls": 30}},
        "problems": [],
    }
    tokens = {"always": 3 + logs["tokens"] + own["tokens"], "scoped": go["tokens"]}
    assert shown["repositories"] == [{"name": "acme/web", "tokens": tokens}]
    assert go["corrections"] == {"before": None, "after": None}


def test_the_operator_sees_everything_and_no_control_character():
    text = terminal_text("acme", report_with())
    assert "Logs .rules 2 repositories 7 7 5 of 25 1 of 30 20% to 3%" in " ".join(text.split())
    assert "Echidna" in text and "\u202e" not in text


def test_the_overview_names_only_what_its_readers_may_see():
    text = overview(report_with())
    assert "| 7 | 2 | under 100 | 5 of 25 before, 1 of 30 since (20% to 3%) |" in text
    assert "In the costliest repository it loads 93." in text and "| never |" in text
    assert "`@all ¦ 日志" in text
    assert not [word for word in ("quoll", "echidna", "galah") if word in text.lower()]
    assert "web" not in overview(report_with(), visible=[1])  # It has just turned private.


def test_only_a_new_correction_is_news_for_the_overview():
    steady = overview(report_with(), steady=True)
    assert overview(report_with(served=5000, pulls=31), steady=True) == steady
    assert overview(report_with(corrected=2), steady=True) != steady
    assert "| 1,000+ |" in overview(report_with(served=5000))


def test_problems_come_first_and_a_small_organisation_fits_a_screen():
    pin = "Pin each image by its digest."
    own = {f"r{n}": "".join(f"## T{m}\nMind {m}.\n" for m in range(40)) for n in range(6)}
    found = organisation(f"## Images\n{pin}", agents_md=f"## Docker\n{pin}", **own)
    problems = {pair.rule.key: [pair_problem(pair)] for pair in exact_duplicates(found)}
    report = build_report(found, {}, {}, problems)

    lines = terminal_text("acme", report).splitlines()

    assert lines[:4] == [
        "acme: 242 rules in 6 repositories. 1 problem found.",
        "",
        "Duplicate rules. Agents may read the same advice twice. Delete one copy.",
        '  r0/AGENTS.md: "Docker" repeats "Images" in ".rules/RULES.md".',
    ]
    assert len(lines) <= 30 and "Before" not in "".join(lines)
    assert len(terminal_text("acme", report, everything=True).splitlines()) > 242
    first, second, *_ = (row.tokens.always for row in report.repos)
    assert first - second == next(r.tokens for r in report.rules if r.in_force.is_instruction)


def test_the_overview_says_where_rules_are_withheld_and_how_to_allow_them():
    rules, site = cached_of(".rules", 1, {"RULES.md": SHARED}), REPOS[1]
    withheld = Withheld(site.repo, Rulebook(rules).obstacle_to_quoting(site.repo))
    facts = OrgFacts(rules, [rules, site], {}, {}, {}, {}, withheld=[withheld])
    assert f"  web: {withheld.why} {withheld.fix}" in terminal_lines(build_overview(facts))
