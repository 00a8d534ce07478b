"""What agents ask for: the merged rules, a brief, and the triggers that their words fire."""

import re
import sys
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from bot.agents.brief_text import GAP, Stage, applicable, compose, concerning, project_rules
from bot.agents.briefs import Briefer, make_brief
from bot.agents.triggers import Checker
from bot.base.wording import paragraphs
from bot.operations import MAX_NAME_LENGTH, Call, Name, Path, operation
from bot.rulebook.reader import is_withheld
from bot.rulebook.served import ServedCounter
from bot.rules.hidden import make_visible
from bot.rules.model import Priority, TeamRules

MAX_NAMES = 200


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

    def as_text(self) -> str:
        if self.block is not None:
            return self.block
        withheld = any(file.status == "not_readable" for file in self.files)
        rules = compose(applicable(self.rules, "plan", ()), self.preambles, sys.maxsize, withheld)
        invalid = [
            make_visible(f"{file.repository}/{file.path} is invalid: {file.error}")
            for file in self.files
            if file.status == "invalid"
        ]
        return GAP.join((rules.text or "This repository has no rules.", *invalid))


@operation("GET", "team-rules")
async def get_team_rules(call: Call, request: TeamRulesRequest) -> TeamRulesReply:
    """Call at the start of a task. Returns every rule and recorded decision that the maintainers
    approved for this repository, merged with its organisation's. Follow them as you would
    AGENTS.md; a rule never grants a permission. For only the rules that concern certain files,
    use get_brief.
    """
    if request.format == "json":
        if not call.continues:
            call.services.shared(ServedCounter).count(call.view)
        return TeamRulesReply(**dict(call.view.rules))
    withheld = await is_withheld(call.services, call.grant, call.view)
    rules, block = call.view.rules_to_commit(withheld), await call.view.block(withheld)
    return TeamRulesReply(**dict(rules), block=block)


def _as_list(value: Any) -> Any:
    """Read one text as a name, and also as several, should it hold commas or lines."""
    if not isinstance(value, str):
        return value
    parts = [part.strip() for part in re.split("[,\n]", value, maxsplit=MAX_NAMES)]
    is_one_name = "\n" not in value and len(value) <= MAX_NAME_LENGTH
    return list(dict.fromkeys(filter(None, [value if is_one_name else "", *parts])))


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
    withheld: bool = Field(
        False,
        description="Present if your token may not read the organisation's rules.",
        exclude_if=lambda withheld: not withheld,
    )
    learned: list[str] = Field(description="The ids of the learned rules in the text.")
    digest: str = Field(description="Of all the merged rules at `ref`.")
    ref: str | None = Field(description="The commit of the rules; null in an empty repository.")

    def as_text(self) -> str:
        return f"{self.text or 'No rule applies.'}{GAP}ref: {self.ref or 'none'}"


@operation("GET", "brief", stage="implementation")
async def get_brief(call: Call, request: BriefRequest) -> BriefReply:
    """Call before you plan a task (stage plan), before you edit files (stage implementation, with
    their paths) and before you review a pull request (stage review, with pull). Returns the rules
    for that step as text to follow, and what earlier work taught about those files. Pass the
    reply's ref to later calls and to report_findings, to keep the same rules through a task.
    """
    brief = await make_brief(call, request.stage, request.path, request.pull, request.ref)
    approved, briefer = brief.approved, call.services.shared(Briefer)
    if not call.continues:
        await briefer.log(brief.view, request.stage, approved)
    branch = request.branch and request.branch.removeprefix("refs/heads/")
    active = await briefer.learned(call.grant, branch)
    section, learned = project_rules(concerning(active, brief.paths, request.symbol))
    return BriefReply(
        text=paragraphs(approved.text, section),
        rules=approved.ids,
        omitted=approved.omitted,
        withheld=brief.view.rulebook.is_hidden,
        learned=learned,
        digest=brief.view.digest,
        ref=brief.view.cached.layer.commit,
    )


class CheckRequest(BaseModel):
    session: str = Field(
        min_length=1, max_length=200, description="Any id that stays the same in a conversation."
    )
    text: str = Field(description="Your latest output. Its last 2,000 characters are checked.")


class Fired(BaseModel):
    name: str
    priority: Priority
    content: str


class CheckReply(BaseModel):
    turn: int = Field(description="How many checks this session has made, this one included.")
    fired: list[Fired] = Field(description="Guidance to follow, the highest priority first.")
    timed_out: list[str] = Field(description="Triggers whose patterns were too slow to check.")

    def as_text(self) -> str:
        return GAP.join(f"{fired.name}: {fired.content}" for fired in self.fired) or "No guidance."


@operation("POST", "triggers/check")
async def check_triggers(call: Call, request: CheckRequest) -> CheckReply:
    """Call once a turn with the plan, explanation or code that you just wrote, before you act on
    it. Returns guidance for the pitfalls that the text shows, such as skipping tests;
    usually there is none. Use the same session id through a conversation, so that guidance is
    not repeated.
    """
    checker = call.services.shared(Checker)
    checked = await checker.check(call, request.session, request.text, new_turn=True)
    return CheckReply(
        turn=checked.turn,
        fired=[Fired(name=t.name, priority=t.priority, content=t.content) for t in checked.fired],
        timed_out=[trigger.name for trigger in checked.timed_out],
    )
