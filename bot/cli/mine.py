"""`rulekeeper mine`: what the bot would learn from a file of review comments."""

import asyncio
import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated

import typer
from pydantic import BaseModel, ConfigDict, ValidationError

from bot.base.decoding import to_text
from bot.base.errors import Failure
from bot.base.redaction import redact
from bot.base.settings import ModelSettings
from bot.base.wording import count
from bot.cli.running import explaining_failures, progress_of, run, say
from bot.evidence.model import ACTIVE_AT, Convention, Remark
from bot.learning.llm.answers import LearningAnswers
from bot.learning.llm.study import conventions, study
from bot.learning.recurring import convention_of, find_recurring
from bot.model.answers import answers_in
from bot.model.batches import Session
from bot.model.client import ModelClient
from bot.model.errors import ModelFailure


class HistoryLine(BaseModel):
    """One line of a review history."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    id: str
    repo: str
    pr: str
    body: str
    path: str | None = None
    author: str | None = None
    pr_author: str | None = None
    created_at: datetime | None = None
    in_reply_to: str | None = None
    diff_hunk: str | None = None

    @property
    def teaches(self) -> bool:
        by_others = not self.author or (
            self.author != self.pr_author and "[bot]" not in self.author
        )
        return by_others and not self.in_reply_to

    def as_remark(self) -> Remark:
        written = self.created_at or datetime.min
        written = written.replace(tzinfo=written.tzinfo or UTC)
        return Remark(self.id, self.pr, self.body, self.path or "", written, self.diff_hunk or "")


def mine(
    file: Annotated[Path, typer.Argument(help="Review comments, one JSON object a line.")],
    answers: Annotated[
        Path | None,
        typer.Option(help="Keep the model's answers in this file, to pay for none twice."),
    ] = None,
) -> None:
    """Print the advice that recurs in a file of review comments, as JSON Lines.

    With RULEKEEPER_MODEL_URL, the comments are sent to that model.
    """
    try:
        history = read_history(file)
    except (OSError, ValueError) as error:
        say(f"{file}: {error.strerror if isinstance(error, OSError) else error}", error=True)
        raise typer.Exit(1) from error
    with explaining_failures():
        settings = ModelSettings.load()
    if settings.model_url:
        run(_mine_with_model(history, settings, answers))
        return

    found = {repo: find_recurring(remarks) for repo, remarks in history.items()}
    for repo, groups in found.items():
        _print(repo, map(convention_of, groups))
    total = count(sum(map(len, history.values())), "review comment")
    say(
        f"Read {total}, and found {count(sum(map(len, found.values())), 'rule')}. Without a model, "
        "only advice in nearly the same words is found. To find more, set RULEKEEPER_MODEL_URL.",
        error=True,
    )


async def _mine_with_model(
    history: Mapping[str, list[Remark]], settings: ModelSettings, answers: Path | None
) -> None:
    """Study the repositories side by side, and print those that the model got through."""
    problems: list[str] = []

    async def rules_of(repo: str) -> list[Convention]:
        session = Session(model, progress_of(repo))
        known = await LearningAnswers.load(cache_of(repo))
        try:
            await study(session, known, history[repo])
        except ModelFailure as failure:
            problems.append(f"{repo}: {failure}")
            return []
        if session.shortfall:
            problems.append(f"{repo}: {session.shortfall}")
        return [found.convention for found in conventions(known, history[repo], model.name)]

    with answers_in(answers) as cache_of:
        async with ModelClient(settings) as model:
            found = await asyncio.gather(*map(rules_of, history))
    for repo, rules in zip(history, found, strict=True):
        _print(repo, rules)
    say(f"The model used {model.tokens:,} tokens in {count(model.calls, 'call')}.", error=True)
    if problems:
        cure = "Run it again to go on." if answers else "With --answers FILE, a rerun can go on."
        raise Failure("\n".join([*problems, cure]))


def _print(repo: str, found: Iterable[Convention]) -> None:
    for convention in found:
        typer.echo(json.dumps(as_proposal(repo, convention)))


def read_history(file: Path) -> dict[str, list[Remark]]:
    """Return each repository's remarks, without replies, and authors' and bots' comments."""
    history: dict[str, dict[str, Remark]] = defaultdict(dict)
    for number, line in enumerate(to_text(file.read_bytes()).split("\n"), 1):
        if not line.strip():
            continue
        try:
            comment = HistoryLine.model_validate(json.loads(line))
        except json.JSONDecodeError as error:
            reason = f"expected one JSON object a line ({error.msg}, column {error.colno})"
            raise ValueError(f"line {number}: {reason}") from error
        except RecursionError:
            raise ValueError(f"line {number}: it is nested too deeply") from None
        except ValidationError as error:
            problem = error.errors()[0]
            reason = "expected one JSON object a line"
            if problem["loc"]:
                reason = f"`{problem['loc'][0]}`: {problem['msg']}"
            raise ValueError(f"line {number}: {reason}") from error
        if comment.teaches:
            history[comment.repo][comment.id] = comment.as_remark()  # Exports can overlap.
    return {repo: list(remarks.values()) for repo, remarks in history.items()}


def as_proposal(repo: str, convention: Convention) -> dict[str, object]:
    return {
        "repo": repo,
        "title": redact(convention.title),
        "text": redact(convention.text),
        "paths": list(convention.paths),
        "evidence": list(convention.evidence),
        "status": "active" if convention.units >= ACTIVE_AT else "pending",
        "worded": convention.worded,
    }
