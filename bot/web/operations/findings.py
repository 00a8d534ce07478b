"""Reporting a review's findings."""

from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints, field_validator

from bot.findings.model import Claim, Finding, Verdict
from bot.findings.reports import Report, take_report
from bot.jobs.findings import findings_job
from bot.web.operations.fields import Path
from bot.web.operations.registry import Call, operation

MAX_FINDINGS = 100
MAX_TEXT = 2000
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
    claims = [
        (Claim(path=f.path, line=f.line or None, text=f.text.replace("\r\n", "\n")), f.rule)
        for f in request.findings
    ]
    report = Report(request.pull, claims, request.commit, request.ref, request.reviewer)
    receipt = await take_report(call.services, call.grant, call.view, report)
    await call.queue.put([findings_job(call.grant.repo.org, call.grant.repo.id, request.pull)])
    return FindingsReply(
        findings=[_numbered(finding) for finding in receipt.findings],
        rules=[rule.id for rule in receipt.review.rules],
        commit=receipt.review.commit,
    )


def _numbered(finding: Finding) -> NumberedFinding:
    return NumberedFinding(
        id=finding.id,
        rule=finding.rule.id if finding.rule else None,
        path=finding.path,
        line=finding.line,
        text=finding.text,
        decision=finding.decision.verdict if finding.decision else None,
        reason=finding.decision.reason if finding.decision else None,
    )
