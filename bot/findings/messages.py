"""The findings comment and line comments. They show all that they get: `privacy` comes first."""

import re
from collections.abc import Sequence

from bot.base.wording import count
from bot.findings.answers import Cause, Mistake
from bot.findings.model import STATUS, Decision, Finding, GivenRule, Record, Verdict
from bot.findings.privacy import WITHHELD
from bot.forge.models import Repo
from bot.publish.comments import marker
from bot.publish.text import alert, details, fenced, file_url, fitting, listed, prose, span

TOPIC, LINE_TOPIC = "findings", "finding"
SETTLED = "☑️"
MAX_CHARACTERS = 40_000
TEXT_LIMITS = (2000, 600, 200)  # Texts are shortened before any finding is left out.
LISTED_RULES = 100
LISTED_MISTAKES = 5

_LAST_NUMBER = re.compile(r"^<!-- last number: ([0-9]{1,6}) -->", re.MULTILINE)
_SIGNS: dict[Verdict, str] = {"accepted": "✅", "rejected": "❌", "waived": "💤"}
_ADVICE: dict[Cause, str] = {
    "unknown_number": "there is no such finding here, so correct or delete that line",
    "no_verdict": "the number must be followed by `accepted`, `rejected` or `waived`",
    "under_quote": "it is part of the quote above it, so put an empty line between them",
    "own_pull": "the rule is locked, so another project member has to answer",
    "own_push": "the rule is locked, so a member who did not push the line has to answer",
    "no_number": "the rule is locked, so write a new comment that names the finding's number",
    "edited": "the rule is locked, so the answer has to be a new comment, not an edited one",
}
_WHO = {"check": "Rulekeeper's checks", "model": "a language model"}


def last_number_in(body: str) -> int:
    """Any writer can change it, so it may only ever make numbers skip."""
    found = _LAST_NUMBER.search(body)
    return int(found[1]) if found else 0


def findings_comment(repo: Repo, record: Record, mistakes: Sequence[Mistake] = ()) -> str:
    # Those without a path are known only by their number, since Redis was wiped.
    record = record.model_copy(update={"findings": tuple(f for f in record.findings if f.path)})
    before = [
        f"<!-- last number: {record.last_number} -->\n{_headline(record)}",
        *_mistakes(mistakes),
    ]
    after = [*_masked(record), *_lost(record), *_rules_line(record), _footer(repo, record)]
    room = MAX_CHARACTERS - sum(map(len, before + after)) - 1000  # For the notes and the fold.
    entries, shortened = _fit(repo, record.findings, room)
    current = [entries[f.number] for f in record.findings if f.is_current and f.number in entries]
    gone = [entries[f.number] for f in record.findings if not f.is_current and f.number in entries]
    if gone:
        are_fixed = [finding.is_fixed for finding in record.findings if not finding.is_current]
        state = "fixed" if all(are_fixed) else "no longer reported"
        gone = [details(f"{count(len(are_fixed), 'finding')} {state}", "\n\n".join(gone))]
    if shortened or len(entries) < len(record.findings):
        after.insert(
            0,
            f"Long texts are shortened, and {len(entries):,} of {len(record.findings):,} findings "
            f"are shown. An operator gets all with `rulekeeper export {repo.full_name}`.",
        )
    return "\n\n".join([*before, *current, *gone, *after])


def _headline(record: Record) -> str:
    current = [finding for finding in record.findings if finding.is_current]
    if not current and record.findings and all(f.is_fixed for f in record.findings):
        return "**All findings are fixed.**"
    if not current:
        return "**The latest review reports no findings.**"
    waiting = sum(finding.decision is None for finding in current)
    states = [f"{waiting:,} to answer"] if waiting else []
    for verdict in _SIGNS:
        if number := sum(finding.verdict == verdict for finding in current):
            states.append(f"{number:,} {verdict}")
    agents = sum(review.reviewer not in _WHO for review in record.reviews)
    who = "A reviewing agent reports" if agents == 1 else "Reviewing agents report"
    if any(finding.key for finding in current):
        who = "A review of this pull request against the team's rules has"
    if waiting == len(current):
        return f"**{who} {count(waiting, 'finding')}.**"
    return f"**{who} {count(len(current), 'finding')}:** {', '.join(states)}."


