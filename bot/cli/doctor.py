"""`rulekeeper doctor`."""

from typing import TYPE_CHECKING, Annotated

import typer

from bot.cli.reporting import report
from bot.cli.running import run_with_services, say, served_org, split_name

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

    async def work(services: "Services") -> bool:
        named, repo = split_name(target) if target else ("", "")
        orgs = [served_org(services, named)] if named else services.settings.orgs
        redis = await check_redis(services)
        say(str(redis))
        well = redis.mark != "FAIL"
        for org in orgs:
            say(f"\n{org}")
            well &= await report(check_org(services, org, repo))
            if not repo:
                say("\n".join(["", *await overview_lines(services, org)]))
        return well

    raise typer.Exit(0 if run_with_services(work) else 1)
