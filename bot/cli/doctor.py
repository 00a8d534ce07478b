"""`rulekeeper doctor`."""

from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.reporting import report
from bot.cli.running import run_with_services, say, served_org, split_name
from bot.wording import count

if TYPE_CHECKING:
    from bot.services import Services


def doctor(
    target: Annotated[
        str | None, typer.Argument(metavar="[ORG[/REPO]]", help="By default, every organisation.")
    ] = None,
) -> None:
    """Check the installation, and list each repository's rules."""
    from bot.onboarding.doctor import check_org, check_redis
    from bot.rollout.overview import overview_lines

    async def work(services: "Services") -> int:
        named, repo = split_name(target) if target else ("", "")
        orgs = [served_org(services, named)] if named else services.settings.orgs
        redis = await check_redis(services)
        say(str(redis))
        failures = int(redis.mark == "FAIL")
        for org in orgs:
            say(f"\n{org}")
            failures += await report(check_org(services, org, repo))
            if not repo:
                say(f"\nOverview of the rules in {org}")
                say("\n".join(await overview_lines(services, org)))
        if failures:
            say(f"\n{count(failures, 'problem')} to fix, marked FAIL above.")
        return failures

    raise typer.Exit(1 if run_with_services(work) else 0)
