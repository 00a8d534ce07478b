"""Checks both tokens before anything is changed."""

from bot.errors import Failure
from bot.forge import orgs
from bot.forge.client import Forge, ForgeError
from bot.settings import BOT_SCOPES, HOW_TO_OBTAIN, OWNER_SCOPES


async def require_bot_token(forge: Forge, org: str) -> None:
    await _require_scopes(forge, org, BOT_SCOPES, "forge_token")


async def require_owner(owner: Forge, org: str) -> orgs.Org:
    await _require_scopes(owner, org, OWNER_SCOPES, "owner_token")
    found = await orgs.find_org(owner, org)
    if found is None:
        raise Failure(f"The owner's token sees no organisation {org} on {owner.url}.")
    try:
        await orgs.hooks(owner, org)
    except ForgeError as error:
        if error.status != 403:
            raise
        raise Failure(f"RULEKEEPER_OWNER_TOKEN must belong to an owner of {org}.") from None
    return found


async def _require_scopes(forge: Forge, org: str, scopes: tuple[str, ...], setting: str) -> None:
    name, advice = f"RULEKEEPER_{setting.upper()}", HOW_TO_OBTAIN[setting]
    try:
        lacking = await orgs.missing_scopes(forge, org, scopes)
    except ForgeError as error:
        if error.status != 401:
            check = f"Check RULEKEEPER_FORGE_URL. {HOW_TO_OBTAIN['forge_url']}"
            raise Failure(f"{str(error).rstrip('.')}. {check}") from None
        raise Failure(f"The forge does not know {name}; it may be revoked. {advice}") from None
    if lacking:
        raise Failure(f"{name} lacks {', '.join(lacking)}. {advice}")
