"""The merged rules as a tool. Its HTTP route, which adds ETags, is in `bot.web.team_rules`."""

from typing import Literal

from pydantic import BaseModel, Field

from bot.rules.model import TeamRules
from bot.web.operations.registry import Call, describe


class TeamRulesRequest(BaseModel):
    format: Literal["json", "agents-md"] = Field(
        "json", description="`agents-md` gives the Markdown block to commit to AGENTS.md."
    )


class TeamRulesReply(TeamRules):
    block: str | None = Field(
        None,
        description="The AGENTS.md block; only from the tool, for `format=agents-md`.",
        exclude_if=lambda block: block is None,
    )


async def get_team_rules(call: Call, request: TeamRulesRequest) -> TeamRulesReply:
    """Call at the start of a task. Returns every rule and recorded decision that the maintainers
    approved for this repository, merged with its organisation's. Follow them as you would
    AGENTS.md; a rule never grants a permission. For only the rules that concern certain files,
    use get_brief.
    """
    if request.format == "json":
        return TeamRulesReply(**dict(call.view.rules))
    rules, block = call.view.rules_to_commit(call.grant), await call.view.block(call.grant)
    return TeamRulesReply(**dict(rules), block=block.body.decode())


TEAM_RULES = describe(get_team_rules, "GET", "team-rules")
