"""`rulekeeper mine`: what the bot would learn and propose from a file of review comments."""

import asyncio
import json
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from bot.base.bounded import TooCostly
from bot.base.errors import Failure, WrongUse
from bot.base.redaction import redact
from bot.base.settings import ModelSettings
from bot.base.wording import count
from bot.changes.clone import BATCH_MEGABYTES, opened
from bot.changes.git import Git, GitError
from bot.cli.history import read_history
from bot.cli.running import progress_of, say
from bot.evidence.model import ACTIVE_AT, Evidence, TrackedRule
from bot.forge.tree import DiskTree
from bot.learning.lifecycle import Facts, track
from bot.learning.llm.answers import LearningAnswers
from bot.learning.llm.model_learner import ModelLearner
from bot.learning.llm.proving import proven, recent_changes
from bot.learning.recurring import find_recurring
from bot.model.answers import answers_in
from bot.model.batches import Session
from bot.model.client import ModelClient
from bot.model.errors import ModelFailure
from bot.proposals.chooser import Chooser
from bot.proposals.model import Draft, Selection
from bot.proposals.verdicts import Verdicts
from bot.rulebook.instructions import find_instructions
from bot.rulebook.layers import read_rule_files
from bot.rules.layout import NUMBERED_FILE
from bot.rules.merge import merge
from bot.rules.model import Layer
from bot.weekly.drafts import draft_of, same_words
from bot.weekly.screening import Surroundings, screen

TOO_FEW = f"It came up in fewer than {ACTIVE_AT} pull requests."
UNWORDED = "It is a question or only a few words."
WAITING = "Better rules come first, so it waits for a later proposal."
WITHOUT_A_MODEL = (
    "Without a model, only advice in nearly the same words is found. To find more, set "
    "RULEKEEPER_MODEL_URL."
)

Row = dict[str, object]


async def mine(
    file: Annotated[
        Path, typer.Argument(help="Review comments, as JSON Lines or as GitHub's API prints them.")
    ],
    checkout: Annotated[
        Path | None,
        typer.Option(exists=True, file_okay=False, help="The repository that they are about."),
    ] = None,
    answers: Annotated[
        Path | None,
        typer.Option(help="Keep the model's answers in this file, to pay for none twice."),
    ] = None,
) -> None:
    """Print the advice that recurs in review comments, and what the bot would propose of it.

    With RULEKEEPER_MODEL_URL, the comments and excerpts of the checkout are sent to that model.
    """
    history, settings = read_history(file), ModelSettings.load()
    if checkout and len(history) > 1:
        raise WrongUse(f"--checkout is one repository, but {file} is about {len(history)}.")
    problems: list[str] = []

    async def rows_of(repo: str) -> list[Row]:
        """A model's failure in one repository leaves the others to be printed."""
        session, rows = Session(model, progress_of(repo)), []
        learner = ModelLearner(model, session, await LearningAnswers.load(cache_of(repo)))
        try:
            rows = await _rows(history[repo], checkout, learner if settings.model_url else None)
            problem = session.shortfall
        except ModelFailure as failure:
            problem = str(failure)
        if problem:
            problems.append(f"{repo}: {problem}")
        return [{"repo": repo} | row for row in rows]

    with answers_in(answers if settings.model_url else None) as cache_of:
        async with ModelClient(settings) as model:
            rows = list(chain(*await asyncio.gather(*map(rows_of, history))))
    for row in rows:
        typer.echo(json.dumps(row))
    if settings.model_url:
        say(f"The model used {model.tokens:,} tokens in {count(model.calls, 'call')}.", error=True)
    else:
        total = count(sum(map(len, history.values())), "review comment")
        say(f"Read {total}, and found {count(len(rows), 'rule')}. {WITHOUT_A_MODEL}", error=True)
    if problems:
        cure = "Run it again to go on." if answers else "With --answers FILE, a rerun can go on."
        raise Failure("\n".join([*problems, cure]))


async def _rows(
    remarks: list[Evidence], checkout: Path | None, learner: ModelLearner | None
) -> list[Row]:
    """Learn, draft and choose as the bot does, but however old the remarks are."""
    tree = DiskTree(checkout) if checkout else None
    layer = await read_rule_files(tree, "repo") if tree else Layer(scope="repo", files=())
    instructions = (await find_instructions(tree)).rules if tree else ()
    verdicts, same_advice = Verdicts({}, layer), learner.same_advice if learner else same_words
    chooser = Chooser(merge(layer, "not_found"), verdicts, same_advice, instructions)

    if learner:
        await learner.consult(remarks, verdicts)
    clusters = learner.clusters(remarks) if learner else find_recurring(remarks)
    by_id = {each.id: each for each in remarks}
    found = track((), clusters, Facts(by_id, {}, verdicts, datetime.min.replace(tzinfo=UTC)))
    drafted = (draft_of(t, [by_id[i] for i in t.cluster.evidence], public=False) for t in found)
    drafts = [draft for draft in drafted if draft]

    if learner:
        commented = Surroundings({each.path for each in remarks if each.path})
        around = await Surroundings.of(tree, may_send_code=True) if tree else commented
        chosen = await screen(learner, chooser, drafts, around, [k.text for k in chooser.known])
        if checkout and not (checkout / NUMBERED_FILE).exists():
            chosen.rules = await _with_checks(chosen.rules, checkout, learner)
    else:
        chosen = await chooser.choose(drafts)
    return [_row(tracked, chosen) for tracked in found]


async def _with_checks(rules: list[Draft], checkout: Path, learner: ModelLearner) -> list[Draft]:
    if not any(rule.offered for rule in rules):
        return rules
    try:
        async with opened(Git(checkout / ".git", BATCH_MEGABYTES)) as clone:
            changes = await recent_changes(clone, *await clone.words("rev-parse", "HEAD"))
    except (GitError, TooCostly) as error:
        say(f"The rules get no checks, since the history could not be read: {error}", error=True)
        return rules
    return [await proven(rule, changes, learner.answers.replies, learner.model) for rule in rules]


def _row(tracked: TrackedRule, chosen: Selection) -> Row:
    rule = tracked.rule
    draft = next((each for each in chosen.rules if each.id == rule.id), None)
    reasons = {each.id: why for each, why in chosen.left_out}
    why_not = UNWORDED if not rule.worded else WAITING if rule.status == "active" else TOO_FEW
    return {
        "title": redact((draft or rule).title),
        "text": redact((draft or rule).text),
        "paths": (draft or rule).paths,
        "evidence": [each.id for each in draft.evidence] if draft else tracked.cluster.evidence,
        "status": rule.status,
        "worded": rule.worded,
        "proposed": draft is not None,
        "why_not": None if draft else reasons.get(rule.id, why_not),
    } | ({draft.proof.check.kind: draft.proof.check.pattern} if draft and draft.proof else {})
