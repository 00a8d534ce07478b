"""The checks for an agent's own diff, and the organisation's rules for `rulekeeper review`."""

from typing import Literal, Self

from pydantic import BaseModel, Field

from bot.access.callers import Refusal
from bot.base.bounded import allowance, bounded
from bot.base.errors import WrongUse
from bot.changes.checking import Breach, Checked, check_diff
from bot.changes.unified import parse_diff
from bot.operations import Call, operation
from bot.rulebook.consent import may_read
from bot.rulebook.reader import View
from bot.rulebook.sync import org_rules
from bot.rules.model import Layer, Rule, Scope
from bot.services import Services

MAX_LISTED = 200


class DiffRequest(BaseModel):
    diff: str = Field(description="A unified diff, as `git diff` prints it.")


class DiffFinding(BaseModel):
    rule: str = Field(description="The rule's id.")
    title: str
    path: str
    line: int = Field(description="In the new file.")
    text: str
    by: Literal["check", "model"]

    @classmethod
    def of(cls, breach: Breach) -> Self:
        rule, path, line, _, text, by = breach
        return cls(rule=rule.id, title=rule.title, path=path, line=line, text=text, by=by)

    def __str__(self) -> str:
        return f"{self.path}:{self.line}: {self.title}\n" + "\n".join(
            f"  {line}" for line in self.text.split("\n") if line
        )


class DiffReply(BaseModel):
    findings: list[DiffFinding]
    notes: list[str] = Field(
        description="Present if something was not checked or is not listed.",
        default_factory=list,
        exclude_if=lambda notes: not notes,
    )

    def as_text(self) -> str:
        found = [*map(str, self.findings)] or ["No check finds anything in this diff."]
        return "\n\n".join([*found, *self.notes])


@operation("POST", "review")
async def review_diff(call: Call, request: DiffRequest) -> DiffReply:
    """Call before you commit, with the output of `git diff`. Returns the added lines that the
    rules' own patterns forbid, which would fail the pull request. Fix each one.
    """
    rules, scope = call.view.rules.rules, call.view.cached.layer.scope
    try:
        with allowance(call.grant.caller):
            found, unread = await bounded(_check_text, rules, scope, request.diff)
    except WrongUse as error:
        raise Refusal(400, "bad_request", f"`diff`: {error}") from None
    notes = [f"{path} was not checked: the diff lacks its lines." for path in unread][:MAX_LISTED]
    if len(found) > MAX_LISTED:
        notes.append(f"Only the first {MAX_LISTED} findings are listed.")
    if call.view.rulebook.is_hidden:
        notes.append("Your token cannot read .rules, so only its public rules were checked.")
    return DiffReply(findings=[*map(DiffFinding.of, found[:MAX_LISTED])], notes=notes)


def _check_text(rules: tuple[Rule, ...], scope: Scope, diff: str) -> Checked:
    return check_diff(rules, scope, parse_diff(diff), {})


class InheritedRules(BaseModel):
    """What a repository gets from `.rules`, as far as the caller may read it."""

    layer: Layer | None = None
    locked: tuple[str, ...] = ()
    model: bool = False  # A model may read them.
    withheld: bool = False

    @classmethod
    async def of(cls, services: Services, view: View) -> Self:
        book, source = view.rulebook, await org_rules(services, view.cached.repo.org)
        if not (source and (inherited := book.inherited_by(view.cached.repo))):
            return cls(withheld=book.is_hidden)
        # These are the sets for this repository, whose topics a checkout does not know.
        files = tuple(file.changed(selector=None) for file in inherited.layer.files)
        return cls(
            layer=inherited.layer.model_copy(update={"files": files}),
            locked=book.config.locked,
            model=may_read(source, source.repo),
            withheld=book.is_hidden,
        )
