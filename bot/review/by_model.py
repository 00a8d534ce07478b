"""Has a model read a pull request, with the rules that it may be given."""

from bot.agentfiles.updates import default_branch_tree
from bot.base.bounded import TooCostly, bounded
from bot.base.decoding import to_text
from bot.base.logs import log
from bot.base.wording import count
from bot.changes.clone import Clone
from bot.changes.diff import pull_diff, texts_of
from bot.changes.unified import FileDiff
from bot.forge.tree import Tree
from bot.model.answers import RedisAnswers
from bot.review.excerpts import handwritten, rules_to_read, surrounding_lines
from bot.review.pulls import PullReview
from bot.review.reading import Reading, read_change
from bot.rulebook.consent import may_read, model_for
from bot.rulebook.instructions import instructions_of
from bot.rulebook.tallies import load_tallies
from bot.rules.model import Rule
from bot.store.keys import PREFIX

TOKENS_A_RUN = 60_000
ANSWERS_KEPT_SECONDS = 30 * 86_400


async def read_pull(review: PullReview) -> tuple[list[Rule], Reading, str]:
    """Give the rules that the model had, what it found, and what the status must say of it."""
    services, repo, source = review.services, review.pull.repo, review.rulebook.source
    shared = [source.repo] if source and may_read(source, source.repo) else []
    if (model := model_for(services, "review", source, repo, *shared)) is None:
        return [], Reading([], []), "No model read the change: the bot's operator has set up none."
    allowed = [rule for rule in review.rules if shared or rule.scope == "repo"]
    instructions = await instructions_of(services, review.cached)
    tallies = (await load_tallies(services.redis, [repo.id]))[repo.id]
    rules = [
        rule
        for rule in rules_to_read(allowed, instructions.rules, review.cached.layer)
        if not any(tally.silences(rule.title, rule.body) for tally in tallies)
    ]
    # Answers that private rules went into are of no use once those may not be quoted here.
    audience = any(map(review.rulebook.private_home, rules))
    prefix = f"{PREFIX}review:answers:{repo.id}:{audience:d}"
    cache = RedisAnswers(services.redis, prefix, ANSWERS_KEPT_SECONDS)
    try:
        files = await review.on_clone(lambda clone: _files(review, clone))
        reading = await read_change(model, cache, files, rules, TOKENS_A_RUN)
    except TooCostly:
        return [], Reading([], []), "The change is too large for the model."
    if reading.unread:
        log.warning("review left unfinished", reason=reading.why)
        return rules, reading, f"The model has not read {count(len(reading.unread), 'file')} yet."
    if instructions.unread or len(allowed) < len(review.rules):
        lacking = "some instructions" if instructions.unread else "the shared rules"
        return rules, reading, f"A model has read the change, but without {lacking}."
    return rules, reading, "A model has read the change."


async def _files(review: PullReview, clone: Clone) -> list[FileDiff]:
    services, cached, pull = review.services, review.cached, review.pull
    around = surrounding_lines(services.settings.model_context_tokens)
    files = await pull_diff(clone, pull.base.sha, pull.head.sha, around)
    texts = await texts_of(clone.tree(pull.head.sha), [file.path for file in files if file.added])
    attributes = await attributes_in(await default_branch_tree(services, cached))
    return await bounded(handwritten, files, texts, cached.layer.scope, attributes)


async def attributes_in(tree: Tree) -> str:
    return to_text(await tree.bytes_at(".gitattributes"))