def _fit(repo: Repo, findings: Sequence[Finding], room: int) -> tuple[dict[int, str], bool]:
    """The entries that fit, those still to answer first, and whether a text was shortened."""
    by_need = sorted(findings, key=lambda f: (not f.is_current, f.decision is not None, f.number))
    for limit in TEXT_LIMITS:
        texts = fitting(room, (_entry(repo, finding, limit) for finding in by_need))
        entries = {finding.number: text for finding, text in zip(by_need, texts, strict=False)}
        if len(entries) == len(findings):
            break
    return entries, any(len(f.text) > limit for f in findings if f.number in entries)


def _entry(repo: Repo, finding: Finding, limit: int) -> str:
    path = finding.path if len(finding.path) <= 100 else f"…{finding.path[-99:]}"
    place = span(f"{path}:{finding.line}" if finding.line else path)
    link = f"[{place}]({file_url(repo, finding.commit, finding.path, finding.line)})"
    cited = [_rule_id(finding.rule)] if finding.rule and not finding.key else []
    heading = [f"**{' · '.join([finding.id, *cited, link])}**"]
    if finding.rule:
        heading.append(f"· {_title(finding.rule)}")
    if not finding.is_current:
        heading.append("· fixed" if finding.is_fixed else "· no longer reported")
    elif finding.by == "model":
        heading.append("· suggested by a model")
    # A span wraps with the page; only a block keeps the lines of a code sample.
    is_block = "```" in finding.text if finding.key else "\n" in finding.text
    show = fenced if is_block else _sentences if finding.key else span
    parts = [f"{' '.join(heading)}  ", show(finding.text, limit)]
    if finding.decision:
        parts[-1] += "" if is_block else "  "
        parts.append(_decided(finding.decision, min(limit, 600)))
    return "- " + "\n".join(parts).replace("\n", "\n  ")


def _title(rule: GivenRule) -> str:
    return f"[{span(rule.title)}]({rule.url})" if rule.url else span(rule.title)


def _sentences(text: str, limit: int) -> str:
    return prose(text, limit).replace("\N{BROKEN BAR}", "|")  # No table is near.


def _decided(decision: Decision, limit: int) -> str:
    verdict = f"{_SIGNS[decision.verdict]} [{decision.verdict}]({decision.url})"
    reason = f": {span(decision.reason, limit)}" if decision.reason else ""
    return f"{verdict} by {span(decision.by)}{reason}"


def review_body(new: int) -> str:
    return f"Rulekeeper compared this change with the team's rules: {count(new, 'new finding')}."


def line_comment(finding: Finding) -> str:
    rule = f"the rule {_title(finding.rule)}" if finding.rule else "a rule of the team"
    parts = [marker(f"{LINE_TOPIC}:{finding.key}")]
    if not finding.is_current:
        state = "is fixed" if finding.is_fixed else "is no longer reported"
        return "\n".join([*parts, f"{SETTLED} **{finding.id} {state}.** It was about {rule}."])
    verb = "breaks" if finding.by == "check" else "may break"
    parts.append(f"**{finding.id}: This line {verb} {rule}.**")
    if "```" in finding.text:
        parts.append(fenced(finding.text))
    else:
        parts += [_sentences(paragraph, 1000) for paragraph in finding.text.split("\n\n")]
    if finding.decision:
        parts.append(_decided(finding.decision, 600))
    if finding.is_open:
        member = (
            "a project member other than the author" if finding.locked_to else "a project member"
        )
        weight = (
            f"The status `{STATUS}` fails until this is settled."
            if finding.by == "check"
            else "A language model found this, so it can be wrong, and it fails no status."
        )
        parts.append(
            f"**What to do:** change the line and push. To keep it, {member} replies "
            f"`/rulekeeper {finding.id} waived: REASON`, or `/rulekeeper {finding.id} rejected: "
            f"REASON` if the finding is wrong. {weight}"
        )
    return f"{parts[0]}\n" + "\n\n".join(parts[1:])


