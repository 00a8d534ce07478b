"""Makes the decisions and the comment of one pull request agree with its conversation."""

from bot.access.audience import may_quote
from bot.cache.model import org_config
from bot.cache.sync import org_rules
from bot.findings.answers import Mistake, decide
from bot.findings.conversation import read_conversation
from bot.findings.decisions import Mine, apply_decisions
from bot.findings.messages import TOPIC, findings_comment
from bot.findings.model import Record
from bot.findings.privacy import cited_repositories, for_audience
from bot.findings.storage import change_record, load_record, note_quoting
from bot.forge.client import NotFound
from bot.forge.models import Repo
from bot.forge.repos import repo_by_id
from bot.publish.comments import ensure_comment
from bot.services import Services


async def reconcile(services: Services, repo_id: int, pull: int, mine: Mine) -> None:
    record = await load_record(services.redis, repo_id, pull)
    if record is None:
        # Also after a wipe, when the old comment is all that is left and so stays as it is.
        await note_quoting(services.redis, repo_id, pull, None)
        return
    repo = await repo_by_id(services.forge, repo_id)
    if repo is None or not services.settings.serves(repo.org) or not repo.takes_pull_requests:
        return
    try:
        conversation = await read_conversation(services.forge, repo, pull)
    except NotFound:  # An owner deleted the pull request, and the answers with it.
        await apply_decisions(services, repo, pull, record, {}, mine)
        await note_quoting(services.redis, repo_id, pull, None)
        return
    decisions, mistakes = decide(record, conversation.answers, conversation.team)
    record = await apply_decisions(services, repo, pull, record, decisions, mine)
    await _publish(services, repo, pull, record, mistakes)


async def _publish(
    services: Services, repo: Repo, pull: int, record: Record, mistakes: list[Mistake]
) -> None:
    redis = services.redis
    source_id = await _quotable_source(services, repo, record)
    if source_id:  # Noted before the write and cleared after it, so no such comment is missed.
        await note_quoting(redis, repo.id, pull, source_id)
    text = findings_comment(repo, for_audience(record, {repo.id, source_id or repo.id}), mistakes)
    # A comment that a person deleted comes back only when a review has something new to say.
    is_news = record.shown_revision != record.revision
    await ensure_comment(services.forge, repo, pull, TOPIC, text, create=is_news)
    if not source_id:
        await note_quoting(redis, repo.id, pull, None)
    shown = {"shown_revision": record.revision}
    await change_record(redis, repo.id, pull, lambda now: now and now.model_copy(update=shown))


async def _quotable_source(services: Services, repo: Repo, record: Record) -> int | None:
    """The id of `.rules`, if the record names its rules and the comment may too."""
    rules = await org_rules(services, repo.org)
    if rules is None or rules.repo.id not in cited_repositories(record) - {repo.id}:
        return None
    source = await repo_by_id(services.forge, rules.repo.id)
    if source and may_quote(source, repo, org_config(rules).share_private):
        return source.id
    return None
