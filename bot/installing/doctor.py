"""What is well and what is not, each with its fix."""

import time
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Any

from bot.access.audience import is_public
from bot.base.errors import Failure
from bot.base.settings import misspelt_settings
from bot.base.wording import count
from bot.forge.client import ForgeError
from bot.forge.orgs import find_org, hooks, is_member
from bot.forge.repos import repo_by_name
from bot.installing.audience_checks import check_audience
from bot.installing.checks import (
    Line,
    check_links,
    check_protection,
    check_version,
    require_bot_token,
)
from bot.installing.git_checks import check_fetching, check_git
from bot.installing.redis_checks import check_redis
from bot.installing.replicas import Replica
from bot.installing.webhook import (
    delivery_advice,
    prove_delivery,
    webhook_url,
    why_refused,
    why_unserved,
)
from bot.queue.runner import stopped_jobs
from bot.rulebook.model import CachedRepo, org_config
from bot.rulebook.rulebook import Rulebook
from bot.rulebook.store import load_org, load_repos
from bot.rulebook.sync import sweep_repos
from bot.rulebook.withheld import withheld
from bot.rules.layout import RULES_REPO, SETTINGS_FILE
from bot.rules.merge import unmatched_locks
from bot.services import Services
from bot.store import keys


async def check_bot(services: Services, replicas: list[Replica]) -> AsyncIterator[Line]:
    """Check what all organisations share."""
    for given, meant in misspelt_settings().items():
        yield Line("note", f"{given} is no setting, and is ignored. Did you mean {meant}?")
    for line in await check_redis(services.redis):
        yield line
    yield await check_git(services.settings)
    if any(replica.role != "web" for replica in replicas):
        yield Line("ok", f"The bot is running: {count(len(replicas), 'replica')}.")
    elif replicas:
        advice = "Start `rulekeeper serve --role worker`."
        yield Line("FAIL", "No worker is running, so no job is done.", advice)
    with suppress(ForgeError):  # Each organisation's first line gives the cause.
        yield await check_version(services.forge)
        if former := (await services.forge.accounts()).former:
            yield Line(
                "note",
                f"What these former accounts wrote counts as the bot's: {', '.join(former)}.",
                "If a person uses one, list it in RULEKEEPER_FORMER_ACCOUNTS as -LOGIN.",
            )


async def check_org(
    services: Services, replicas: list[Replica], org: str, only: str = "", read_only: bool = False
) -> AsyncIterator[Line]:
    """Check one organisation. With the forge out of reach, its repositories are shown as cached."""
    trouble, notes = why_unserved(services, replicas, org), []
    try:
        async for line in _check_forge(services, org, read_only):
            yield line
        notes = [line async for line in check_audience(services, org, only)]
        trouble = trouble or await _check_webhook(services, org)
        if not (trouble or read_only):
            proof = await prove_delivery(services, org)
            if proof.mark == "FAIL":
                trouble = proof
            else:
                yield proof
            if proof.mark == "ok":
                replicas = []  # What they refused earlier no longer matters.
    except Failure as failure:
        yield Line("FAIL", str(failure))
    times: Any = await services.redis.hgetall(keys.org(org))
    yield trouble or await _check_deliveries(services, replicas, org, times.get("delivered_at"))
    yield _check_sweep(services, times.get("swept_at"))

    rules = (await load_org(services.redis, org)).rules
    repos = sorted(await load_repos(services.redis, org), key=lambda c: c.repo.name.lower())
    async for line in _check_jobs(services, org, repos):
        yield line
    shown = [cached for cached in repos if only.lower() in ("", cached.repo.name.lower())]
    if only and not shown:
        yield Line(
            "FAIL", f"The bot cannot see {org}/{only}.", "Check the name and the bot's team."
        )
    rulebook = Rulebook(rules)
    barred = {each.repo.id for each in await withheld(services.redis, rulebook, shown)}
    for line in [*(_describe(each, rulebook, each.repo.id in barred) for each in shown), *notes]:
        yield line
    for line in check_links(services.settings, shown[0].repo) if shown else ():
        yield line
    if any(is_public(cached.repo) for cached in shown):
        advice = "Review pull requests that change their rule files closely."
        yield Line(
            "note", "On public repositories, anyone can propose a change to the rules.", advice
        )


