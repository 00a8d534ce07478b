"""What is well and what is not, each with its fix."""

import time
from contextlib import suppress

from bot.access.audience import is_public
from bot.base.errors import Failure
from bot.base.settings import misspelt_settings
from bot.base.wording import count
from bot.forge.client import ForgeError
from bot.forge.orgs import find_org, is_personal
from bot.forge.repos import repo_by_name
from bot.installing.checks import check_protection, check_version, require_bot_token, with_name
from bot.installing.collaborators import check_reach
from bot.installing.readers import check_audience
from bot.installing.replicas import live_replicas
from bot.installing.report import Line, Report
from bot.installing.service_checks import check_fetching, check_git, check_redis
from bot.installing.webhook import no_delivery, prove_delivery
from bot.queue.runner import stopped_jobs
from bot.rulebook.model import CachedRepo
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_org, load_repos
from bot.rulebook.sync import require_membership, sweep_repos
from bot.rules.layout import RULES_REPO
from bot.services import Services
from bot.store import keys


async def check_bot(services: Services, report: Report) -> None:
    """Check what all organisations share."""
    for given, meant in misspelt_settings().items():
        report.note(f"{given} is no setting, and is ignored. Did you mean {meant}?")
    report.add(await check_redis(services.redis))
    report.add(await check_git(services.settings))
    report.add(_check_running([replica.role for replica in await live_replicas(services.redis)]))
    with suppress(ForgeError):  # Each organisation's first line gives the cause.
        report.add(await check_version(services.forge))
        if former := (await services.forge.accounts()).former:
            report.note(
                f"What these former accounts wrote counts as the bot's: {', '.join(former)}.",
                "If a person uses one, list it in RULEKEEPER_FORMER_ACCOUNTS as -LOGIN.",
            )


def _check_running(roles: list[str]) -> Line:
    if "all" in roles or {"web", "worker"} <= set(roles):
        return Line("ok", f"The bot is running: {count(len(roles), 'replica')}.")
    return Line(
        "FAIL",
        f"The bot runs only with --role {roles[0]}." if roles else "The bot is not running.",
        "Start `rulekeeper serve`. If it runs, give this command the same RULEKEEPER_REDIS_URL "
        "or RULEKEEPER_DATA_DIR.",
    )


async def check_org(
    services: Services, org: str, report: Report, only: str = "", read_only: bool = False
) -> None:
    """Check one organisation. With the forge out of reach, its repositories are shown as cached."""
    try:
        await _check_forge(services, org, read_only, report)
        await check_audience(services, org, report, only)
        can_prove = not read_only and await services.redis.exists(keys.REPLICAS)
        report.add(await (prove_delivery if can_prove else _last_delivery)(services, org))
    except Failure as failure:
        report.fail(str(failure))
    report.add(await _check_sweep(services, org))

    rulebook = Rulebook((await load_org(services.redis, org)).rules)
    repos = sorted(await load_repos(services.redis, org), key=lambda c: c.repo.name.lower())
    await _check_jobs(services, org, repos, report)
    shown = with_name(repos, only)
    if only and not shown:
        advice = f"Check the name, or run `rulekeeper install {org}` again."
        report.fail(f"The bot cannot see {org}/{only}.", advice)
    for cached in shown:
        report.add(_describe(cached, rulebook))
    if any(is_public(cached.repo) for cached in shown):
        advice = "Review pull requests that change their rule files closely."
        report.note("On public repositories, anyone can propose a change to the rules.", advice)


async def _check_forge(services: Services, org: str, read_only: bool, report: Report) -> None:
    forge = services.forge
    await require_bot_token(forge, org, read_only)
    bot = await forge.me()
    if read_only:
        report.note(f"{bot.login} can read. Its writes and the webhook are not tried.")
    else:
        report.ok(f"The token of {bot.login} has the scopes that it needs.")
    if await is_personal(forge, org):
        await check_reach(services, org, report)
    elif await find_org(forge, org) is None:
        raise Failure(
            f"The bot sees no organisation or user {org}. Check the name in RULEKEEPER_ORGS. "
            f"If it is private, run `rulekeeper install {org}`."
        )
    await require_membership(services, org)
    for failure in (await sweep_repos(services, org, full=False)).values():
        report.fail(str(failure))
    if rules := await repo_by_name(forge, org, RULES_REPO):
        await check_protection(forge, rules, report, "FAIL")
    else:
        advice = f"`rulekeeper install {org}` creates it, or lets the bot read it."
        report.note(f"The bot sees no {org}/{RULES_REPO}, so no rules are shared.", advice)
    filled = [cached for cached in await load_repos(services.redis, org) if cached.layer.commit]
    if sample := min(filled, key=lambda c: c.repo.name != RULES_REPO, default=None):
        report.add(await check_fetching(services, sample))


async def _last_delivery(services: Services, org: str) -> Line:
    if last := await services.redis.hget(keys.org(org), "delivered_at"):
        return Line("ok", f"The last verified delivery came from the forge's webhook {_ago(last)}.")
    text = "No verified delivery has arrived from the forge's webhook, so changes are noticed late."
    return await no_delivery(services, org, text)


async def _check_sweep(services: Services, org: str) -> Line:
    last = await services.redis.hget(keys.org(org), "swept_at")
    advice = "Is `rulekeeper serve` running, with a worker?"
    if last is None:
        return Line("note", "The bot has not yet finished reading the repositories.", advice)
    text = f"The bot last checked every repository for changes {_ago(last)}."
    if time.time() - float(last) > 3 * services.settings.sweep_seconds + 60:
        return Line("FAIL", text, advice)
    return Line("ok", text)


async def _check_jobs(
    services: Services, org: str, repos: list[CachedRepo], report: Report
) -> None:
    names = {str(cached.repo.id): cached.repo.full_name for cached in repos}
    for job, stop in (await stopped_jobs(services.redis)).items():
        kind, owner, repo_id, number = job.split(":")
        if owner == org:
            subject = names.get(repo_id, org) + ("" if number == "0" else f"#{number}")
            when = "within minutes" if stop.outage else "once a day"
            report.fail(
                f"The job {kind} for {subject} stopped {_ago(stop.at.timestamp())}: {stop.reason}",
                f"It is tried again {when}, or now by `rulekeeper refresh {org}`.",
            )


def _describe(cached: CachedRepo, rulebook: Rulebook) -> Line:
    repo, merged = cached.repo, rulebook.rules_for(cached)
    files = [file for file in merged.files if file.repository == cached.layer.repository]
    own = sum(rule.source.repository == cached.layer.repository for rule in merged.rules)
    summary = count(own, "rule") if own else "none of its own"
    if inherited := len(merged.rules) - own:
        summary += f", and {inherited} from {RULES_REPO}"
    invalid = [f"{file.path} is invalid: {file.error}" for file in files if file.error]
    traits = {
        "public": is_public(repo),
        "empty": repo.empty,
        "archived": repo.archived,
        "mirror": repo.mirror,
    }
    labels = "".join(f" ({trait})" for trait, holds in traits.items() if holds)
    warnings = [f"{file.path}: {warning}" for file in files for warning in file.warnings]
    return Line(
        "FAIL" if invalid else "note" if warnings else "ok",
        f"rules {repo.full_name}: {'; '.join([*invalid, summary])}{labels}",
        "\n".join(warnings),
    )


def _ago(timestamp: str | bytes | float) -> str:
    seconds = max(0, int(time.time() - float(timestamp)))
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{count(seconds // length, unit)} ago"
    return f"{count(seconds, 'second')} ago"
