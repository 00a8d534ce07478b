"""`rulekeeper report`."""

import asyncio
import json
import sys
from typing import Annotated

import typer

from bot.base.errors import Failure
from bot.base.wording import count
from bot.cli.running import UNSEEN, bot_services, say, served_org, split_name
from bot.forge.client import ForgeError
from bot.queue.wiring import Synced
from bot.report.jobs import yet_to_compare
from bot.report.messages import terminal_text
from bot.report.report import Report, load_report
from bot.report.scans import scan
from bot.rulebook.in_force import InForce, in_force
from bot.rulebook.instructions import instructions_of, stored_instructions
from bot.rulebook.store import load_org, load_repos
from bot.rulebook.sync import rulebook_of, sweep_repos
from bot.services import Services

READ_AT_MOST = 20  # Each repository costs calls, and the running bot gets to the others by itself.


async def report(
    target: Annotated[str, typer.Argument(metavar="ORG[/REPO]")],
    everything: Annotated[bool, typer.Option("--all", help="Do not shorten the lists.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print everything as JSON.")] = False,
) -> None:
    """Show which rules have problems, what each costs, and how it is used."""
    org, repo = split_name(target)
    subject, failures = f"{org}/{repo}" if repo else org, list[Failure]()
    async with bot_services() as services:
        found = await _read(services, org, repo, failures)
    if as_json:  # As ASCII, so that no character of other people's text can act on a terminal.
        json.dump(found.as_json(), sys.stdout, indent=2)
        print()
    else:
        say(terminal_text(subject, found, everything))
    for failure in failures:
        say(f"Some figures are older or missing. {failure}", error=True)
    if failures:
        raise typer.Exit(1)


async def _read(services: Services, named: str, repo: str, failures: list[Failure]) -> Report:
    """Do now what the next sweep would. Without the forge, what was last found must do."""
    org = served_org(services, named)
    try:
        failures += (await sweep_repos(services, org, full=False)).values()
        await rulebook_of(services, org)  # Only this finds out that there is no `.rules`.
    except ForgeError as error:
        failures.append(error)
    found = await _in_force(services, org, failures)
    try:
        await scan(services, found)
    except ForgeError as error:
        failures.append(error)
    uncompared = await yet_to_compare(services, Synced(org, found.rulebook.source, found.homes))
    _say_left("The model has not seen the latest changes", len(uncompared), org)
    whole = await load_report(services, found)
    if not repo:
        return whole
    for cached in found.homes:
        if cached.repo.name.lower() == repo.lower():
            return whole.about(cached.repo.id)
    raise Failure(UNSEEN.format(f"{named}/{repo}"))


async def _in_force(services: Services, org: str, failures: list[Failure]) -> InForce:
    redis = services.redis
    rulebook, repos = (await load_org(redis, org)).rulebook, await load_repos(redis, org)
    if rulebook is None:
        raise failures[0] if failures else Failure(f"Nothing is known of {org} yet. Try again.")
    known = await stored_instructions(redis, repos)
    read_at = {repo_id: each.commit for repo_id, each in known.items()}
    served = (cached for cached in repos if cached.layer.scope == "repo" and cached.layer.commit)
    behind = [cached for cached in served if read_at.get(cached.repo.id) != cached.layer.commit]
    try:
        for cached in behind[:READ_AT_MOST]:
            known[cached.repo.id] = await instructions_of(services, cached)
    except ForgeError as error:
        failures.append(error)
    _say_left("Files such as AGENTS.md were not read", len(behind[READ_AT_MOST:]), org)
    return await asyncio.to_thread(in_force, rulebook, repos, known)


def _say_left(work: str, repos: int, org: str) -> None:
    if repos:
        where = count(repos, "repository")
        say(f"{work} in {where}. `rulekeeper refresh {org}` does that now.", error=True)
