"""`rulekeeper mine`: what the bot would learn and propose from a file of review comments."""

import asyncio
import json
from collections.abc import Iterator, Mapping, Sequence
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
from bot.cli.running import explaining_failures, progress_of, run, say
from bot.evidence.model import ACTIVE_AT, Convention, Remark
from bot.forge.ignored import Ignored
from bot.forge.tree import DiskTree, TreeTooLarge
from bot.learning.llm.answers import LearningAnswers
from bot.learning.llm.model_learner import ModelLearner
from bot.learning.llm.proving import proven, recent_changes
from bot.learning.llm.study import conventions, study
from bot.learning.recurring import convention_of, find_recurring
from bot.model.answers import answers_in
from bot.model.batches import Session
from bot.model.client import ModelClient
from bot.model.errors import ModelFailure
from bot.proposals.chooser import Chooser
from bot.proposals.model import Cited, Draft, Origin, SameAdvice, Selection
from bot.proposals.verdicts import Verdicts
from bot.rulebook.instructions import find_instructions
from bot.rulebook.layers import read_rule_files
from bot.rules.layout import NUMBERED_FILE
from bot.rules.merge import merge
from bot.rules.model import Layer
from bot.weekly.drafts import same_words
from bot.weekly.screening import Surroundings, screen

TOO_FEW = f"It came up in fewer than {ACTIVE_AT} pull requests."
UNWORDED = "It is a question or only a few words."
WAITING = "Better rules come first, so it waits for a later proposal."


def mine(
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
    try:
        history = read_history(file)
    except (OSError, ValueError) as error:
        say(f"{file}: {error.strerror if isinstance(error, OSError) else error}", error=True)
        raise typer.Exit(1) from error
    with explaining_failures():
        settings = ModelSettings.load()
        if checkout and len(history) > 1:
            raise WrongUse(f"--checkout is one repository, but {file} is about {len(history)}.")
    if settings.model_url:
        run(_mine_with_model(history, checkout, settings, answers))
    else:
        run(_mine_by_words(history, checkout))


async def _mine_by_words(history: Mapping[str, list[Remark]], checkout: Path | None) -> None:
    chooser, rules = await _chooser(checkout, same_words), 0
    for repo, remarks in history.items():
        found = list(map(convention_of, find_recurring(remarks)))
        _print(repo, found, await chooser.choose(_drafts(found, remarks, "mined")))
        rules += len(found)
    total = count(sum(map(len, history.values())), "review comment")
    say(
        f"Read {total}, and found {count(rules, 'rule')}. Without a model, only advice in nearly "
        "the same words is found. To find more, set RULEKEEPER_MODEL_URL.",
        error=True,
    )


async def _mine_with_model(
    history: Mapping[str, list[Remark]],
    checkout: Path | None,
    settings: ModelSettings,
    answers: Path | None,
) -> None:
    """Study the repositories side by side, and print those that the model got through."""
    problems: list[str] = []

    async def rules_of(repo: str) -> tuple[list[Convention], Selection]:
        session, remarks = Session(model, progress_of(repo)), history[repo]
        learner = ModelLearner(model, session, await LearningAnswers.load(cache_of(repo)))
        chooser = await _chooser(checkout, learner.same_advice)
        around = Surroundings({remark.path for remark in remarks if remark.path})
        if checkout:
            around = await Surroundings.of(DiskTree(checkout), may_send_code=True)
        try:
            await study(session, learner.answers, remarks)
            found = [each.convention for each in conventions(learner.answers, remarks, model.name)]
            drafts, known = list(_drafts(found, remarks, "model")), [k.text for k in chooser.known]
            chosen = await screen(learner, chooser, drafts, around, known)
            if checkout and not (checkout / NUMBERED_FILE).exists():
                chosen.rules = await _with_checks(chosen.rules, checkout, learner)
        except ModelFailure as failure:
            problems.append(f"{repo}: {failure}")
            return [], Selection()
        if session.shortfall:
            problems.append(f"{repo}: {session.shortfall}")
        return found, chosen

    with answers_in(answers) as cache_of:
        async with ModelClient(settings) as model:
            results = await asyncio.gather(*map(rules_of, history))
    for repo, result in zip(history, results, strict=True):
        _print(repo, *result)
    say(f"The model used {model.tokens:,} tokens in {count(model.calls, 'call')}.", error=True)
    if problems:
        cure = "Run it again to go on." if answers else "With --answers FILE, a rerun can go on."
        raise Failure("\n".join([*problems, cure]))


async def _chooser(checkout: Path | None, same_advice: SameAdvice) -> Chooser:
    tree = DiskTree(checkout) if checkout else None
    files = tuple((await read_rule_files(tree, "repo")).files) if tree else ()
    instructions = (await find_instructions(tree, ignored=Ignored(tree))).rules if tree else ()
    layer = Layer(scope="repo", repository="", url="", branch="", commit=None, files=files)
    return Chooser(merge(layer, "not_found"), Verdicts({}, layer), same_advice, instructions)


async def _with_checks(rules: list[Draft], checkout: Path, learner: ModelLearner) -> list[Draft]:
    if not any(rule.offered for rule in rules):
        return rules
    try:
        async with opened(Git(checkout / ".git", BATCH_MEGABYTES)) as clone:
            changes = await recent_changes(clone, *await clone.words("rev-parse", "HEAD"))
    except (GitError, TooCostly, TreeTooLarge) as error:
        say(f"The rules get no checks, since the history could not be read: {error}", error=True)
        return rules
    return [await proven(rule, changes, learner.answers.replies, learner.model) for rule in rules]


def _drafts(
    found: Sequence[Convention], remarks: Sequence[Remark], origin: Origin
) -> Iterator[Draft]:
    """Draft what the bot would. A draft's id is its place in `found`."""
    cited = {
        r.id: Cited(r.id, r.unit, r.created_at, r.body, r.path, diff_hunk=r.diff_hunk)
        for r in remarks
    }
    for place, each in enumerate(found):
        if each.worded and each.units >= ACTIVE_AT:
            evidence = tuple(cited[remark_id] for remark_id in each.evidence)
            yield Draft(str(place), each.title, each.text, each.paths, origin, evidence)


def _print(repo: str, found: Sequence[Convention], chosen: Selection) -> None:
    proposed = {int(rule.id): rule for rule in chosen.rules}
    reasons = {int(rule.id): why for rule, why in chosen.left_out}
    for place, convention in enumerate(found):
        is_active, rule = convention.units >= ACTIVE_AT, proposed.get(place)
        why_not = UNWORDED if not convention.worded else WAITING if is_active else TOO_FEW
        row = {
            "repo": repo,
            "title": redact((rule or convention).title),
            "text": redact((rule or convention).text),
            "paths": list((rule or convention).paths),
            "evidence": [e.id for e in rule.evidence] if rule else list(convention.evidence),
            "status": "active" if is_active else "pending",
            "worded": convention.worded,
            "proposed": rule is not None,
            "why_not": None if rule else reasons.get(place, why_not),
        }
        if rule and rule.proof:
            row[rule.proof.check.kind] = rule.proof.check.pattern
        typer.echo(json.dumps(row))
