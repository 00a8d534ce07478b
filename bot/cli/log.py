"""`rulekeeper log`."""

import json
from typing import TYPE_CHECKING, Any

from bot.cli.running import RepoArgument, run_with_services, say, served_org, split_name
from bot.errors import Failure

if TYPE_CHECKING:
    from bot.services import Services


def log(target: RepoArgument) -> None:
    """Show which rules agents were given in a repository, and what else happened, oldest first."""
    from bot.forge.repos import repo_by_name
    from bot.store.events import read_events

    org, name = split_name(target, needs_repo=True)

    async def show(services: "Services") -> None:
        repo = await repo_by_name(services.forge, served_org(services, org), name)
        if repo is None:
            raise Failure(
                f"The bot cannot see {target}. Check the name, or run `rulekeeper doctor`."
            )
        events = await read_events(services.redis, repo.id)
        for time, event, fields in events:
            details = [
                f"{key}={_shown(value)}" for key, value in fields.items() if value is not None
            ]
            say(" ".join((f"{time:%Y-%m-%dT%H:%M:%SZ}", event, *details)))
        if not events:
            say(f"Nothing is logged for {repo.full_name}.", error=True)

    run_with_services(show)


def _shown(value: Any) -> str:
    """One word, or one quoted line."""
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return text if text.split() == [text] else json.dumps(text, ensure_ascii=False)
