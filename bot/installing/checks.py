"""The checks that `install`, `uninstall` and `doctor` share."""

from collections.abc import Iterable
from contextlib import suppress

from bot.base.errors import Failure
from bot.base.settings import BOT_SCOPES, HOW_TO_OBTAIN, OWNER_SCOPES, USER_SCOPES
from bot.base.wording import count
from bot.forge import orgs
from bot.forge.client import Forge, ForgeError
from bot.forge.models import Repo
from bot.forge.pulls import STATUS_CONTEXT
from bot.forge.repos import Branch, find_branch
from bot.forge.version import OLDEST, forge_version
from bot.installing.report import Line, Mark, Report
from bot.rulebook.model import CachedRepo


def with_name(repos: Iterable[CachedRepo], only: str) -> list[CachedRepo]:
    """Keep the repository that the command names, or all if it names none."""
    return [cached for cached in repos if only.lower() in ("", cached.repo.name.lower())]


async def require_bot_token(forge: Forge, org: str, read_only: bool = False) -> None:
    # A scope for writing is tried with a write, though one that can change nothing.
    scopes = tuple(scope for scope in BOT_SCOPES if not (read_only and scope.startswith("write")))
    await _require_scopes(forge, org, scopes, "forge_token")


async def require_owner(owner: Forge, org: str) -> None:
    is_self = False
    with suppress(ForgeError):  # The check of the scopes explains it.
        is_self = await orgs.is_self(owner, org)
    await _require_scopes(owner, org, USER_SCOPES if is_self else OWNER_SCOPES, "owner_token")
    if not is_self and await orgs.find_org(owner, org) is None:
        raise Failure(
            f"The owner's token sees no organisation {org} on {owner.url}. If that is a user, "
            f"give their own token, with the scopes {', '.join(USER_SCOPES)}."
        )
    try:
        await orgs.hooks(owner, org)
    except ForgeError as error:
        if error.status != 403:
            raise
        raise Failure(f"RULEKEEPER_OWNER_TOKEN must belong to an owner of {org}.") from None


async def _require_scopes(forge: Forge, org: str, scopes: tuple[str, ...], setting: str) -> None:
    name, advice = f"RULEKEEPER_{setting.upper()}", HOW_TO_OBTAIN[setting]
    try:
        lacking = await orgs.missing_scopes(forge, org, scopes)
    except ForgeError as error:
        if error.status < 400:
            raise  # No answer, or a redirect: its message has the cure.
        if error.status != 401:
            check = f"Check RULEKEEPER_FORGE_URL. {HOW_TO_OBTAIN['forge_url']}"
            raise Failure(f"{str(error).rstrip('.')}. {check}") from None
        raise Failure(f"The forge does not know {name}; it may be revoked. {advice}") from None
    if lacking:
        raise Failure(f"{name} lacks {', '.join(lacking)}. {advice}")


async def check_version(forge: Forge) -> Line:
    version = await forge_version(forge)
    if version.is_too_old:
        oldest = ".".join(map(str, OLDEST[version.name]))
        advice = f"Upgrade it. Before {oldest}, nothing is learned from line comments."
        return Line("FAIL", f"The forge is {version}, which is too old.", advice)
    return Line("ok", f"The forge is {version}.")


async def check_protection(forge: Forge, rules: Repo, report: Report, fault: Mark) -> None:
    """Asked as the bot, and with `rules` as it sees them: it can do what any writer can."""
    branch = await find_branch(forge, rules, rules.default_branch)
    if branch is None:
        report.note(f"{rules.full_name} is empty.", "Push a RULES.md, then protect it.")
    elif rules.mirror or rules.archived:
        report.ok(f"{rules.full_name} is read-only here.")
    else:
        report.add(_who_can_change(rules, branch, fault))
        if not branch.requires(STATUS_CONTEXT):
            report.note(
                f"A pull request to {rules.full_name} can be merged with a typo or hidden text.",
                f"At {rules.html_url}/settings/branches, require the status {STATUS_CONTEXT}.",
            )


def _who_can_change(rules: Repo, branch: Branch, fault: Mark) -> Line:
    if branch.protected and not branch.user_can_push:
        if not branch.user_can_merge:
            return Line("ok", f"The default branch of {rules.full_name} is protected.")
        if branch.required_approvals:
            approvals = count(branch.required_approvals, "approval")
            return Line("ok", f"A change to {rules.full_name} needs {approvals}.")
        if rules.permissions.admin:
            text = f"{rules.full_name} is protected, but the bot's account may merge there."
            return Line("note", text, "Give the bot an ordinary account, so that it can tell.")
    return Line(
        fault,
        f"Any writer can change {rules.full_name}, and so instruct every agent.",
        f"At {rules.html_url}/settings/branches, protect {branch.name}:\n"
        "disable pushes, and allow only owners to merge.",
    )
