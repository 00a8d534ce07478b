"""How pull requests are counted before a rule and after it."""

from datetime import timedelta

from bot.report.effect import LONG_AGO, tally
from tests.learning.history import NOW, remark


def days_ago(days):
    return NOW - timedelta(days=days)


def test_pull_requests_are_counted_once_in_each_period_in_which_they_were_reviewed():
    made = [remark(1, days_old=40), remark(9, days_old=41, pull=1), remark(3, days_old=5)]
    reviewed = {1: [41, 40], 2: [35, 20], 3: [5, 5], 4: [2, 2], 5: [400, 400]}
    times = {number: [days_ago(days) for days in ages] for number, ages in reviewed.items()}
    since = {"time": days_ago(30), "old": LONG_AGO}

    counts = tally(since, {"time": made}, made, times)

    assert counts.periods == {"time": (1, 2, 1, 3), "old": (0, 0, 0, 4)}
    assert counts.repeats == {"time": ("c3",)}
