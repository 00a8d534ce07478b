"""Recording observations and listing learned rules."""

import re
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from bot.jobs.learning import mine_job
from bot.learning.evidence import MAX_TEXT
from bot.learning.learned import LearnedRule
from bot.learning.observations import observe
from bot.learning.state import load_branch
from bot.web.operations.registry import Call, operation

_NOT_IN_A_BRANCH = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|//|^[/.]|/\.|[/.]$")


def _from_the_root(path: str) -> str:
    names = [name for name in path.replace("\\", "/").split("/") if name not in ("", ".")]
    if not names or ".." in names or re.match(r"[/\\]|[A-Za-z]:[/\\]", path):
        raise ValueError("give the path from the repository's root, such as src/app.py")
    if not path.isprintable():
        raise ValueError("a path cannot hold control characters")
    return "/".join(names)


def _branch_name(branch: str | None) -> str | None:
    name = branch and branch.removeprefix("refs/heads/")
    if name and _NOT_IN_A_BRANCH.search(name):
        raise ValueError("git allows no branch of that name")
    return name


Branch = Annotated[
    str | None,
    Field(
        max_length=255, description="The branch that you work on; by default the default branch."
    ),
    AfterValidator(_branch_name),
]


class Observation(BaseModel):
    model_config = ConfigDict(str_strip_whitespace=True)

    session: str = Field(min_length=1, max_length=200, description="Your session's id.")
    kind: Literal["insight", "decision"]
    text: str = Field(
        min_length=1,
        max_length=MAX_TEXT,
        description="One lesson, in a sentence or two that make sense without your task.",
    )
    path: Annotated[str, AfterValidator(_from_the_root)] = Field(
        max_length=1000, description="The file that it is about, from the repository's root."
    )
    symbol: str | None = Field(
        None,
        max_length=200,
        description="The function or type in that file, as `name` or `Type.name`.",
    )
    branch: Branch = None


class Recorded(BaseModel):
    id: str
    branch: str
    text: str = Field(description="As it is stored, with credentials redacted.")


class LearnedRulesQuery(BaseModel):
    branch: Branch = None


class LearnedRules(BaseModel):
    branch: str
    rules: list[LearnedRule]


@operation("POST", "observations", status=201, needs_push=True)
async def record_observation(call: Call, request: Observation) -> Recorded:
    """Record a lasting lesson about this repository's code: an insight into how it behaves, or a
    decision about how to write it. A lesson that recurs in four sessions becomes a learned rule.
    Do not record progress, or what only matters to your current task.
    """
    repo = call.grant.repo
    stored = await observe(
        call.services,
        repo,
        person=await call.services.callers.person(call.grant),
        session=request.session,
        kind=request.kind,
        text=request.text,
        path=request.path,
        symbol=request.symbol or None,
        branch=request.branch or repo.default_branch,
    )
    await call.queue.put([mine_job(repo.org, repo.id)])
    return Recorded(id=stored.id, branch=stored.branch, text=stored.text)


@operation("GET", "learned-rules", needs_push=True)
async def list_learned_rules(call: Call, request: LearnedRulesQuery) -> LearnedRules:
    """List what recurs in this repository's reviews and in agents' observations, with the status
    and the evidence of each rule. No maintainer has approved a rule unless it is `adopted`; for
    the rules to follow in a task, call get_brief.
    """
    repo = call.grant.repo
    branch = request.branch or repo.default_branch
    person = await call.services.callers.person(call.grant)
    state = await load_branch(call.services.redis, repo.id, branch)
    return LearnedRules(branch=branch, rules=[rule.as_seen_by(person) for rule in state.rules])
