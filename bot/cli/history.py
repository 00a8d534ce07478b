"""Reads a file of review comments: JSON Lines, or the pages that GitHub's API prints."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import AliasChoices, AliasPath, BaseModel, BeforeValidator, Field, ValidationError

from bot.base.decoding import to_text
from bot.base.errors import Failure
from bot.evidence.model import MAX_REMARKS, Evidence, in_time

EXPECTED = "expected one JSON object a line, or GitHub's lists of them"

_PULL_URL = re.compile(r"/repos/(?P<repo>[^/]+/[^/]+)/pulls/(?P<pr>\d+)$")
_AUTHOR = AliasChoices("author", AliasPath("user", "login"))
_VALUE_START = re.compile(r"\S")


def _as_name(value: object) -> object:
    # A spreadsheet or a data frame writes 17 as 17.0.
    return re.sub(r"^(\d+)\.0+$", r"\1", str(value)) if type(value) in (int, float, str) else value


Name = Annotated[str, BeforeValidator(_as_name)]


class Comment(BaseModel, defer_build=True):
    id: Name
    repo: Name
    pr: Name
    body: str
    path: str | None = None
    author: Name | None = Field(None, validation_alias=_AUTHOR)
    pr_author: Name | None = None
    created_at: datetime | None = None
    in_reply_to: Name | None = None
    in_reply_to_id: Name | None = None
    diff_hunk: str | None = None
    account: object = Field(None, validation_alias=AliasPath("user", "type"))

    @property
    def teaches(self) -> bool:
        is_bot = self.account == "Bot" or "[bot]" in (self.author or "")
        is_own = self.author and self.author == self.pr_author
        return not (is_bot or is_own or self.in_reply_to or self.in_reply_to_id)


def read_history(file: Path) -> dict[str, list[Evidence]]:
    """Return each repository's newest remarks, without replies, and authors' and bots' comments."""
    history: dict[str, dict[str, Evidence]] = defaultdict(dict)
    numbers: dict[str, int] = {}  # A file may give its pull requests any names.
    for comment in (each for each in _comments_in(file) if each.teaches):
        written = comment.created_at or datetime.min
        history[comment.repo][comment.id] = Evidence(  # Exports can overlap.
            id=comment.id,
            kind="review",
            branch="",
            text=comment.body,
            path=comment.path or "",
            at=written.replace(tzinfo=written.tzinfo or UTC),
            pull=numbers.setdefault(comment.pr, len(numbers) + 1),
            diff_hunk=comment.diff_hunk or "",
        )
    return {
        repo: sorted(said.values(), key=in_time)[-MAX_REMARKS:] for repo, said in history.items()
    }


def _comments_in(file: Path) -> Iterator[Comment]:
    try:
        text, end = to_text(file.read_bytes()), 0
    except OSError as error:
        raise Failure(f"{file}: {error.strerror}") from None
    while start := _VALUE_START.search(text, end):
        try:
            value, end = json.JSONDecoder().raw_decode(text, start.start())
            yield from _flattened(value)
        except (ValueError, RecursionError) as error:
            line = text.count("\n", 0, start.start()) + 1
            raise Failure(f"{file}: line {line}: {_reason(error)}") from None


def _flattened(value: Any) -> list[Comment]:
    if isinstance(value, list):
        return [comment for each in value for comment in _flattened(each)]
    pull = isinstance(value, dict) and _PULL_URL.search(str(value.get("pull_request_url")))
    return [Comment.model_validate(pull.groupdict() | value if pull else value)]


def _reason(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, ValidationError):
        problem = error.errors()[0]
        return f"`{problem['loc'][0]}`: {problem['msg']}" if problem["loc"] else EXPECTED
    return f"{EXPECTED} ({error})"
