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
from bot.evidence.model import Remark

EXPECTED = "expected one JSON object a line, or GitHub's lists of them"

_PULL_URL = re.compile(r"/repos/(?P<repo>[^/]+/[^/]+)/pulls/(?P<pr>\d+)$")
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
    author: Name | None = Field(
        None, validation_alias=AliasChoices("author", AliasPath("user", "login"))
    )
    pr_author: Name | None = None
    created_at: datetime | None = None
    in_reply_to: Name | None = Field(
        None, validation_alias=AliasChoices("in_reply_to", "in_reply_to_id")
    )
    diff_hunk: str | None = None
    account: object = Field(None, validation_alias=AliasPath("user", "type"))

    @property
    def teaches(self) -> bool:
        is_bot = self.account == "Bot" or "[bot]" in (self.author or "")
        is_own = self.author and self.author == self.pr_author
        return not (is_bot or is_own or self.in_reply_to)

    def as_remark(self) -> Remark:
        written = self.created_at or datetime.min
        written = written.replace(tzinfo=written.tzinfo or UTC)
        return Remark(self.id, self.pr, self.body, self.path or "", written, self.diff_hunk or "")


def read_history(file: Path) -> dict[str, list[Remark]]:
    """Return each repository's remarks, without replies, and authors' and bots' comments."""
    history: dict[str, dict[str, Remark]] = defaultdict(dict)
    text, end, decoder = to_text(file.read_bytes()), 0, json.JSONDecoder()
    while start := _VALUE_START.search(text, end):
        try:
            value, end = decoder.raw_decode(text, start.start())
            comments = list(_comments_in(value))
        except (ValueError, RecursionError) as error:
            line = text.count("\n", 0, start.start()) + 1
            raise ValueError(f"line {line}: {_reason(error)}") from error
        for comment in comments:
            if comment.teaches:
                history[comment.repo][comment.id] = comment.as_remark()  # Exports can overlap.
    return {repo: list(remarks.values()) for repo, remarks in history.items()}


def _comments_in(value: Any) -> Iterator[Comment]:
    if isinstance(value, list):
        for each in value:
            yield from _comments_in(each)
        return
    pull = isinstance(value, dict) and _PULL_URL.search(str(value.get("pull_request_url")))
    yield Comment.model_validate(pull.groupdict() | value if pull else value)


def _reason(error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    if isinstance(error, ValidationError):
        problem = error.errors()[0]
        return f"`{problem['loc'][0]}`: {problem['msg']}" if problem["loc"] else EXPECTED
    return f"{EXPECTED} ({error})"
