"""The rules for one stage of a task."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from bot.briefs.brief import make_brief
from bot.briefs.project_rules import concerning, project_rules
from bot.briefs.selection import Stage
from bot.briefs.text import GAP
from bot.web.operations.fields import Name, Path
from bot.web.operations.registry import Call, operation

MAX_NAMES = 200


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _lower(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


Paths = Annotated[list[Path], Field(max_length=MAX_NAMES)]
Symbols = Annotated[list[Name], Field(max_length=MAX_NAMES)]


class BriefRequest(BaseModel):
    # A misspelt `paths` would otherwise give a brief that quietly lacks rules.
    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)

    stage: Annotated[Stage, BeforeValidator(_lower)] = Field(
        description="`plan` gets every rule; the others get those that apply to the paths."
    )
    path: Annotated[Paths, BeforeValidator(_as_list)] = Field(
        default_factory=list, description="The files that you change or review, from the root."
    )
    symbol: Annotated[Symbols, BeforeValidator(_as_list)] = Field(
        default_factory=list, description="Functions or classes that you work on."
    )
    branch: Name | None = Field(
        None, description="The branch whose learned rules you get; by default the default branch."
    )
    pull: int | None = Field(
        None, ge=1, lt=2**63, description="A pull request, whose changed files count as paths."
    )
    ref: Name | None = Field(
        None, description="The sha of a commit of the default branch, to get the rules of then."
    )


class BriefReply(BaseModel):
    text: str = Field(description="Markdown to follow; empty when no rule applies.")
    rules: tuple[str, ...] = Field(description="The ids of the approved rules in the text.")
    omitted: int = Field(description="How many applicable rules were left out for length.")
    learned: list[str] = Field(description="The ids of the learned rules in the text.")
    digest: str = Field(description="Of all the merged rules at `ref`.")
    ref: str | None = Field(description="The commit of the rules; null in an empty repository.")


@operation("GET", "brief")
async def get_brief(call: Call, request: BriefRequest) -> BriefReply:
    """Call before you plan a task (stage plan), before you edit files (stage implementation, with
    their paths) and before you review a pull request (stage review, with pull). Returns the rules
    for that step as text to follow, and what earlier work taught about those files. Pass the
    reply's ref to later calls and to report_findings, to keep the same rules through a task.
    """
    brief = await make_brief(
        *(call.services, call.grant, call.view),
        stage=request.stage,
        paths=request.path,
        pull=request.pull,
        ref=request.ref,
    )
    approved = brief.approved
    await call.briefer.log(brief.view, request.stage, approved)
    branch = request.branch and request.branch.removeprefix("refs/heads/")
    active = await call.briefer.learned(call.grant, branch)
    section, learned = project_rules(concerning(active, brief.paths, request.symbol))
    return BriefReply(
        text=GAP.join(filter(None, (approved.text, section))),
        rules=approved.ids,
        omitted=approved.omitted,
        learned=learned,
        digest=brief.view.digest,
        ref=brief.view.cached.layer.commit,
    )
