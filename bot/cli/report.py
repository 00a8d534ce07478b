"""`rulekeeper report`."""

import json
from typing import Annotated

import typer

from bot.base.errors import Failure
from bot.base.wording import count
from bot.cli.running import run_with_services, say, served_org, split_name
from bot.forge.client import ForgeError
from bot.report.counting import count_what_is_due
from bot.report.messages import terminal_text
from bot.report.paraphrases import yet_to_compare
from bot.report.problems import look_for_problems, problems_of
from bot.report.report import Report, load_report
from bot.rulebook.in_force import load_in_force
from bot.rulebook.store import load_repos
from bot.rulebook.sync import sweep_repos
from bot.services import Services

LOOKS_AT_MOST = 20  # Each costs calls, and the running bot gets to the others by itself.


def report(
    target: Annotated[str, typer.Argument(metavar="ORG[/REPO]")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
) -> None:
    """Show what each rule costs, how it is used, its effect on reviews, and its problems."""
    org, repo = split_name(target)
    subject = f"{org}/{repo}" if repo else org
    found, failures = run_with_services(lambda services: _read(services, org, repo))
    if as_json:  # As ASCII, so that no character of other people's text can act on a terminal.
        print(json.dumps(found.as_json(), indent=2))
    else:
        say(terminal_text(subject, found))
    for failure in failures:
        say(f"Some figures are older or missing. {failure}", error=True)
    if failures:
        raise typer.Exit(1)


async def _read(services: Services, named: str, repo: str) -> tuple[Report, list[Failure]]:
    redis, org = services.redis, served_org(services, named)
    failures = await _catch_up(services, org)
    found = await load_in_force(redis, org)
    if found is None:
        raise failures[0] if failures else Failure(f"Nothing is known of {named} yet. Try again.")
    name = services.settings.model_name or ""
    if services.settings.model_url and (due := await yet_to_compare(redis, name, org, found)):
        _say_left(f"The model has yet to compare the rules of {_repos(len(due))}.", org)
    whole = await load_report(redis, found, await problems_of(redis, found))
    if not repo:
        return whole, failures
    for cached in await load_repos(redis, org):
        if cached.repo.name.lower() == repo.lower():
            return whole.about(cached.repo.id), failures
    raise Failure(f"The bot cannot see {named}/{repo}. Check the name, or run `rulekeeper doctor`.")


async def _catch_up(services: Services, org: str) -> list[Failure]:
    """Do now what the next sweep would. Without the forge, what was last found must do."""
    failures: list[Failure] = []
    try:
        failures += (await sweep_repos(services, org, full=False)).values()
        failures += await count_what_is_due(services, org)
        if left := await look_for_problems(services, org, LOOKS_AT_MOST):
            _say_left(f"Dead rules have yet to be looked for in up to {_repos(left)}.", org)
    except ForgeError as error:
        failures.append(error)
    return failures


def _repos(number: int) -> str:
    return count(number, "repository", "repositories")


def _say_left(work: str, org: str) -> None:
    say(f"{work} `rulekeeper refresh {org}` does that now.", error=True)
