"""`install` and `doctor` without a process of their own."""

from bot.installing.doctor import check_org
from bot.installing.install import Installation
from bot.installing.report import Report


async def install(services, org, owner_token):
    report = Report()
    await Installation(services, services.forge.acting_as(owner_token), org.name, report).run()
    return str(report)


async def examine(services, org, **options):
    report = Report()
    await check_org(services, org.name, report, **options)
    return report
