"""What a conversation decides about each finding. No I/O."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from bot.base.redaction import redact
from bot.findings.commands import Command, parse_commands
from bot.findings.model import Decision, Finding, Record
from bot.forge.issues import IssueComment, TimelineEntry
from bot.forge.models import Accounts

Cause = Literal[
    "unknown_number", "no_verdict", "under_quote", "own_pull", "own_push", "edited", "no_number"
]


@dataclass(frozen=True)
class Answer:
    comment: IssueComment
    command: Command

    @property
    def decision(self) -> Decision | None:
        comment, command = self.comment, self.command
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


@dataclass(frozen=True)
class Mistake:
    """A team member's answer that could not be recorded."""

    number: int
    cause: Cause
    comment: IssueComment


def answers_in(
    comments: Iterable[IssueComment], bot: Accounts, threads: Mapping[int, Sequence[int]] = {}
) -> list[Answer]:
    """Oldest first. An edit leaves a comment in its place, so mending a typo overrules nobody.

    `threads` has, by a line comment's id, the findings in whose thread it stands.
    """
    return [
        Answer(comment, command)
        for comment in sorted(comments, key=lambda comment: comment.id)
        if comment.user not in bot
        for command in parse_commands(comment.body, threads.get(comment.id, ()))
    ]


def decide(
    record: Record,
    answers: Sequence[Answer],
    team: Collection[int],
    pushes: Sequence[TimelineEntry] = (),
) -> tuple[dict[int, Decision], list[Mistake]]:
    """The newest decision on each finding, and the mistakes that no later answer has mended."""
    findings = {finding.number: finding for finding in record.findings}
    decisions: dict[int, Decision] = {}
    mistakes: dict[int, Mistake] = {}
    for answer in answers:
        comment, decision = answer.comment, answer.decision
        for number in answer.command.numbers:
            if (finding := findings.get(number)) is None:
                if comment.user.id in team and not 0 < number <= record.lost_up_to:
                    mistakes[number] = Mistake(number, "unknown_number", comment)
                continue
            # What somebody decided while on the team outlasts their leaving it.
            if not (comment.user.id in team or _is_recorded(answer, finding)):
                continue
            if comment.updated_at < finding.reported_at:
                continue  # Whatever it meant, it was not this finding.
            if cause := _objection(answer, finding, pushes):
                mistakes[number] = Mistake(number, cause, comment)
            elif decision:
                decisions[number] = decision
                mistakes.pop(number, None)
    return decisions, list(mistakes.values())


def _objection(answer: Answer, finding: Finding, pushes: Sequence[TimelineEntry]) -> Cause | None:
    comment, command = answer.comment, answer.command
    if command.under_quote:
        return "under_quote"
    if command.verdict is None:
        return "no_verdict"
    if finding.locked_to is None or command.verdict == "accepted":
        return None
    if comment.user.id == finding.locked_to:
        return "own_pull"
    if _may_have_pushed(comment, finding, pushes):
        return "own_push"
    # A writer can edit anybody's comment, also the bot's that tells which finding a thread is for.
    if command.by_thread:
        return "no_number"
    is_edited = comment.updated_at > comment.created_at
    return "edited" if is_edited and not _is_recorded(answer, finding) else None


def _may_have_pushed(
    comment: IssueComment, finding: Finding, pushes: Sequence[TimelineEntry]
) -> bool:
    """Did the comment's writer push before it, and no later than the finding's line came?"""
    with_line = (push.id for push in pushes if finding.first_commit in push.body)
    last = min(comment.id, next(with_line, comment.id))
    return any(push.user and push.user.id == comment.user.id and push.id <= last for push in pushes)


def _is_recorded(answer: Answer, finding: Finding) -> bool:
    is_its_comment = finding.decision and finding.decision.comment_id == answer.comment.id
    return bool(is_its_comment) and finding.verdict == answer.command.verdict


def with_decisions(record: Record, decisions: dict[int, Decision]) -> Record:
    findings = (f.model_copy(update={"decision": decisions.get(f.number)}) for f in record.findings)
    return record.model_copy(update={"findings": tuple(findings)})
