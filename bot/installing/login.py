"""`install --oauth`: the forge's OAuth application, through which agents' users log in."""

from bot.access.login import CLAUDE_CALLBACK, codex_callback
from bot.base.wording import count
from bot.forge.client import Forge, ForgeError, is_outage
from bot.forge.models import Model
from bot.forge.orgs import is_self
from bot.forge.repos import org_repos
from bot.installing.report import Line, Report
from bot.services import Services

NAME = "Rulekeeper"
_APPLICATIONS = "/user/applications/oauth2"


class Application(Model):
    id: int
    name: str
    client_id: str
    redirect_uris: tuple[str, ...]


async def offer_login(
    services: Services, owner: Forge, org: str, report: Report, dry_run: bool
) -> None:
    """Create the application, or let it know new repositories. Its secret is never needed."""
    settings = services.settings
    repos = [repo for repo in await org_repos(owner, org) if not repo.archived]
    callbacks = [CLAUDE_CALLBACK, *(codex_callback(settings, repo) for repo in repos)]
    place = "user" if await is_self(owner, org) else f"org/{org}"
    by_hand = _steps(f"{settings.forge_public_url or settings.forge_url}/{place}", callbacks)
    try:
        found = _ours(await owner.all(Application, _APPLICATIONS), settings.oauth_client_id)
        new = [uri for uri in callbacks if not (found and uri in found.redirect_uris)]
        change = f"the OAuth application {NAME}, with {count(len(new), 'new redirect URI')}."
        if found is None and settings.oauth_client_id:  # It belongs to someone else.
            report.add(by_hand)
        elif not new:
            report.ok(f"The OAuth application {NAME} knows every repository.")
        elif dry_run:
            report.would(f"Save {change}")
        else:
            found = await _save(owner, found, new)
            report.done(f"Saved {change}")
    except ForgeError as error:
        if is_outage(error) or error.status not in (403, 404):
            raise
        report.add(by_hand)
        return
    if found and found.client_id != settings.oauth_client_id:
        setting = f"RULEKEEPER_OAUTH_CLIENT_ID={found.client_id}"
        advice = "It is no secret. `connect` then writes it into the clients' settings."
        report.note(f"Set {setting} and restart the bot.", advice)


def _ours(applications: list[Application], client_id: str | None) -> Application | None:
    for each in applications:
        is_like_ours = each.name == NAME and CLAUDE_CALLBACK in each.redirect_uris
        if each.client_id == client_id if client_id else is_like_ours:
            return each
    return None


async def _save(owner: Forge, old: Application | None, new: list[str]) -> Application:
    # Public, since a developer's computer can keep no secret; the clients use PKCE.
    body = {
        "name": old.name if old else NAME,
        "confidential_client": False,
        "redirect_uris": [*(old.redirect_uris if old else ()), *new],
    }
    method, path = ("PATCH", f"{_APPLICATIONS}/{old.id}") if old else ("POST", _APPLICATIONS)
    return (await owner.call(method, path, body)).read(Application)


def _steps(owner_url: str, callbacks: list[str]) -> Line:
    steps = [
        "Run this again with a token that also has write:user, or do it by hand:",
        f"1. Open {owner_url}/settings/applications",
        f"2. Create or edit the application {NAME}, not confidential, with these redirect URIs:",
        *(f"   {uri}" for uri in callbacks),
        "3. Set RULEKEEPER_OAUTH_CLIENT_ID to its client ID, and restart the bot.",
    ]
    return Line("note", "The owner's token cannot set up the OAuth application.", "\n".join(steps))
