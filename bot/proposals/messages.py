"""The body of a proposal."""

import textwrap
from collections.abc import Sequence

from bot.forge.models import Repo
from bot.learning.evidence import Evidence
from bot.proposals.model import Candidate, Dispute, Selection
from bot.proposals.rule_file import Target
from bot.publish.quoting import cell, fenced, span
from bot.wording import count

MAX_QUOTES = 4
MAX_LINKS = 8
QUOTE_LENGTH = 140
LINE_LENGTH = 88  # A fenced block does not wrap by itself.


def proposal_body(
    repo: Repo, target: Target, selection: Selection, disputes: Sequence[Dispute]
) -> str:
    rules = selection.rules
    parts = [
        _opening(rules, target),
        *(_rule(repo, rule, target, index, len(rules)) for index, rule in enumerate(rules)),
        _choices(len(rules)),
        _unworded(repo, selection.unworded),
        _disputes(repo, disputes),
        _small_print(selection),
    ]
    return "\n\n".join(filter(None, parts))


def _opening(rules: Sequence[Candidate], target: Target) -> str:
    one = len(rules) == 1
    if all(rule.requested for rule in rules):
        fact = f"The team asked to have {'this' if one else f'{len(rules)} things'} remembered."
    elif all(rule.requested or not rule.pulls for rule in rules):
        fact = f"{'One lesson keeps' if one else f'{len(rules)} lessons keep'} coming up."
    else:
        fact = f"Reviewers keep asking for the same {'thing' if one else f'{len(rules)} things'}."
    where = f"{'to' if target.blob else 'in a new file,'} {span(target.path)}"
    return (
        f"**{fact}** This adds {'it as a rule' if one else 'them as rules'} {where}, "
        "so that coding agents know before they write the code."
    )


def _rule(repo: Repo, rule: Candidate, target: Target, index: int, total: int) -> str:
    wording = rule.wording
    label = target.number(index) or (f"Rule {index + 1} of {total}" if total > 1 else "The rule")
    text = textwrap.fill(wording.text, LINE_LENGTH, break_long_words=False, break_on_hyphens=False)
    scope = " and ".join(map(span, wording.paths)) or "the whole repository"
    by_model = " A language model worded it from the evidence." if rule.by_model else ""
    quoted = _one_a_unit(rule.quotable)[:MAX_QUOTES]
    parts = [
        f"### {label}",
        fenced(f"## {wording.title}\n{text}", language="markdown"),
        f"Applies to {scope}. {_support(rule)}{by_model}",
        _quotes(quoted) if not rule.requested else "",
    ]
    if others := [n for n in rule.pulls if n not in {evidence.pull for evidence in quoted}]:
        parts.append(f"Also in {_pull_links(repo, others)}.")
    return "\n\n".join(filter(None, parts))


def _support(rule: Candidate) -> str:
    if rule.requested:
        (request,) = rule.evidence
        edited = ", which was edited afterwards" if request.edited else ""
        comment = f"[a comment on #{request.pull}]({request.url})"
        return f"Asked for with `/rulekeeper remember` in {comment}{edited}."
    places = [f"**{count(len(rule.pulls), 'pull request')}**"] if rule.pulls else []
    places += [f"**{count(rule.sessions, 'agent session')}**"] if rule.sessions else []
    reviewers = {evidence.author for evidence in rule.evidence if evidence.kind == "review"}
    by_whom = f" from {count(len(reviewers), 'reviewer')}," if reviewers else ""
    last = max(evidence.at for evidence in rule.evidence)
    return f"It came up in {' and '.join(places)},{by_whom} most recently on {last.day} {last:%B}."


def _one_a_unit(evidence: Sequence[Evidence]) -> list[Evidence]:
    first: dict[str, Evidence] = {}
    for each in evidence:
        first.setdefault(each.unit, each)
    return list(first.values())


def _quotes(evidence: Sequence[Evidence]) -> str:
    rows = [
        f"| {_place(each)} | {cell(_excerpt(each.text), QUOTE_LENGTH)} | {_file(each.path)} |"
        for each in sorted(evidence, key=lambda each: (each.pull is None, each.pull, each.at))
    ]
    return "\n".join(["| Where | What was said | File |", "|---|---|---|", *rows])


def _place(evidence: Evidence) -> str:
    if evidence.is_observation:
        return "Agent"
    return f"[#{evidence.pull}]({evidence.url})"


def _file(path: str) -> str:
    return cell(path.rpartition("/")[2], 32) if path else ""


def _excerpt(text: str) -> str:
    """The reviewer's own words, without what they quoted and without the marks of a fence."""
    lines = [line for line in text.splitlines() if not line.lstrip().startswith(">")]
    own = (
        "Suggested:" if line.strip() == "```suggestion" else line
        for line in lines
        if line.strip() == "```suggestion" or not line.lstrip().startswith("```")
    )
    return " ".join(own).strip() or text


def _choices(rules: int) -> str:
    it, is_ = ("the rule", "It is") if rules == 1 else ("the rules", "They are")
    lines = [
        "### Your choice",
        "",
        f"- **Merge** to adopt {it}. Agents get {'it' if rules == 1 else 'them'} the next time "
        "they load the rules.",
        "- **Edit** the file on this branch to change the wording or the `paths:`. "
        "The bot never pushes here again.",
        f"- **Close** to refuse. {is_} not proposed again, and agents stop being shown "
        f"{'it' if rules == 1 else 'them'}.",
    ]
    if rules > 1:
        lines.insert(
            4, "- **Delete** a rule from the file before you merge to refuse just that one."
        )
    return "\n".join(lines)


def _unworded(repo: Repo, rules: Sequence[Candidate]) -> str:
    if not rules:
        return ""
    items = [
        f"- {span(rule.wording.text, QUOTE_LENGTH)} in "
        + (_pull_links(repo, rule.pulls) or count(rule.sessions, "agent session"))
        for rule in rules
    ]
    advice = (
        "Not in the file, because no remark stands as a rule by itself. To add one, comment "
        "`/rulekeeper remember` and your wording, and it goes into the next proposal."
    )
    return "\n".join(["### Recurring, needs a wording", "", advice, "", *items])


def _disputes(repo: Repo, disputes: Sequence[Dispute]) -> str:
    if not disputes:
        return ""
    items = [
        f"- {_disputed_name(dispute)}: rejected in {_pull_links(repo, dispute.pulls)}"
        for dispute in disputes[:MAX_LINKS]
    ]
    advice = (
        "The team keeps rejecting findings that cite these rules, so they may need rewording or "
        "removing. This pull request leaves them as they are."
    )
    return "\n".join(["### Rules in dispute", "", advice, "", *items])


def _disputed_name(dispute: Dispute) -> str:
    if dispute.name is None:
        return "A rule of the organisation"
    return span(dispute.name) + (" (the organisation's)" if dispute.of_organisation else "")


def _pull_links(repo: Repo, numbers: Sequence[int]) -> str:
    links = [f"[#{n}]({repo.html_url}/pulls/{n})" for n in sorted(numbers[:MAX_LINKS])]
    more = len(numbers[MAX_LINKS:])
    return ", ".join(links) + (f" and {more:,} more" if more else "")


def _small_print(selection: Selection) -> str:
    notes = ["Rulekeeper proposes at most once a week, and not while a proposal is open."]
    if selection.waiting:
        notes.append(f"Ready for a later one: {count(selection.waiting, 'more rule')}.")
    notes.append("To stop it, set `proposals = false` in the organisation's `rulekeeper.toml`.")
    return f"<sub>{' '.join(notes)}</sub>"
