"""Which rule is which over time, and what the figures may say."""

from datetime import timedelta

import pytest

from bot.report.counting import tally
from bot.report.effect import Effect, Period
from bot.report.history import LONG_AGO, adopted, advance
from bot.report.messages import change_text
from bot.rulebook.rulebook import Rulebook
from tests.learning.history import NOW, remark
from tests.rollout.samples import cached_of, layer_of

OWN, SET = ".forgejo/RULES.md", ".forgejo/rules/time.md"
TEXT = "Store timestamps in UTC, never in local time."
UTC = f"## Time\n{TEXT}\n"


def days_ago(days):
    return NOW - timedelta(days=days)


def history(*versions, name="web", start=30):
    """One version a day."""
    dates = {}
    for day, files in enumerate(versions):
        dates = advance(dates, layer_of(files, name), days_ago(start - day))
    return dates


def adoptions(*versions):
    rules = Rulebook(None).rules_for(cached_of("web", 2, versions[-1])).rules
    return {rule.id: adopted(rule, history(*versions), {}) for rule in rules}


@pytest.mark.parametrize(
    "later",
    [
        [{OWN: f"## Time zones\n{TEXT}\n"}],
        [{OWN: "## Time\nUse Zulu for every clock.\n"}],
        [{".provefab/rules.md": f"## R7: Clocks\n{TEXT}\n"}],
        [{}, {SET: UTC}],
        [{OWN: b"\0"}, {OWN: UTC}],
        [{OWN: "## Time\nsources: L0123abcd\nUTC.\n"}, {SET: "## Z\nsources: L0123abcd\nZulu.\n"}],
    ],
)
def test_a_rule_keeps_its_adoption(later):
    assert list(adoptions({OWN: UTC}, *later).values()) == [days_ago(30)]


def test_a_new_rule_starts_anew():
    since = adoptions({OWN: UTC}, {OWN: f"{UTC}## Logs\nAs JSON.\n"})
    assert since == {"time": days_ago(30), "logs": days_ago(29)}


@pytest.mark.parametrize(("was", "since"), [(f"## UTC\n{TEXT}\n", 30), ("## Time\nAny.\n", 10)])
def test_a_rule_that_moves_to_the_organisation_keeps_its_history_unlike_an_override(was, since):
    shared = {"RULES.md": UTC}
    (rule,) = Rulebook(cached_of(".rules", 1, shared)).rules_for(cached_of("web", 2)).rules
    own, inherited = history({OWN: was}, {}), history(shared, name=".rules", start=10)
    assert adopted(rule, inherited, own) == days_ago(since)


def test_pull_requests_are_counted_once_in_each_period_in_which_they_were_reviewed():
    made = [remark(1, days_old=40), remark(9, days_old=41, pull=1), remark(3, days_old=5)]
    reviewed = {1: [41, 40], 2: [35, 20], 3: [5, 5], 4: [2, 2], 5: [400, 400]}
    times = {number: [days_ago(days) for days in ages] for number, ages in reviewed.items()}
    since = {"time": days_ago(30), "old": LONG_AGO}

    counts = tally(since, {"time": made}, made, times)

    assert counts.periods == {"time": (1, 2, 1, 3), "old": (0, 0, 0, 4)}
    assert counts.repeats == {"time": ("c3",)}


@pytest.mark.parametrize(
    ("effect", "text"),
    [
        (Effect(Period(8, 40), Period(1, 20)), "20% to 5%"),
        (Effect(Period(8, 40), Period(1, 19)), "too little data"),
        (Effect(Period(3, 400), Period(1, 200)), "too little data"),
        (Effect(None, Period(9, 200)), "too little data"),
        (Effect(), ""),
    ],
)
def test_a_percentage_needs_enough_data(effect, text):
    assert change_text(effect) == text
