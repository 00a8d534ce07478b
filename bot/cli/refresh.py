"""`rulekeeper refresh`."""

from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.running import run_with_services, say, served_org, served_repo, split_name
from bot.wording import count

if TYPE_CHECKING:
    from bot.services import Services


def refresh(target: Annotated[str, typer.Argument(metavar="ORG[/REPO]")]) -> None:
    """Read everything from the forge again, and do the work that follows. Returns when done."""
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    from bot.cache.storage import repo_ids
    from bot.jobs.runner import InlineJobs
    from bot.jobs.sweep import sweep_one, sweep_org

    async def work(services: "Services") -> bool:
        named, repo = split_name(target)
        org = served_org(services, named)
        columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn())
        with Progress(*columns, console=Console(stderr=True)) as bars:
            reading = bars.add_task("Repositories", total=0)
            following = bars.add_task("Follow-up jobs", total=0)
            jobs = InlineJobs(services, lambda n, of: bars.update(following, completed=n, total=of))
            if repo:
                await sweep_one(services, await served_repo(services, target), jobs.add)
                bars.update(reading, completed=1, total=1)
            else:
                await sweep_org(
                    services,
                    org,
                    True,
                    jobs.add,
                    lambda n, of: bars.update(reading, completed=n, total=of),
                )
            await jobs.run()
        for job, failure in jobs.failures.items():
            say(f"The job {job.name} failed: {failure}", error=True)
        if not jobs.failures:
            read = 1 if repo else len(await repo_ids(services.redis, org))
            say(f"Refreshed {count(read, 'repository', 'repositories')}.")
        return not jobs.failures

    raise typer.Exit(0 if run_with_services(work) else 1)
