"""`rulekeeper propose`: the weekly run for one repository, now."""

from collections.abc import Iterator
from typing import Annotated

import typer

from bot.base.wording import count
from bot.cli.running import RepoArgument, bot_services, progress_of, say, served_repo
from bot.proposals.model import Selection
from bot.proposals.proposer import Outcome, propose_job
from bot.publish.text import Quote, as_plain
from bot.rulebook.sync import org_rules, sync_repo
from bot.rules.layout import RULES_REPO
from bot.weekly import jobs, organisation


async def propose(
    target: RepoArgument,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show the rules, and write nothing to the forge.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Lift the limit of one proposal a week, and no other.")
    ] = False,
) -> None:
    """Open a pull request that adds learned rules and removes unneeded ones.

    ORG/.rules gets what recurs in several of the organisation's repositories.
    """
    async with bot_services() as services:
        cached = await served_repo(services, target)
        # The settings may have changed a moment ago, or while no bot was running.
        rules = await org_rules(services, cached.repo.org)
        rules = rules and await sync_repo(services, rules.repo.id)
        if rules and organisation.is_pooled(services, rules, cached):
            async with services.lock(propose_job(rules.repo.org, rules.repo.id).name):
                await organisation.learn_together(services, rules, progress_of(RULES_REPO))
        async with services.lock(propose_job(cached.repo.org, cached.repo.id).name):
            outcome = await jobs.propose(services, cached, force, dry_run, progress_of(target))
    for line in report(outcome):
        say(line)


def report(outcome: Outcome) -> Iterator[str]:
    rules, prunings = outcome.selection.rules, outcome.selection.prunings
    if outcome.held_back:
        yield f"Nothing proposed. {outcome.held_back}"
    elif not (rules or prunings):
        yield "Nothing to propose."
        if not any(_left_out(outcome.selection)):
            yield (
                "Advice becomes a rule once it comes up in four pull requests or agent sessions. "
                "To ask for a rule yourself, comment `/rulekeeper remember TEXT` on a pull request."
            )
    verb = "Proposed" if outcome.pull else "Would propose"
    for each in prunings:
        line = (Quote(each.rule.title), " in ", Quote(each.rule.source.path), ". It ", *each.why)
        yield f"{verb} to {each.verb} {as_plain(line)}."
        yield from (f"  {text}".rstrip() for text in (each.text or "").splitlines())
    if rules:
        yield from (f"{verb} {count(len(rules), 'rule')} for {outcome.path}:", "")
        yield from outcome.added.strip().splitlines()
    if remarks := [*_left_out(outcome.selection), *outcome.notes]:
        yield from ("", *remarks)
    if outcome.pull:
        yield from ("", f"Review it at {outcome.pull.html_url}")


def _left_out(selection: Selection) -> Iterator[str]:
    for rule, why in selection.left_out:
        yield f"Left out: {rule.title}. {why}"
    if selection.waiting:
        yield f"Ready for a later proposal: {count(selection.waiting, 'more rule')}."
