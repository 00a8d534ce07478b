"""The report's two forms, for an organisation in memory."""

from types import SimpleNamespace

import pytest

from bot.base.local.redis_server import embedded_redis
from bot.report.effect import Counts, count_records
from bot.report.messages import terminal_text
from bot.report.report import load_report
from bot.rulebook.in_force import in_force
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.served import served_key
from bot.store.connection import connect
from tests.report.organisations import organisation
from tests.rollout.samples import cached_of

OWN = ".forgejo/RULES.md"
SHARED = "Be brief.\n\n## Logs\nLog as JSON.\n\n## Go\npaths: **/*.go\nRun vet.\n"
RULES = cached_of(".rules", 1, {"RULES.md": SHARED}, "model = true", private=False)
REPOS = [
    RULES,
    cached_of("web", 2, {OWN: "## @all | 日志 \u202e\nYes.\n"}, private=False),
    cached_of("quoll", 3, {OWN: f"## Echidna\n{'Feed the galah. ' * 20}\n"}),
]


@pytest.fixture
async def services(tmp_path):
    async with embedded_redis(tmp_path) as url, connect(url) as redis:
        yield SimpleNamespace(redis=redis, settings=SimpleNamespace(model_url="set"))


async def test_a_repositorys_tokens_and_a_rules_periods_are_added_up(services):
    counts = count_records(services.redis, "acme")
    await counts.save(2, Counts(periods={"logs": (4, 20, 1, 30)}))
    await counts.save(3, Counts(periods={"logs": (1, 5, 0, 0), "echidna": (9, 9, 0, 1)}))
    await services.redis.hset(served_key(1), "logs", 7)
    report = await load_report(services, in_force(Rulebook(RULES), REPOS))

    shown = report.about(2).as_json()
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
        "findings": {"raised": 0, "fixed": 0, "rejected": 0},
        "corrections": {"before": {"count": 5, "pulls": 25}, "after": {"count": 1, "pulls": 30}},
        "problems": [],
    }
    tokens = {"always": 3 + logs["tokens"] + own["tokens"], "scoped": go["tokens"]}
    assert shown["repositories"] == [{"name": "acme/web", "tokens": tokens, "skills": {}}]
    assert go["corrections"] == {"before": None, "after": None}

    text = terminal_text("acme", report)
    assert "Logs .rules 2 repositories 7 7 5 of 25 1 of 30" in " ".join(text.split())
    assert "Echidna" in text and "\u202e" not in text


async def test_problems_come_first_and_a_small_organisation_fits_a_screen(services):
    pin = "Pin each image by its digest."
    own = {f"r{n}": "".join(f"## T{m}\nMind {m}.\n" for m in range(40)) for n in range(6)}
    found = organisation(f"## Images\n{pin}", agents_md=f"## Docker\n{pin}", **own)
    report = await load_report(services, found)

    lines = terminal_text("acme", report).splitlines()

    assert lines[:4] == [
        "acme: 242 rules in 6 repositories. 1 problem found.",
        "",
        "Duplicate rules. Agents may read the same advice twice. Delete one copy.",
        '  r0/AGENTS.md: "Docker" repeats "Images" in ".rules/RULES.md".',
    ]
    assert len(lines) <= 30 and "Before" not in "".join(lines)
    assert len(terminal_text("acme", report, everything=True).splitlines()) > 242
    first, second, *_ = (size.always for _, size in report.repos)
    assert first - second == next(r.tokens for r in report.rules if r.in_force.is_instruction)
