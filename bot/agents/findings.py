"""Takes a reviewer's report: checks its citations and numbers its findings."""

import asyncio
from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints, field_validator

from bot.access.callers import Refusal
from bot.agents.briefs import make_brief
from bot.base.redaction import redact
from bot.findings.jobs import findings_job
from bot.findings.model import MAX_TEXT, Claim, Finding, GivenReview, GivenRule, Quote, Verdict
from bot.findings.quotes import quoted_passages
from bot.findings.reconcile import PullFindings
from bot.forge.client import Forge, ignoring
from bot.forge.models import Repo
from bot.forge.repos import find_commit
from bot.operations import Call, Path, operation
from bot.rulebook.reader import View
from bot.store.events import record_event

MAX_FINDINGS = 100
MAX_NUMBER = 2**31 - 1

Words = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Sha = Annotated[str, StringConstraints(to_lower=True, pattern="^[0-9a-fA-F]{7,64}$")]


class NewFinding(BaseModel):
    path: Path = Field(description="The file, from the repository's root.")
    line: int | None = Field(
        None, ge=0, le=MAX_NUMBER, description="In the reviewed commit; none for the whole file."
    )
    text: Words = Field(
        max_length=MAX_TEXT,
        description="What is wrong, as plain text. Everyone who can read the pull request sees it.",
    )
    rule: str | None = Field(
        None, max_length=200, description="The id, such as R3, of the rule that the change breaks."
    )

    @field_validator("path")
    @classmethod
    def _names_a_file(cls, path: str) -> str:
        if path == ".":
            raise ValueError("name a file or a folder, such as src/app.py")
        return path


class FindingsRequest(BaseModel):
    pull: int = Field(ge=1, le=MAX_NUMBER, description="The pull request's number.")
    findings: list[NewFinding] = Field(
        max_length=MAX_FINDINGS, description="All that this review finds; empty if it is clean."
    )
    commit: Sha | None = Field(None, description="The commit reviewed; by default the head.")
    ref: str | None = Field(None, description="The `ref` that the review's brief was pinned to.")
    reviewer: Words | None = Field(
        None,
        max_length=64,
        description="A lasting name for this reviewer, if it shares or changes its token.",
    )


class NumberedFinding(BaseModel):
    id: str = Field(description="Such as F2. The same finding keeps it in later rounds.")
    rule: str | None = Field(description="Null if none was cited or the citation was dropped.")
    path: str
    line: int | None
    text: str
    decision: Verdict | None = Field(description="The team's answer so far.")
    reason: str | None


class FindingsReply(BaseModel):
    findings: list[NumberedFinding] = Field(description="In the order of the request.")
    rules: list[str] = Field(description="The ids of the rules that this review was given.")
    commit: str


@operation("POST", "pulls/{pull}/findings", needs_push=True)
async def report_findings(call: Call, request: FindingsRequest) -> FindingsReply:
    """Call this once when you have finished reviewing a pull request, with all your findings.

    They are listed in one comment there, for the team to accept, reject or waive. First call
    get_brief with stage "review" and the pull request, and cite its rules by id in `rule`: any
    other citation is dropped. Do not quote an organisation's rule in `text`, as it may be private.
    In a later round, repeat in the same words each finding that still holds, so that it keeps its
    number and its answer; those you leave out are shown as no longer reported.
    """
    services, grant, view, repo = call.services, call.grant, call.view, call.grant.repo
    if repo.archived:
        raise Refusal(409, "archived", "The repository is archived, so it takes no comments.")
    brief = await make_brief(call, "review", (), request.pull, request.ref)
    commit = await _full_sha(services.callers.forge_for(grant), repo, request.commit, brief.head)
    reviewer = f"name:{request.reviewer.casefold()}" if request.reviewer else None
    home = view.rulebook.private_home
    review = GivenReview(
        reviewer=reviewer or await services.callers.person(grant),
        commit=commit,
        rules=tuple(GivenRule.of(rule, home(rule) or repo.id) for rule in brief.approved.rules),
    )
    claims = [_claim(finding, review) for finding in request.findings]
    claims = await asyncio.to_thread(with_quotes, claims, view)
    pull = PullFindings(services, repo, request.pull)
    record, findings = await pull.record_round(review, claims, brief.head)
    await call.queue.put([findings_job(repo.org, repo.id, request.pull)])
    rules = [rule.id for rule in review.rules]
    cited = zip(findings, request.findings, strict=True)
    await record_event(
        services.redis,
        repo.id,
        "findings_reported",
        pull=request.pull,
        commit=commit,
        findings=[f"{f.id}:{f.rule.id}" if f.rule else f.id for f in findings],
        rules=rules,
        citations_dropped=[f.id for f, sent in cited if sent.rule and not f.rule] or None,
        no_longer_reported=[f.id for f in record.findings if not f.is_current] or None,
    )
    return FindingsReply(findings=list(map(_numbered, findings)), rules=rules, commit=commit)


async def _full_sha(forge: Forge, repo: Repo, reviewed: str | None, head: str) -> str:
    if reviewed is None or head.startswith(reviewed):
        return head
    with ignoring():
        if commit := await find_commit(forge, repo, reviewed):
            return commit.sha
    message = "The forge does not know `commit`. Leave it out to mean the pull request's head."
    raise Refusal(400, "bad_commit", message)


def with_quotes(claims: list[Claim], view: View) -> list[Claim]:
    """Note what each claim repeats of the private rules that the reporter can read.

    Rules that they cannot read are not compared, or they could test guesses at them.
    """
    source = view.rulebook.source
    if source is None or source.repo.id == view.cached.repo.id:
        return claims
    private = [file for file in source.layer.files if not file.document.public]
    public = [file for file in source.layer.files if file.document.public]
    found = quoted_passages(
        [claim.text for claim in claims], private, [*public, *view.cached.layer.files]
    )
    return [
        claim.model_copy(
            update={"quotes": tuple(Quote(text=text, repo_id=source.repo.id) for text in passages)}
        )
        for claim, passages in zip(claims, found, strict=True)
    ]


def _claim(sent: NewFinding, review: GivenReview) -> Claim:
    wanted = (sent.rule or "").strip().casefold()
    rule = next((rule for rule in review.rules if rule.id.casefold() == wanted), None)
    text = redact(sent.text.replace("\r\n", "\n"))
    return Claim(path=sent.path, line=sent.line or None, text=text, rule=rule)


def _numbered(finding: Finding) -> NumberedFinding:
    return NumberedFinding(
        id=finding.id,
        rule=finding.rule.id if finding.rule else None,
        path=finding.path,
        line=finding.line,
        text=finding.text,
        decision=finding.verdict,
        reason=finding.decision.reason if finding.decision else None,
    )
