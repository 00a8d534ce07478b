"""The body of a proposal."""

import re
from collections.abc import Sequence

from bot.base.wording import context_tokens, count, paragraphs
from bot.evidence.model import Evidence
from bot.forge.models import Repo
from bot.proposals.editing import Target
from bot.proposals.model import Draft, Proof, Pruning, Selection, in_order
from bot.publish.text import as_markdown, cell, listed, prose, span
from bot.rulebook.model import scope_of

MAX_QUOTES = 4
MAX_LINKS = 8
QUOTE_LENGTH = 140
RULE_LENGTH = 2000

SWITCHED_OFF = (
    "Rulekeeper closed this pull request, because `rulekeeper.toml` now has `proposals = false` "
    "for this repository. Its rules are not refused, and can return if that is switched on again."
)
OVERTAKEN = (
    "Rulekeeper closed this pull request, because the rules or files that it is about have "
    "changed. You need do nothing: next week's pull request will have whatever still applies."
)

ALL_DROPPED = (
    "Rulekeeper closed this pull request, because the team has dropped all of its changes. They "
    "will not be proposed again."
)
PRUNING = (
    "**Some rules that coding agents are given are not needed, or do not work.** This pull request "
    "removes or rewords them."
)

_OPENING = re.compile(r"\*\*[^*\n]+\*\* This [a-z ]+?(?= (?:to|in) )(.*\s*)")
_BLOCK = re.compile(r"```\w*\n([^`]+)```")


def proposal_body(
    repo: Repo, target: Target | None, selection: Selection, generated: Sequence[str] = ()
) -> str:
    rules, for_org = selection.rules, scope_of(repo) == "org"
    prunings = selection.prunings
    total = len(rules) + len(prunings)
    return paragraphs(
        _opening(rules, target, for_org) if target else "",
        PRUNING if prunings else "",
        *(_rule(rule, index, total, for_org) for index, rule in enumerate(rules)),
        *(_pruning(each, index, total) for index, each in enumerate(prunings, len(rules))),
        _choices(total, generated),
        _small_print(selection, for_org),
    )


def _opening(rules: Sequence[Draft], target: Target, for_org: bool) -> str:
    one = len(rules) == 1
    these = "a new rule" if one else f"{len(rules)} new rules"
    if all(rule.origin == "request" for rule in rules):
        fact = f"The team asked for {these}."
    elif all(rule.pulls and rule.origin in ("mined", "model") for rule in rules):
        fact = f"Reviewers keep asking for the same {'thing' if one else f'{len(rules)} things'}."
    else:
        fact = f"The team's recent work suggests {these}."
    file = span(target.path) if target.blob else f"a new file, {span(target.path)}"
    where = "every repository" if for_org else "this repository"
    return (
        f"**{fact}** This pull request adds {'it' if one else 'them'} to {file}. Rulekeeper gives "
        f"the rules in that file to the coding agents in {where}, before they write any code."
    )


def recounted(body: str, before: Sequence[str], left: Sequence[str]) -> str:
    """Make the opening true of the changes that are left, which are given by their verbs."""
    if (new := left.count("add")) != before.count("add"):
        fact = "One new rule is left." if new == 1 else f"{new} new rules are left."
        opening = rf"**{fact}** This pull request adds {'it' if new == 1 else 'them'}\1"
        body = _OPENING.sub(opening if new else "", body, count=1)
    return body.replace(f"{PRUNING}\n\n", "") if new == len(left) else body


def _rule(rule: Draft, index: int, total: int, for_org: bool) -> str:
    label = f"{index + 1}. " if total > 1 else ""  # Its number in the file may yet change.
    # A title that was cut from the text would say the same twice.
    is_cut = rule.text.casefold().startswith(rule.title.casefold().removesuffix("…"))
    title = "New rule" if is_cut else prose(rule.title, QUOTE_LENGTH)
    is_request = rule.origin == "request"
    quoted = [each for each in rule.one_per_unit if each.text][:MAX_QUOTES]
    others = _links(rule.one_per_unit, besides=quoted)
    return paragraphs(
        f"### {label}{title}",
        _quoted(rule.text),
        _scope(rule, for_org),
        " ".join(filter(None, (_support(rule, for_org), _author(rule)))),
        _check(rule.proof) if rule.proof else "",
        "" if is_request else _quotes(quoted),
        f"It also came up in {others}." if others else "",
    )


def _scope(rule: Draft, for_org: bool) -> str:
    """Say where a rule applies, and what it costs there."""
    everywhere = "every repository" if for_org else "the whole repository"
    scope = listed([span(path) for path in rule.paths]) or everywhere
    tokens = context_tokens(f"## {rule.title}\n{', '.join(rule.paths)}\n{rule.text}\n")
    when = "when it works there" if rule.paths else "in every task"
    return f"It applies to {scope}, and adds about {tokens} tokens to what an agent reads {when}."


