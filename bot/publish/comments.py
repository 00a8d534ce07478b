"""One comment a topic, edited in place."""

from bot.forge import issues
from bot.forge.client import Forge
from bot.forge.issues import IssueComment
from bot.forge.models import Repo


def marker(topic: str) -> str:
    return f"<!-- rulekeeper:{topic} -->"


async def our_comments(forge: Forge, repo: Repo, number: int, topic: str) -> list[IssueComment]:
    """Anyone can paste the marker, so the author counts too."""
    ours = await forge.accounts()
    return [
        comment
        for comment in await issues.comments(forge, repo, number)
        if comment.user in ours and comment.body.startswith(marker(topic))
    ]


async def ensure_comment(
    forge: Forge, repo: Repo, number: int, topic: str, text: str, create: bool = True
) -> None:
    """Call it from one job for each topic. Without `create`, only an earlier comment is edited."""
    body = f"{marker(topic)}\n{text}".strip()
    ours = await our_comments(forge, repo, number, topic)
    if not ours:
        if create:
            await issues.add_comment(forge, repo, number, body)
        return
    if ours[0].body.strip() != body:
        await issues.edit_comment(forge, repo, ours[0].id, body)
    # A write that timed out can land after the one that was made in its place.
    for twin in ours[1:]:
        await issues.delete_comment(forge, repo, twin.id)


async def keep_comment(forge: Forge, repo: Repo, number: int, topic: str, text: str) -> None:
    """Like `ensure_comment`, but with nothing to say, delete the comment."""
    if text:
        await ensure_comment(forge, repo, number, topic, text)
        return
    for comment in await our_comments(forge, repo, number, topic):
        await issues.delete_comment(forge, repo, comment.id)
