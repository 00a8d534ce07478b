"""Decides which of the things said on a pull request are evidence. No I/O."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from bot.forge.issues import Comment
from bot.forge.models import User
from bot.forge.pulls import Pull
from bot.forge.reviews import LineComment, Review
from bot.learning.evidence import MAX_TEXT, Evidence, storable
from bot.learning.redaction import redact

MAX_HUNK_LINES = 12
MAX_REQUESTS = 5  # In one comment.

_COMMAND = re.compile(r" {0,3}/rulekeeper\b", re.I)
_REMEMBER = re.compile(r" {0,3}/rulekeeper[ \t]+remember\b:?(.*)", re.I)
_FENCE = re.compile(r" {0,3}(`{3,}(?!.*`)|~{3,})")
_HTML_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)", re.S)


@dataclass(frozen=True)
class Discussion:
    pull: Pull
    reviews: Sequence[Review]
    line_comments: Sequence[LineComment]
    conversation: Sequence[Comment]


@dataclass(frozen=True)
class Teachers:
    """Whose words count."""

    team: frozenset[int]
    ignored: frozenset[str]  # Logins, in lower case.
    bot_id: int

    def include(self, user: User) -> bool:
        return user.id in self.team and user.login.lower() not in self.ignored


def requests_in(body: str) -> list[str]:
    """The text of each `/rulekeeper remember`, which runs to the end of its paragraph."""
    if "/rulekeeper" not in body.lower():
        return []
    requests: list[list[str]] = []
    fence, reading = "", False
    for line in _HTML_COMMENT.sub("", body).splitlines():
        mark = _FENCE.match(line)
        if fence:
            fence = "" if mark and mark[1].startswith(fence) else fence
        elif mark:
            fence, reading = mark[1], False
        elif command := _REMEMBER.match(line):
            requests.append(command[1].split())
            reading = True
        elif _COMMAND.match(line) or (reading and requests[-1] and not line.strip()):
            reading = False
        elif reading:
            requests[-1] += line.split()
    return [" ".join(words) for words in requests if words][:MAX_REQUESTS]


def evidence_in(discussion: Discussion, teachers: Teachers) -> list[Evidence]:
    return [*_corrections(discussion, teachers), *_requests(discussion, teachers)]


def _corrections(discussion: Discussion, teachers: Teachers) -> Iterator[Evidence]:
    pull = discussion.pull
    if pull.user.id == teachers.bot_id:
        return  # What is said there is about rule files, and says nothing about the code.
    openers: dict[tuple[str, int, int], LineComment] = {}
    for comment in sorted(discussion.line_comments, key=lambda comment: comment.id):
        openers.setdefault(comment.thread, comment)
    for comment in openers.values():
        user = comment.user
        if not user or user.id == pull.user.id or not teachers.include(user):
            continue
        if any(map(_COMMAND.match, comment.body.splitlines())):
            continue
        yield Evidence(
            id=f"c{comment.id}",
            kind="review",
            branch=pull.base.label,
            text=storable(comment.body),
            path=comment.path,
            at=comment.created_at,
            author=user.login,
            pull=pull.number,
            url=comment.html_url,
            diff_hunk=_end_of(comment.diff_hunk),
        )


def _requests(discussion: Discussion, teachers: Teachers) -> Iterator[Evidence]:
    def asked(
        stem: str,
        said: Review | LineComment | Comment,
        at: datetime,
        path: str = "",
        edited: bool = False,
    ) -> Iterator[Evidence]:
        if not said.user or not teachers.include(said.user):
            return
        for index, text in enumerate(requests_in(said.body), 1):
            yield Evidence(
                id=f"{stem}{said.id}-{index}",
                kind="request",
                branch=discussion.pull.base.label,
                text=storable(text),
                path=path,
                at=at,
                author=said.user.login,
                pull=discussion.pull.number,
                url=said.html_url or discussion.pull.html_url,
                edited=edited,
            )

    for review in discussion.reviews:
        yield from asked("r", review, review.submitted_at)
    for line in discussion.line_comments:
        yield from asked("m", line, line.created_at, line.path)
    for comment in discussion.conversation:
        yield from asked(
            "m", comment, comment.created_at, edited=comment.updated_at > comment.created_at
        )


def comment_id_of(request: Evidence) -> int | None:
    """The comment that holds a request; None for a review's summary, which is no comment."""
    stem = request.id.partition("-")[0]
    return int(stem[1:]) if stem.startswith("m") else None


def _end_of(diff_hunk: str) -> str:
    """A hunk ends at the commented line, and only its last lines tell what a suggestion changes."""
    return "\n".join(redact(diff_hunk).splitlines()[-MAX_HUNK_LINES:])[-MAX_TEXT:]
