"""The status, and the comment with its alerts, as pure functions."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from bot.base.wording import count, paragraphs
from bot.forge.pulls import STATUS_CONTEXT
from bot.publish.text import alert, details, first_fitting, listed, prose, span, within
from bot.warnings.diffs import code_list, visible
from bot.warnings.model import Change, CheckReport, Concern, HiddenText, Subject
from bot.warnings.outline import entries_of, listing, summary

TOPIC = "rule-change"
INSTRUCTIONS = "the instructions for AI coding agents"
WITHDRAWN = (
    f"**This pull request no longer changes {INSTRUCTIONS}.** "
    "The change was withdrawn, or the base branch has it already. There is nothing to do."
)
ONLY_THE_BLOCK = (
    "**Rulekeeper's earlier warning no longer applies.** For AI coding agents, this pull request "
    "now only copies rules that are already merged into the files that they read."
)
UNCHECKED = (
    f"Could not check for changes to {INSTRUCTIONS}. "
    "Push again, or ask whoever runs this bot to try `rulekeeper doctor`"
)
TOO_LARGE = "Too large to check: it takes {}. Split it into smaller pull requests."
PARTIAL = "submodules and Git LFS were not inspected, nor what files there import"
MAX_BYTES = 40_000
ROOMS = (8000, 4000, 1500, 0)  # For each list; the next is tried until the comment fits.
FEW_HIDDEN = 3

_QUOTED = re.compile(r'"([^"]+)"')


def status_text(report: CheckReport, has_comment: bool = True) -> str:
    if report.faults:
        return f"Found {listed(report.faults)} in {INSTRUCTIONS}. See the comment"
    if report.unsure:
        return report.unsure
    if not report.is_empty:
        text = f"Changes {_tally(report.changes)} for AI coding agents"
        if has_comment and (report.something_is_wrong or report.changes_what_runs):
            text += ". Read the comment before merging"
    elif report.correct_blocks:
        text = "Only copies the team's approved rules into the files that AI coding agents read"
    else:
        text = f"Does not change {INSTRUCTIONS}"
    return f"{text}; {PARTIAL}" if report.is_partial else text


def comment(report: CheckReport, subject: Subject) -> str:
    entries = entries_of(report.changes)
    versions = (paragraphs(*_parts(report, entries, subject, room)) for room in ROOMS)
    return first_fitting(MAX_BYTES, versions)


def _parts(
    report: CheckReport, entries: list[Change], subject: Subject, room: int
) -> Iterator[str]:
    standing = "**outside the team**" if subject.is_outsider else "on the team"
    author = f"The author, {span(subject.author)}, is {standing}."
    is_sure = report.changes or report.concerns or report.hidden
    yield f"### This pull request {'changes' if is_sure else 'may change'} {INSTRUCTIONS}"
    yield f"Agents will follow them once this is merged, so review them like code. {author}"
    yield alert("CAUTION", report.unsure) if report.unsure else ""
    yield report.caveat or ""

    hidden, more_hidden = _hidden(report.hidden, subject, room)
    yield hidden
    yield _problems(report.concerns, subject)
    yield _powers_alert(report.changes, subject, room // 2)
    yield from report.impact
    yield summary(entries)
    yield from listing(entries, subject, room)
    yield more_hidden
    if report.generated:
        yield f"Generated from the team's rules, byte for byte: {code_list(report.generated, 5)}."
    yield from within(room // 2, report.notes, str, "note")
    yield f"This list may be incomplete: {PARTIAL}." if report.is_partial else ""

    outcome = "passes, which does not mean that the change is harmless"
    if report.fails:
        outcome = f"**fails** because of {listed(report.faults) or 'the problem above'}"
    yield (
        "<sub>Rulekeeper is a bot that watches the files that coding agents read. "
        f"At `{subject.head[:10]}`, its status `{STATUS_CONTEXT}` {outcome}. "
        "It updates this comment with each push.</sub>"
    )


def _tally(changes: Sequence[Change]) -> str:
    nouns = Counter(change.noun for change in changes)
    return listed([count(number, noun) for noun, number in nouns.items()]) or "files"


def _hidden(found: Sequence[HiddenText], subject: Subject, room: int) -> tuple[str, str]:
    """Make the alert, and a fold for what it leaves out of the text in ordinary letters."""
    places: dict[tuple[str, str], list[HiddenText]] = {}
    for hidden in found:
        places.setdefault((hidden.what, hidden.says or hidden.context), []).append(hidden)

    def show(copies: Sequence[HiddenText]) -> str:
        hidden = copies[0]
        others = f" (like {count(len(copies) - 1, 'other place')})" if copies[1:] else ""
        text = f"- {subject.place(hidden.path, hidden.line)}{others} has {hidden.what}"
        text += "" if hidden.line else " in its name"
        if hidden.says:
            return f"{text}, saying:<br>**{span(visible(hidden.says, 400), 400)}**"
        return f"{text}:<br>{span(visible(hidden.context, 160), 160)}"

    invisible = [copies for copies in places.values() if copies[0].characters]
    off_page = [copies for copies in places.values() if not copies[0].characters]
    off_page.sort(key=lambda copies: -len(copies[0].says))
    lines = within(room, invisible + off_page[:FEW_HIDDEN], show, "place")
    if rest := off_page[FEW_HIDDEN:]:
        lines.append(
            f"- {count(len(rest), 'shorter text')} like these: see the end of the comment."
        )
    is_critical = any(hidden.critical for hidden in found)
    advice = "Take it out before merging." if is_critical else "Check that it is meant to be there."
    title = f"**Hidden text.** Agents read it, but the page does not show it. {advice}"
    shown = alert("CAUTION" if is_critical else "WARNING", title, *lines) if lines else ""
    return shown, details("Show more hidden text", "\n".join(within(room, rest, show, "place")))


def _problems(concerns: Sequence[Concern], subject: Subject) -> str:
    def as_code(found: re.Match[str]) -> str:
        return span(found[1].replace("`", "'"))

    def show(concern: Concern) -> str:
        sentence = prose(_QUOTED.sub(as_code, concern.message), 500)
        stop = "" if sentence.endswith("?") else "."
        return f"- {subject.place(concern.path, concern.line)}: {sentence}{stop}"

    faults, notes = [i for i in concerns if i.fault], [i for i in concerns if not i.fault]
    groups = (
        ("CAUTION", "**Fix before merging.**", within(3000, faults, show, "problem")),
        ("WARNING", "**Worth a second look.**", within(2000, notes, show, "warning")),
    )
    return "\n\n".join(alert(kind, title, *lines) for kind, title, lines in groups if lines)


def _powers_alert(changes: Sequence[Change], subject: Subject, room: int) -> str:
    """Quote each command, hook, server and permission that comes, changes or goes."""
    holders: dict[str, list[str]] = {}
    for change in changes:
        for power in change.powers:
            place = subject.place(change.path, in_base=change.verb == "removed")
            holders.setdefault(power, []).append(place)
    rows = [f"- {power} (in {listed(places, 3)})" for power, places in holders.items()]
    title = (
        "**Can run commands or grant tools** on the computer of everyone who uses an agent here."
    )
    return alert("WARNING", title, *within(room, rows, str, "change")) if rows else ""