async def _check_forge(services: Services, org: str, read_only: bool) -> AsyncIterator[Line]:
    forge = services.forge
    await require_bot_token(forge, org, read_only)
    bot = await forge.me()
    if read_only:
        yield Line("note", f"{bot.login} can read. Its writes and the webhook are not tried.")
    else:
        yield Line("ok", f"The token of {bot.login} has the scopes that it needs.")
    if await find_org(forge, org) is None:
        raise Failure(
            f"The bot sees no organisation {org}. Check the name in RULEKEEPER_ORGS. "
            f"If it is private, run `rulekeeper install {org}`."
        )
    if not bot.is_admin and not await is_member(forge, org):
        raise Failure(f"{bot.login} is not a member of {org}. Run `rulekeeper install {org}`.")
    for failure in (await sweep_repos(services, org, full=False)).values():
        yield Line("FAIL", str(failure))
    if rules := await repo_by_name(forge, org, RULES_REPO):
        async for line in check_protection(forge, rules):
            yield line
    else:
        advice = f"`rulekeeper install {org}` creates it, or lets the bot read it."
        yield Line("note", f"The bot sees no {org}/{RULES_REPO}, so no rules are shared.", advice)
    if filled := [
        cached for cached in await load_repos(services.redis, org) if cached.layer.commit
    ]:
        yield await check_fetching(services, min(filled, key=lambda c: c.repo.name != RULES_REPO))


async def _check_webhook(services: Services, org: str) -> Line | None:
    """Look for the webhook, if an owner's token is set: the forge shows it to nobody else."""
    if token := services.settings.owner_token:
        url = webhook_url(services)
        with suppress(ForgeError):  # That token may be deleted once `install` has run.
            found = await hooks(services.forge.acting_as(token.get_secret_value()), org)
            if not any(hook.active and hook.url == url for hook in found):
                advice = f"Run `rulekeeper install {org}`."
                return Line("FAIL", f"{org} has no active webhook to {url}.", advice)
    return None


async def _check_deliveries(
    services: Services, replicas: list[Replica], org: str, last: str | None
) -> Line:
    if refused := why_refused(replicas, org, float(last or 0)):
        return refused
    if last:
        return Line("ok", f"The last verified delivery came from the forge's webhook {_ago(last)}.")
    text = "No verified delivery has arrived from the forge's webhook, so changes are noticed late."
    return Line("FAIL", text, await delivery_advice(services, org))


def _check_sweep(services: Services, last: str | None) -> Line:
    advice = "Is `rulekeeper serve` running, with a worker?"
    if last is None:
        return Line("note", "The bot has not yet finished reading the repositories.", advice)
    text = f"The bot last checked every repository for changes {_ago(last)}."
    if time.time() - float(last) > 3 * services.settings.sweep_seconds + 60:
        return Line("FAIL", text, advice)
    return Line("ok", text)


async def _check_jobs(services: Services, org: str, repos: list[CachedRepo]) -> AsyncIterator[Line]:
    names = {str(cached.repo.id): cached.repo.full_name for cached in repos}
    for job, stop in (await stopped_jobs(services.redis)).items():
        kind, owner, repo_id, number = job.split(":")
        if owner == org:
            subject = names.get(repo_id, org) + ("" if number == "0" else f"#{number}")
            when = "within minutes" if stop.outage else "once a day"
            yield Line(
                "FAIL",
                f"The job {kind} for {subject} stopped {_ago(stop.at.timestamp())}: {stop.reason}",
                f"It is tried again {when}, or now by `rulekeeper refresh {org}`.",
            )


def _describe(cached: CachedRepo, rulebook: Rulebook, is_withheld: bool) -> Line:
    repo, merged = cached.repo, rulebook.rules_for(cached)
    files = [file for file in merged.files if file.repository == cached.layer.repository]
    own = sum(rule.source.repository == cached.layer.repository for rule in merged.rules)
    summary = count(own, "rule") if own else "none"
    if inherited := len(merged.rules) - own:
        summary += f", and {inherited} from {RULES_REPO}"
    if is_withheld:
        summary += ", of which the private ones are withheld from its files"
    invalid = [f"{file.path} is invalid: {file.error}" for file in files if file.error]
    traits = {
        "public": is_public(repo),
        "empty": repo.empty,
        "archived": repo.archived,
        "mirror": repo.mirror,
    }
    labels = "".join(f" ({trait})" for trait, holds in traits.items() if holds)
    warnings = [f"{file.path}: {warning}" for file in files for warning in file.warnings]
    warnings += [
        f"{SETTINGS_FILE}: no rule has the locked heading {title!r}"
        for title in unmatched_locks(cached.layer, org_config(cached).locked)
    ]
    return Line(
        "FAIL" if invalid else "note" if warnings or is_withheld else "ok",
        f"rules {repo.full_name}: {'; '.join([*invalid, summary])}{labels}",
        "\n".join(warnings),
    )


def _ago(timestamp: str | float) -> str:
    seconds = max(0, int(time.time() - float(timestamp)))
    for unit, length in (("day", 86_400), ("hour", 3600), ("minute", 60)):
        if seconds >= length:
            return f"{count(seconds // length, unit)} ago"
    return f"{count(seconds, 'second')} ago"
