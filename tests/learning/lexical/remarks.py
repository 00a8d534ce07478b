"""Invented review comments, and a short way to mine them."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta

from bot.evidence.model import Convention, Remark
from bot.learning.lexical.miner import mine

HUNK = "@@ -1,1 +1,2 @@\n def run():\n+    pass"

PARAPHRASES = {
    "changelog": [
        "Please add a changelog entry.",
        "This needs an entry in CHANGELOG.md",
        "Don't forget the changelog!",
        "Missing changelog entry for this change.",
    ],
    "logger": [
        "Use the logger instead of print.",
        "Please don't print here, use the logger.",
        "print() calls should go through logging",
        "Could you replace this print with a logger call?",
    ],
    "UTC": [
        "Store timestamps in UTC.",
        "This timestamp should be UTC, not local time.",
        "Please use UTC for all timestamps",
        "We always keep timestamps in UTC; convert only for display.",
    ],
    "SQL": [
        "Use parameterized queries, never build SQL with string formatting.",
        "Please don't format values into the SQL string; use query parameters.",
        "SQL injection risk: pass these as query parameters.",
        "This SQL query should be parameterized.",
    ],
    "timeout": [
        "Can you set a timeout on this HTTP request?",
        "Every HTTP request needs a timeout.",
        "nit: missing timeout, the request could hang forever",
        "Please pass an explicit timeout to the HTTP call.",
    ],
    "context": [
        "Wrap the error with context before returning it.",
        "Could you wrap this error so that the caller gets some context?",
        "Errors should be wrapped with context.",
        "Don't return the bare error, wrap it with context.",
    ],
}

UNRELATED = [
    "Why does the cache expire after five minutes?",
    "This branch looks unreachable to me.",
    "The button is misaligned on narrow screens.",
    "Could the migration run in batches?",
    "I think the index is off by one.",
    "Please move the fixture next to its only user.",
    "Is the lock still held when the callback fires?",
    "The default port clashes with the metrics exporter.",
    "We could stream the upload rather than buffer it.",
    "That regular expression accepts a leading dash.",
    "Let's ask the design team about the colour.",
    "The retry count belongs in the settings.",
]


def remarks(bodies: Iterable[str], hunk: str = HUNK, start: int = 0) -> list[Remark]:
    """One remark a pull request; its id is its position."""
    first = datetime(2026, 1, 1, tzinfo=UTC)
    return [
        Remark(str(n), f"pr{n}", body, f"src/app/file{n}.py", first + timedelta(hours=n), hunk)
        for n, body in enumerate(bodies, start)
    ]


def suggestions(edits: Iterable[tuple[str, str]], start: int = 0) -> list[Remark]:
    return [
        remarks([f"```suggestion\n{new}\n```"], f"{HUNK}\n+{old}", number)[0]
        for number, (old, new) in enumerate(edits, start)
    ]


def evidence(conventions: Iterable[Convention]) -> list[list[int]]:
    return sorted(sorted(map(int, convention.evidence)) for convention in conventions)


def only(found: list[Remark]) -> Convention:
    (convention,) = mine(found)
    return convention
