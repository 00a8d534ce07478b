"""The organisation's webhook, and the proof that its deliveries arrive.

The forge never returns a hook's secret and ignores a new one. An organisation's hook has no test
call, so a branch is made to provoke a delivery.
"""

import asyncio
import hmac
import secrets

from yarl import URL

from bot.forge import orgs
from bot.forge.client import Forge
from bot.forge.orgs import Hook
from bot.forge.repos import create_branch, delete_branch, org_repos
from bot.forge.version import ForgeVersion, forge_version
from bot.installing.report import Line, Report
from bot.rules.layout import RULES_REPO
from bot.services import Services
from bot.store import keys

PROBE_PREFIX = "rulekeeper/probe-"
_ARRIVED = f"{keys.PREFIX}probe:"  # Starts the key that says that a probe was delivered.
WAIT_SECONDS = 15


def webhook_url(services: Services) -> str:
    settings = services.settings
    return f"{(settings.webhook_url or settings.bot_url).removesuffix('/webhook')}/webhook"


def allow_list_advice(version: ForgeVersion, url: str) -> str:
    """Say how this forge is allowed to deliver to a bot on a private or loopback address."""
    host = URL(url).host or ""
    is_loopback = host in ("localhost", "::1", "0.0.0.0") or host.startswith("127.")
    section = "security" if version.is_gitea_from(1, 27) else "webhook"
    if version.is_gitea_from(28):  # A name admits no private address, and `external` is an error.
        entry = "`loopback`" if is_loopback else "`private`, or the bot's address as a CIDR,"
        value = f"add {entry} to ALLOWED_HOST_LIST"
    else:
        value = f"set ALLOWED_HOST_LIST = external, {'loopback' if is_loopback else host}"
    return (
        f"{version.name} silently refuses loopback and private addresses by default. In its "
        f"app.ini, under [{section}], {value} and restart it."
    )


async def no_delivery(services: Services, org: str, text: str) -> Line:
    """List what can keep a delivery from the bot."""
    url = webhook_url(services)
    allow_list = allow_list_advice(await forge_version(services.forge), url)
    setting = "WEBHOOK_URL" if services.settings.webhook_url else "PUBLIC_URL"
    causes = (
        "1. `rulekeeper serve` must run, with the same settings as this command. Restart it if "
        "you have changed RULEKEEPER_ORGS or RULEKEEPER_WEBHOOK_SECRET.\n"
        f"2. {allow_list}\n"
        f"3. The forge must reach {url} and trust its certificate. Is RULEKEEPER_{setting} right?\n"
        f"4. The webhook may be gone or edited. `rulekeeper install {org}` makes it anew."
    )
    return Line("FAIL", text, causes)


async def our_hooks(services: Services, owner: Forge, org: str) -> tuple[Hook | None, list[Hook]]:
    """The hook that has today's address and secret, and our other hooks."""
    note = str(await services.redis.hget(keys.org(org), "hook") or "").split()
    url = webhook_url(services)
    ours = [hook for hook in await orgs.hooks(owner, org) if hook.url in (url, *note)]
    usable = (hook for hook in ours if hook.active and hook.url == url)
    current = next((hook for hook in usable if _sealed(services, f"hook {hook.id}") in note), None)
    return current, [hook for hook in ours if hook is not current]


async def ensure_webhook(services: Services, owner: Forge, org: str, report: Report) -> None:
    url, secret = webhook_url(services), services.settings.webhook_secret.get_secret_value()
    hook, former = await our_hooks(services, owner, org)
    if hook and (proof := await prove_delivery(services, org)).mark != "FAIL":
        report.ok(f"The webhook to {url} is in place.")
    else:
        if hook:  # Somebody may have edited its secret, which the forge does not show.
            await orgs.delete_hook(owner, org, hook)
        hook = await orgs.create_hook(owner, org, url, secret)
        await _remember(services, org, hook, former)
        report.done(f"Created the webhook to {url}.")
        proof = await prove_delivery(services, org)
    report.add(proof)
    if former and proof.mark == "FAIL":
        report.note("The earlier webhook stays until the new one works.")
    elif former:
        for old in former:
            await orgs.delete_hook(owner, org, old)
        await _remember(services, org, hook, [])
        report.done("Removed the earlier webhook; its secret is no longer in use.")


async def _remember(services: Services, org: str, hook: Hook, former: list[Hook]) -> None:
    # Without this note, as after a wipe, the hook is simply made anew.
    note = [_sealed(services, f"hook {hook.id}"), *(known.url for known in (hook, *former))]
    await services.redis.hset(keys.org(org), "hook", " ".join(note))


async def prove_delivery(services: Services, org: str) -> Line:
    """Provoke a delivery, and wait for the running bot to note it in Redis."""
    repos = await org_repos(services.forge, org)
    usable = [repo for repo in repos if repo.takes_pull_requests and repo.permissions.push]
    if not usable:
        return Line("note", "No repository can take a branch yet, so no delivery was tried.")
    repo = min(usable, key=lambda repo: repo.name != RULES_REPO)
    branch = f"{PROBE_PREFIX}{secrets.token_hex(6)}"
    await create_branch(services.forge, repo, branch)
    try:
        for _ in range(WAIT_SECONDS * 10):
            if await services.redis.exists(_ARRIVED + _sealed(services, branch)):
                return Line("ok", "A signed delivery from the forge reached the bot.")
            await asyncio.sleep(0.1)
    finally:
        await delete_branch(services.forge, repo, branch)
    text = f"No delivery from the forge's webhook arrived within {WAIT_SECONDS} seconds."
    return await no_delivery(services, org, text)


async def note_arrival(services: Services, branch: str) -> None:
    await services.redis.set(_ARRIVED + _sealed(services, branch), 1, ex=300)


def _sealed(services: Services, text: str) -> str:
    """Compute a value that only a holder of the same webhook secret would."""
    secret = services.settings.webhook_secret.get_secret_value()
    return hmac.new(secret.encode(), text.encode(), "sha256").hexdigest()[:24]