def _rule_id(rule: GivenRule) -> str:
    return rule.id if re.fullmatch(r"[A-Za-z0-9-]+", rule.id) else span(rule.id)


def _rules_line(record: Record) -> list[str]:
    given = (rule for review in record.reviews for rule in review.rules)
    ids = list(dict.fromkeys(map(_rule_id, sorted(given, key=_numbered_first))))
    more = f" and {len(ids) - LISTED_RULES:,} more" if len(ids) > LISTED_RULES else ""
    return [f"Rules: {', '.join(ids[:LISTED_RULES])}{more}"] if ids else []


def _numbered_first(rule: GivenRule) -> tuple[bool, int, str]:
    # Not in the brief's order, which would tell which rules the organisation has locked.
    numbered = re.fullmatch(r"R[0-9]+", rule.id)
    return not numbered, len(rule.id) if numbered else 0, rule.id


def _mistakes(mistakes: Sequence[Mistake]) -> list[str]:
    lines = [
        f"The [answer to F{m.number}]({m.comment.html_url}) by {span(m.comment.user.login)} "
        f"is not recorded: {_ADVICE[m.cause]}."
        for m in mistakes[-LISTED_MISTAKES:]
    ]
    if earlier := len(mistakes) - len(lines):
        lines.append(f"The same goes for {count(earlier, 'earlier answer')}.")
    return [alert("WARNING", "\n\n".join(lines))] if lines else []


def _masked(record: Record) -> list[str]:
    if not any(WITHHELD in finding.text for finding in record.findings):
        return []
    return [f"`{WITHHELD}` stands for words of a rule that not all readers of this page may see."]


def _lost(record: Record) -> list[str]:
    if not record.lost_up_to:
        return []
    return [
        f"The bot no longer has its record of the findings up to F{record.lost_up_to}. "
        "Answers from before do not apply to the findings above."
        if all(finding.number > record.lost_up_to for finding in record.findings)
        else f"The bot no longer has its record of some findings up to F{record.lost_up_to}."
    ]


def _footer(repo: Repo, record: Record) -> str:
    commits = list(dict.fromkeys(review.commit for review in reversed(record.reviews)))
    links = ", ".join(f"[`{sha[:7]}`]({repo.html_url}/commit/{sha})" for sha in commits)
    finders = {finding.by for finding in record.findings} or {"agent"}
    who = listed([_WHO.get(finder, "an AI agent") for finder in sorted(finders)])
    note = (
        f"<sub>{who[0].upper()}{who[1:]} reviewed {links} against this repository's rules. "
        "Rulekeeper edits this comment after each review and answer.</sub>"
    )
    waiting = [f.id for f in record.findings if f.is_current and f.decision is None]
    if not waiting:
        return note
    why = "The team's answers show which rules are worth keeping."
    if failing := [finding.id for finding in record.open_by("check")]:
        why = (
            f"The status `{STATUS}` fails until you fix {listed(failing, 5)}, or a project member "
            "answers `rejected` or `waived`. An accepted finding must still be fixed."
        )
    return f"""\
Fix a finding, or answer it in a comment. {why}

| If {waiting[0]} is | Comment |
|---|---|
| right | `/rulekeeper {waiting[0]} accepted` |
| wrong | `/rulekeeper {waiting[0]} rejected: REASON` |
| right, but you will leave it | `/rulekeeper {waiting[0]} waived: REASON` |

{note}"""
