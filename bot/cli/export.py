"""`rulekeeper export`."""

import json
from typing import TYPE_CHECKING

from bot.cli.running import RepoArgument, run_with_services, served_repo

if TYPE_CHECKING:
    from bot.services import Services


def export(repo: RepoArgument) -> None:
    """Print a repository's observations, learned rules and findings as JSON Lines."""
    from bot.findings.export import finding_rows
    from bot.learning.export import export_rows

    async def work(services: "Services") -> None:
        repo_id = (await served_repo(services, repo)).repo.id
        # As ASCII, so that no character of other people's text can act on a terminal.
        for row in await export_rows(services.redis, repo_id):
            print(json.dumps(row))
        async for row in finding_rows(services.redis, repo_id):
            print(json.dumps(row))

    run_with_services(work)
