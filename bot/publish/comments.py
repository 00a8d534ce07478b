"""One comment a topic, edited in place."""

from bot.forge import issues
from bot.forge.client import Forge
from bot.forge.models import Repo


def marker(topic: str) -> str:
    return f"<!-- rulekeeper:{topic} -->"


def is_marked(body: str) -> bool:
    """Does it start like one of the bot's comments? Those explain commands, and give none."""
    return body.startswith("<!-- rulekeeper:")


async def ensure_comment(
    forge: Forge, repo: Repo, number: int, topic: str, text: str, create: bool = True
) -> None:
    """Call it from one job for each topic. Without text, the comment is deleted.

    Without `create`, only an earlier comment is edited.
    """
    body, bot = f"{marker(topic)}\n{text}".strip(), await forge.accounts()
    # Anyone can paste the marker, so the author counts too.
    ours = [
        comment
        for comment in await issues.comments(forge, repo, number)
        if comment.user in bot and comment.body.startswith(marker(topic))
    ]
    if text and create and not ours:
        await issues.add_comment(forge, repo, number, body)
    elif text and ours and ours[0].body.strip() != body:
        await issues.edit_comment(forge, repo, ours[0].id, body)
    # A write that timed out can land after the one that was made in its place.
    for spare in ours[1:] if text else ours:
        await issues.delete_comment(forge, repo, spare.id)
