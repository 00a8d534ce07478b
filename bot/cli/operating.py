"""`rulekeeper refresh`, `log` and `export`."""

import json
from typing import Annotated, Any

import typer
from rich.console import Console

from bot.base.wording import count
from bot.cli.running import (
    RepoArgument,
    bot_services,
    named_repo,
    say,
    served_org,
    served_repo,
    split_name,
)
from bot.evidence.store import LearningStore
from bot.findings.store import finding_rows
from bot.queue.runner import InlineJobs
from bot.queue.syncing import sweep_one, sweep_org
from bot.rulebook.store import repo_ids
from bot.store.events import read_events


async def refresh(target: Annotated[str, typer.Argument(metavar="ORG[/REPO]")]) -> None:
    """Read everything from the forge again, and act on it now."""
    async with bot_services() as services:
        named, repo = split_name(target)
        org = served_org(services, named)
        jobs = InlineJobs(services)
        with Console(stderr=True).status("Reading from the forge"):
            if repo:
                await sweep_one(services, await served_repo(services, target), jobs.add)
            else:
                await sweep_org(services, org, True, jobs.add)
            await jobs.run()
        for job, failure in jobs.failures.items():
            say(f"The job {job.name} failed: {failure}", error=True)
        if jobs.failures:
            raise typer.Exit(1)
        read = 1 if repo else len(await repo_ids(services.redis, org))
        say(f"Refreshed {count(read, 'repository')}.")


async def log(target: RepoArgument) -> None:
    """Show a repository's events, such as which rules agents were given."""
    async with bot_services() as services:
        repo = await named_repo(services, target)
        events = await read_events(services.redis, repo.id)
        for time, event, fields in events:
            details = [
                f"{key}={_shown(value)}" for key, value in fields.items() if value is not None
            ]
            say(" ".join((f"{time:%Y-%m-%dT%H:%M:%SZ}", event, *details)))
        if not events:
            say(f"Nothing is logged for {repo.full_name}.", error=True)


def _shown(value: Any) -> str:
    """One word, or one quoted line."""
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return text if text.split() == [text] else json.dumps(text, ensure_ascii=False)


async def export(repo: RepoArgument) -> None:
    """Print a repository's observations, learned rules and findings as JSON Lines."""
    async with bot_services() as services:
        repo_id = (await served_repo(services, repo)).repo.id
        # As ASCII, so that no character of other people's text can act on a terminal.
        for row in await LearningStore(services.redis, repo_id).export_rows():
            print(json.dumps(row))
        async for row in finding_rows(services.redis, repo_id):
            print(json.dumps(row))
