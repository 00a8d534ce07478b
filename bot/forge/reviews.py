"""Reviews, their line comments, and asking for one."""

from collections.abc import Iterable
from datetime import datetime

from bot.forge.client import Forge, NotFound, ignoring, repo_route
from bot.forge.models import Model, Repo, User

LINE_COMMENTS_IN_A_DRAFT = 100  # The forge tells only its author.


class Review(Model):
    id: int
    user: User | None = None  # None where a team was asked for a review.
    dismissed: bool = False  # Also once its author has given a new verdict.
    state: str
    body: str = ""
    comments_count: int = 0
    submitted_at: datetime
    html_url: str = ""


class LineComment(Model):
    id: int
    body: str
    user: User | None = None
    path: str
    position: int = 0
    original_position: int = 0
    commit_id: str = ""  # The commit that last changed the line.
    diff_hunk: str = ""
    created_at: datetime
    updated_at: datetime | None = None  # It also moves when a push outdates the comment.
    html_url: str

    @property
    def thread(self) -> tuple[str, int, int, str]:
        """Identify the thread by its place: the forge does not link a reply to what it answers."""
        # Forgejo counts `position` within that commit. On a removed line, the commit is the head.
        commit = self.commit_id if self.position else ""
        return self.path, self.position, self.original_position, commit


async def submitted_reviews(forge: Forge, repo: Repo, number: int) -> list[Review]:
    try:
        reviews = await forge.all(Review, repo_route(repo, "pulls", number, "reviews"))
    except NotFound:
        return []
    return [review for review in reviews if review.state != "PENDING"]  # A site admin sees drafts.


async def most_line_comments(forge: Forge, repo: Repo, number: int) -> int:
    """Estimate from above how many line comments there are, with those in others' drafts."""
    path = repo_route(repo, "pulls", number, "reviews")
    try:
        total = (await forge.call("GET", path, query={"page": 1, "limit": 1})).total
    except NotFound:  # An issue.
        return 0
    listed = [] if total == 0 else await forge.all(Review, path)
    drafts = max(0, (total or 0) - len(listed))
    return sum(review.comments_count for review in listed) + drafts * LINE_COMMENTS_IN_A_DRAFT


async def line_comments(
    forge: Forge, repo: Repo, number: int, reviews: Iterable[Review] | None = None
) -> list[LineComment]:
    """List the line comments of these reviews, or else of all submitted ones."""
    found, path = [], repo_route(repo, "pulls", number, "reviews")
    for review in await submitted_reviews(forge, repo, number) if reviews is None else reviews:
        if review.comments_count:
            found += await forge.find(list[LineComment], f"{path}/{review.id}/comments") or []
    return found


async def post_review(
    forge: Forge,
    repo: Repo,
    number: int,
    commit: str,
    body: str,
    comments: Iterable[tuple[str, int, str]],
) -> None:
    """Post comments, each with its path and its line in the new file, as one review."""
    path, me = repo_route(repo, "pulls", number, "reviews"), await forge.me()
    # A call that failed halfway left a draft, which the forge would publish with this review.
    for review in await forge.all(Review, path):
        if review.state == "PENDING" and review.user and review.user.id == me.id:
            await forge.call("DELETE", f"{path}/{review.id}")
    placed = [{"path": file, "new_position": line, "body": text} for file, line, text in comments]
    fields = {"event": "COMMENT", "commit_id": commit, "body": body, "comments": placed}
    await forge.call("POST", path, fields)


async def request_review(forge: Forge, repo: Repo, number: int, name: str) -> bool:
    """Ask the user of that name, or else the team. False if the forge will have neither."""
    path = repo_route(repo, "pulls", number, "requested_reviewers")
    for field in ("reviewers", "team_reviewers"):
        with ignoring():
            await forge.call("POST", path, {field: [name]})
            return True
    return False


async def react(forge: Forge, repo: Repo, comment_id: int, reaction: str) -> bool:
    """False where the forge does not allow that reaction. Repeating one changes nothing."""
    path = repo_route(repo, "issues", "comments", comment_id, "reactions")
    with ignoring():
        await forge.call("POST", path, {"content": reaction})
        return True
    return False
