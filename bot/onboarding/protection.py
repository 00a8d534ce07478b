"""Who can change the organisation's rules."""

from bot.forge.client import Forge
from bot.forge.models import Repo
from bot.forge.repos import find_branch
from bot.onboarding.report import Line
from bot.wording import count


async def check_protection(forge: Forge, rules: Repo) -> Line:
    """Asked as the bot, and with `rules` as it sees them: it can do what any writer can."""
    branch = await find_branch(forge, rules, rules.default_branch)
    if branch is None:
        return Line("note", f"{rules.full_name} is empty.", "Push a RULES.md, then protect it.")
    if rules.mirror or rules.archived:
        return Line("ok", f"{rules.full_name} is read-only here.")
    if branch.protected and not branch.user_can_push:
        if not branch.user_can_merge:
            return Line("ok", f"The default branch of {rules.full_name} is protected.")
        if branch.required_approvals:
            approvals = count(branch.required_approvals, "approval")
            return Line("ok", f"A change to {rules.full_name} needs {approvals}.")
        if rules.permissions.admin:
            return Line(
                "note",
                f"{rules.full_name} is protected, but the bot's account may merge there.",
                "Give the bot an ordinary account, so that this can be checked.",
            )
    return Line(
        "FAIL",
        f"Any writer can change {rules.full_name}, and so instruct every agent.",
        f"At {rules.html_url}/settings/branches, protect {branch.name}:\n"
        "disable pushes, and allow only the Owners team to merge.",
    )