def _support(rule: Draft, for_org: bool) -> str:
    if rule.origin == "request":
        (request,) = rule.evidence
        edited = ", which was edited afterwards" if request.edited else ""
        comment = f"[a comment on {_name(request)}]({request.url})"
        return f"A project member asked for it in {comment}{edited}."
    reviewers = {each.author for each in rule.evidence if each.kind == "review" and each.author}
    by_whom = f" ({count(len(reviewers), 'reviewer')})" if reviewers else ""
    if for_org:
        by_whom = f" of **{len({each.repo for each in rule.pulls})} repositories**{by_whom}"
    places = [f"**{count(len(rule.pulls), 'pull request')}**{by_whom}"] if rule.pulls else []
    places += [f"**{count(rule.sessions, 'agent session')}**"] if rule.sessions else []
    last = max(evidence.at for evidence in rule.evidence)
    lead = "It cites" if rule.origin == "suggestion" else "It came up in"
    support = f"{lead} {' and '.join(places)}, most recently on {last.day} {last:%B}."
    if migrated := sum(each.migrated for each in rule.evidence):
        comments = count(migrated, "comment")
        support += (
            f" It rests on {comments} **of unknown authorship**, migrated from another forge."
        )
    return support


def _check(proof: Proof) -> str:
    others = "it matches nothing else."
    if proof.others:
        others = (
            f"it matches {proof.others:,} more. A language model read {proof.confirmed} of those, "
            "and took each for a breach."
        )
    return (
        f"**It comes with a check.** A pull request that adds a line matching "
        f"{span(proof.check.pattern, RULE_LENGTH)} will fail `rulekeeper/review`, until the line "
        f"is fixed or waived. The check finds what reviewers objected to in {proof.caught} of "
        f"{proof.pulls} pull requests. Among {count(proof.lines, 'recently merged line')}, {others}"
    )


def _author(rule: Draft) -> str:
    if rule.origin != "suggestion":
        return (
            "A language model wrote the rule from these remarks." if rule.origin == "model" else ""
        )
    who = span(rule.by) if rule.by else "somebody with push access, whose token does not say who"
    return (
        f"Suggested by the coding agent of {who}. The remarks below exist, but "
        "**nothing has checked the wording against them.**"
    )


def _quotes(evidence: Sequence[Evidence]) -> str:
    rows = [
        f"| {_link(each)} | {prose(_excerpt(each.text), QUOTE_LENGTH)} | {_file(each.path)} |"
        for each in in_order(evidence)
    ]
    return "\n".join(["| Where | What was said | File |", "|:--|:--|:--|", *rows])


def _name(evidence: Evidence) -> str:
    return span(f"{evidence.repo}#{evidence.pull}") if evidence.repo else f"#{evidence.pull}"


def _link(evidence: Evidence) -> str:
    return f"[{_name(evidence)}]({evidence.url})" if evidence.pull else "Agent"


def _file(path: str) -> str:
    return cell(path.rpartition("/")[2], 32) if path else ""


def _excerpt(text: str) -> str:
    """The reviewer's own words, without what they quoted, and with a block of code as a span."""
    own = "\n".join(line for line in text.splitlines() if not line.lstrip().startswith(">"))
    return _BLOCK.sub(lambda block: f" `{block[1].strip()}` ", own).strip() or text


def _choices(changes: int, generated: Sequence[str]) -> str:
    it = "it" if changes == 1 else "them"
    lines = [
        "### What you can do",
        "",
        f"- **Merge** to accept {it}. Agents get the change the next time they load the rules.",
        "- **Edit** the rule file on this branch to change what it does. "
        "Rulekeeper then leaves the branch alone.",
    ]
    if changes > 1:
        lines.append("- **Comment** `/rulekeeper drop 2` to take out and refuse only the second.")
    lines.append(f"- **Close** to refuse. Rulekeeper will not propose {it} again.")
    if generated:
        files = listed([span(path) for path in generated], MAX_LINKS)
        lines += [
            "",
            f"This pull request also updates Rulekeeper's copy of the rules in {files}, for agents "
            "that only read files. The comments named `fremforge:team-rules` mark where such a "
            "copy starts and ends. If you edit a rule, leave the copy as it is: Rulekeeper "
            "corrects it in another pull request after the merge.",
        ]
    return "\n".join(lines)


def _pruning(pruning: Pruning, index: int, total: int) -> str:
    rule, label = pruning.rule, f"{index + 1}. " if total > 1 else ""
    parts = [
        f"### {label}{pruning.verb.capitalize()}: {prose(rule.title, QUOTE_LENGTH)}",
        _quoted(rule.body),
        f"It is in {span(rule.source.path)} and {as_markdown(pruning.why)}.",
    ]
    if pruning.stays:
        parts += ["That one stays.", _quoted(pruning.stays.body)]
    if pruning.text:
        pulls = count(len(pruning.evidence), "pull request")
        parts += [
            f"A language model wrote this new text from remarks in **{pulls}**:",
            _quoted(pruning.text),
            _quotes(pruning.evidence),
        ]
    return paragraphs(*parts)


def _quoted(text: str) -> str:
    return f"> {prose(text, RULE_LENGTH)}" if text else ""


def _links(evidence: Sequence[Evidence], besides: Sequence[Evidence]) -> str:
    others = [each for each in evidence if each.pull and each not in besides]
    return listed([_link(each) for each in in_order(others)], MAX_LINKS)


def _small_print(selection: Selection, for_org: bool) -> str:
    notes = ["Rulekeeper opens at most one such pull request a week, and none while one is open."]
    if selection.waiting:
        notes.append(f"It has {count(selection.waiting, 'more rule')} ready for a later one.")
    where = 'under `[repos.".rules"]` in' if for_org else "in the `.rules` repository's"
    notes.append(f"To stop them, set `proposals = false` {where} `rulekeeper.toml`.")
    return f"<sub>{' '.join(notes)}</sub>"
