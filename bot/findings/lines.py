"""The bot's own findings as line comments, and the answers in their threads."""

from collections.abc import Iterator, Sequence

from bot.findings.messages import LINE_TOPIC, SETTLED, line_comment, review_body
from bot.findings.model import Finding, Record
from bot.forge import issues, reviews
from bot.forge.client import Forge
from bot.forge.issues import IssueComment
from bot.forge.models import Accounts, Repo
from bot.forge.reviews import LineComment
from bot.publish.comments import marker

MAX_LINE_COMMENTS = 10  # Of findings that still hold.


def _ours(
    comments: Sequence[LineComment], bot: Accounts, record: Record
) -> list[tuple[LineComment, Finding]]:
    findings = {marker(f"{LINE_TOPIC}:{f.key}"): f for f in record.findings if f.key}
    marked = ((comment, findings.get(comment.body.partition("\n")[0])) for comment in comments)
    return [(comment, finding) for comment, finding in marked if finding and comment.user in bot]


def threads_of(
    comments: Sequence[LineComment], bot: Accounts, record: Record
) -> dict[int, list[int]]:
    """Give for each comment's id the numbers of the findings in whose thread it stands."""
    threads = [(ours.thread, finding.number) for ours, finding in _ours(comments, bot, record)]
    return {each.id: [n for thread, n in threads if thread == each.thread] for each in comments}


def as_conversation(comments: Sequence[LineComment]) -> Iterator[IssueComment]:
    for comment in comments:
        if comment.user:
            edited = comment.updated_at or comment.created_at
            yield IssueComment.model_validate(dict(comment, updated_at=edited))


async def publish_lines(
    forge: Forge, repo: Repo, pull: int, record: Record, known: Sequence[LineComment], head: str
) -> None:
    """Keep each line comment true to its finding. With `head`, post new ones in one review."""
    ours = _ours(known, await forge.accounts(), record)
    for comment, finding in ours:
        if not finding.path and (SETTLED in comment.body or not head):
            continue  # Since a wipe, the comment knows more than the record.
        if comment.body.strip() != (body := line_comment(finding)):
            await issues.edit_comment(forge, repo, comment.id, body)
    has_one = {finding.number for _, finding in ours if finding.is_current}
    new = [
        finding
        for finding in record.findings
        if finding.key and finding.number > record.commented_up_to and finding.is_open
    ]
    due = [f for f in new if f.line and f.commit == head and f.number not in has_one]
    due = sorted(due, key=lambda f: f.by != "check")[: max(0, MAX_LINE_COMMENTS - len(has_one))]
    if due:
        comments = [(f.path, f.line or 0, line_comment(f)) for f in due]
        await reviews.post_review(forge, repo, pull, head, review_body(len(new)), comments)
