"""Who can change the organisation's rules."""

from bot.forge.client import Forge
from bot.forge.models import Repo
from bot.forge.repos import find_branch
from bot.onboarding.report import Line


async def check_protection(forge: Forge, rules: Repo) -> Line:
    """Asked as the bot, which can do what any writer can."""
    branch = await find_branch(forge, rules, rules.default_branch)
    if branch is None:
        return Line("note", f"{rules.full_name} is empty.", "Push a RULES.md, then protect it.")
    if rules.mirror or rules.archived:
        return Line("ok", f"{rules.full_name} is read-only here.")
    if branch.protected and not branch.user_can_push and not branch.user_can_merge:
        return Line("ok", f"The default branch of {rules.full_name} is protected.")
    return Line(
        "FAIL",
        f"Any writer can change {rules.full_name}, and so instruct every agent.",
        f"At {rules.html_url}/settings/branches, protect {branch.name}:\n"
        "disable pushes, and allow only the Owners team to merge.",
    )
