"""What a conversation decides about each finding. No I/O."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from bot.base.redaction import redact
from bot.findings.commands import Command, parse_commands
from bot.findings.model import Decision, Finding, Record
from bot.forge.issues import IssueComment
from bot.forge.models import Accounts

Cause = Literal["unknown_number", "no_verdict", "under_quote", "own_pull", "edited"]


@dataclass(frozen=True)
class Answer:
    comment: IssueComment
    command: Command


@dataclass(frozen=True)
class Mistake:
    """A team member's answer that could not be recorded."""

    number: int
    cause: Cause
    by: str
    url: str


def answers_in(comments: Iterable[IssueComment], bot: Accounts) -> list[Answer]:
    """Oldest first. An edit leaves a comment in its place, so mending a typo overrules nobody."""
    return [
        Answer(comment, command)
        for comment in sorted(comments, key=lambda comment: comment.id)
        if comment.user not in bot
        for command in parse_commands(comment.body)
    ]


def decide(
    record: Record, answers: Sequence[Answer], team: Collection[int]
) -> tuple[dict[int, Decision], list[Mistake]]:
    """The newest decision on each finding, and the mistakes that no later answer has mended."""
    findings = {finding.number: finding for finding in record.findings}
    decisions: dict[int, Decision] = {}
    mistakes: dict[int, Mistake] = {}
    for answer in answers:
        comment, decision = answer.comment, _decision(answer)
        for number in answer.command.numbers:
            finding = findings.get(number)
            # What somebody decided while on the team outlasts their leaving it.
            stands = finding is not None and _same(decision, finding.decision)
            if not (comment.user.id in team or stands):
                continue
            if finding and comment.updated_at < finding.reported_at:
                continue  # Whatever it meant, it was not this finding.
            objection = finding and _objection(finding, answer, stands)
            if finding and decision and not objection:
                decisions[number] = decision
                mistakes.pop(number, None)
            elif objection or not 0 < number <= record.lost_up_to:
                cause = objection or _cause(answer.command, finding is not None)
                mistakes[number] = Mistake(number, cause, comment.user.login, comment.html_url)
    return decisions, list(mistakes.values())


def _objection(finding: Finding, answer: Answer, stands: bool) -> Cause | None:
    """A locked rule's finding needs another's word, and a writer can edit anybody's comment."""
    comment = answer.comment
    if finding.locked_to is None or answer.command.verdict in (None, "accepted"):
        return None
    if comment.user.id == finding.locked_to:
        return "own_pull"
    return "edited" if comment.updated_at > comment.created_at and not stands else None


def with_decisions(record: Record, decisions: dict[int, Decision]) -> Record:
    findings = (f.model_copy(update={"decision": decisions.get(f.number)}) for f in record.findings)
    return record.model_copy(update={"findings": tuple(findings)})


def _decision(answer: Answer) -> Decision | None:
    comment, command = answer.comment, answer.command
    if command.verdict is None or command.under_quote:
        return None
    return Decision(
        verdict=command.verdict,
        reason=redact(command.reason),
        by=comment.user.login,
        url=comment.html_url,
        comment_id=comment.id,
        at=comment.created_at,
    )


def _same(one: Decision | None, other: Decision | None) -> bool:
    if one is None or other is None:
        return False
    return (one.comment_id, one.verdict) == (other.comment_id, other.verdict)


def _cause(command: Command, known: bool) -> Cause:
    if not known:
        return "unknown_number"
    return "under_quote" if command.under_quote else "no_verdict"
