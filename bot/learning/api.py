"""Recording what agents observe, and listing learned rules."""

import re
from datetime import UTC, datetime
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from bot.access.callers import Refusal
from bot.base.fingerprints import fingerprint
from bot.base.redaction import redact
from bot.evidence.model import MAX_EVIDENCE_TEXT, Evidence, LearnedRule, storable
from bot.evidence.store import LearningStore
from bot.forge.repos import find_branch
from bot.learning.jobs import MINE
from bot.operations import Call, Path, operation
from bot.queue.wiring import Job

_NOT_IN_A_BRANCH = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|//|^[/.]|/\.|[/.]$")

MAX_A_DAY = 1000  # For each person and repository, so that a looping agent drowns nobody out.


def _of_a_file(path: str) -> str:
    if path == "." or not path.isprintable():
        raise ValueError("give a file's path, such as src/app.py, without control characters")
    return path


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
        max_length=MAX_EVIDENCE_TEXT,
        description="One lesson, in a sentence or two that make sense without your task.",
    )
    path: Annotated[Path, AfterValidator(_of_a_file)] = Field(
        description="The file that it is about, from the repository's root."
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
    services, repo = call.services, call.grant.repo
    person = await services.callers.person(call.grant)
    branch = request.branch or repo.default_branch
    if await LearningStore(services.redis, repo.id).count_today("observed", person) > MAX_A_DAY:
        message = f"One person may record {MAX_A_DAY:,} observations a day in a repository."
        raise Refusal(429, "too_many", message)
    text, path = storable(request.text), redact(request.path)
    symbol = redact(request.symbol) if request.symbol else None
    # The signature that the agent saw is the one at this commit, however late it is looked up.
    head = await find_branch(services.forge, repo, branch) if symbol and not repo.empty else None
    # A session's name can be anything, a credential too, and only has to stay distinct.
    session = request.session
    session = session if redact(session) == session else fingerprint(session)
    observation = Evidence(
        # Saying the same thing again in one session replaces it, so a retry adds nothing.
        id=f"o{fingerprint(repo.id, person, session, branch, path, symbol, text)}",
        kind=request.kind,
        branch=branch,
        text=text,
        path=path,
        at=datetime.now(UTC),
        author=person,
        session=session,
        symbol=symbol,
        commit=head.sha if head else None,
    )
    await LearningStore(services.redis, repo.id).change(put=[observation])
    await call.queue.put([Job(MINE, repo.org, repo.id)])
    return Recorded(id=observation.id, branch=branch, text=text)


@operation("GET", "learned-rules", needs_push=True)
async def list_learned_rules(call: Call, request: LearnedRulesQuery) -> LearnedRules:
    """List what recurs in this repository's reviews and in agents' observations, with the status
    and the evidence of each rule. No maintainer has approved a rule unless it is `adopted`; for
    the rules to follow in a task, call get_brief.
    """
    repo = call.grant.repo
    branch = request.branch or repo.default_branch
    person = await call.services.callers.person(call.grant)
    state = await LearningStore(call.services.redis, repo.id).branch(branch)
    rules = [rule.as_seen_by(person) for rule in state.rules if not rule.cluster.migrated]
    return LearnedRules(branch=branch, rules=rules)
