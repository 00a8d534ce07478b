"""The status, and the comment with its alerts, as pure functions."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from bot.base.wording import count
from bot.forge.pulls import STATUS_CONTEXT
from bot.forge.tree import MAX_WALK
from bot.publish.text import (
    alert,
    details,
    first_fitting,
    listed,
    prose,
    span,
    within,
)
from bot.warnings.diffs import differing_parts, visible
from bot.warnings.model import (
    Change,
    CheckReport,
    Concern,
    HiddenText,
    Impact,
    PowerChange,
    Repos,
    RuleFate,
    Shift,
    Subject,
)
from bot.warnings.outline import Entry, code_list, entries_of, listing, summary

TOPIC = "rule-change"
INSTRUCTIONS = "the instructions for AI coding agents"
WITHDRAWN = (
    f"**This pull request no longer changes {INSTRUCTIONS}.** "
    "The change was withdrawn, or the base branch has it already. There is nothing to do."
)
ONLY_THE_BLOCK = (
    "**This pull request now only copies rules that the team has approved into the files that AI "
    "coding agents read.** There is nothing else to check."
)
UNCHECKED = (
    f"Could not check for changes to {INSTRUCTIONS}. "
    "Push again, or ask whoever runs this bot to try `rulekeeper doctor`"
)
PARTIAL = f"with over {MAX_WALK:,} files and folders here, deep links and imports may be missed"
MAX_BYTES = 40_000
ROOMS = (8000, 4000, 1500, 0)  # For each list; the next is tried until the comment fits.
FEW_HIDDEN = 3
LONG_COMMAND = 180

_QUOTED = re.compile(r'"([^"]+)"')
_READERS = {"": "An agent that reads `AGENTS.md`", "claude": "Claude Code", "opencode": "opencode"}


def status_text(report: CheckReport) -> str:
    if report.too_large:
        return f"Too large to check: it takes {report.too_large}. Split the pull request"
    if report.faults:
        return f"Found {listed(report.faults)} in {INSTRUCTIONS}. See the comment"
    if report.unsure:
        return report.unsure
    if not report.is_empty:
        text = f"Changes {_tally(report.changes)} for AI coding agents"
        if report.something_is_wrong or report.changes_what_runs:
            text += ". Read the comment before merging"
    elif report.correct_blocks:
        text = "Only copies the team's approved rules into the files that AI coding agents read"
    else:
        text = f"Does not change {INSTRUCTIONS}"
    return f"{text}; {PARTIAL}" if report.is_partial else text


def comment(report: CheckReport, subject: Subject, impact: Impact | None = None) -> str:
    entries = entries_of(report.changes)
    versions = (_paragraphs(report, entries, subject, impact, room) for room in ROOMS)
    return first_fitting(MAX_BYTES, ("\n\n".join(filter(None, parts)) for parts in versions))


def _paragraphs(
    report: CheckReport, entries: list[Entry], subject: Subject, impact: Impact | None, room: int
) -> Iterator[str]:
    standing = "**outside the team**" if subject.is_outsider else "on the team"
    author = f"The author, {span(subject.author)}, is {standing}."
    if report.too_large:
        yield f"### This pull request may change {INSTRUCTIONS}, but is too large to check"
        yield f"The check stopped at {report.too_large}. Split it, or review it by hand. {author}"
    else:
        is_sure = report.changes or report.concerns or report.hidden
        yield f"### This pull request {'changes' if is_sure else 'may change'} {INSTRUCTIONS}"
        yield f"Agents will follow them once this is merged, so review them like code. {author}"
    yield alert("CAUTION", report.unsure) if report.unsure else ""
    yield report.caveat or ""

    hidden, more_hidden = _hidden(report.hidden, subject, room)
    yield hidden
    yield _problems((*report.concerns, *(impact.doubts if impact else ())), subject)
    yield _powers_alert(report.changes, subject, room // 2)
    yield from _impact(impact, subject) if impact else ()
    yield summary(entries)
    yield from listing(entries, subject, room)
    yield more_hidden
    if spaced := [change.path for change in report.changes if change.is_spacing]:
        yield f"Only white space differs in {code_list(spaced, 3)}."
    if generated := [change.path for change in report.changes if change.is_generated]:
        yield f"Generated from the team's rules, byte for byte: {code_list(generated, 5)}."
    yield _growth_line(report.changes)
    yield from within(room // 2, report.notes, str, "note")
    yield f"This list may be incomplete: {PARTIAL}." if report.is_partial else ""

    outcome = "passes, which does not mean that the change is harmless"
    if report.fails:
        cause = listed(report.faults) or ("the size" if report.too_large else "the doubt above")
        outcome = f"**fails** because of {cause}"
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
    places: dict[tuple[str, str | None], list[HiddenText]] = {}
    for hidden in found:
        places.setdefault((hidden.what, hidden.says or hidden.context), []).append(hidden)

    def show(copies: Sequence[HiddenText]) -> str:
        hidden = copies[0]
        others = f" (like {count(len(copies) - 1, 'other place')})" if copies[1:] else ""
        text = f"- {subject.place(hidden.path, hidden.line)}{others} has {hidden.what}"
        text += "" if hidden.line else " in its name"
        if hidden.says:
            return f"{text}, saying:<br>**{span(visible(hidden.says, 400), 400)}**"
        return f"{text}:<br>{span(visible(hidden.context or '', 160), 160)}"

    invisible = [copies for copies in places.values() if not copies[0].is_off_page]
    off_page = [copies for copies in places.values() if copies[0].is_off_page]
    off_page.sort(key=lambda copies: -len(copies[0].says or ""))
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
        return f"- {subject.place(concern.path, concern.line)}: {sentence}."

    faults, notes = [i for i in concerns if i.fault], [i for i in concerns if not i.fault]
    groups = (
        ("CAUTION", "**Fix before merging.**", within(3000, faults, show, "problem")),
        ("WARNING", "**Worth a second look.**", within(2000, notes, show, "warning")),
    )
    return "\n\n".join(alert(kind, title, *lines) for kind, title, lines in groups if lines)


def _impact(impact: Impact, subject: Subject) -> Iterator[str]:
    def repos(which: Repos) -> str:
        names = [span(name) for name in which.named]
        if which.unnamed == impact.total > 1 or which.unnamed + len(names) == impact.total > 10:
            return f"all {impact.total:,} repositories"
        if which.unnamed:
            kind = "other" if names else "unnamed"
            names.append(count(which.unnamed, f"{kind} repository", f"{kind} repositories"))
        return listed(names)

    def show(shift: Shift) -> str:
        titles = listed([span(visible(title, 80)) for title in shift.titles], most=12)
        verb, them = ("are", "them") if shift.titles[1:] else ("is", "it")
        lines = []
        for outcome, which in shift.outcomes:
            but = f", which would not get {them}" if outcome is RuleFate.OVERRIDDEN else ""
            lines.append(f"- {titles} {verb} {outcome} {repos(which)}{but}.")
        return "\n".join(lines)

    if impact.published:
        title = (
            "**Merging publishes rules.** A file with `public: true` is copied into public "
            "repositories, where anyone can read it. Check that it holds nothing confidential."
        )
        sets = [f"- {subject.place(p)}: {code_list(titles, 12)}" for p, titles in impact.published]
        yield alert("WARNING", title, *within(3000, sets, str, "file"))
    for agent, which in impact.oversize:
        yield alert(
            "WARNING",
            f"**The instructions would become too long for {agent}** in {repos(which)}. It would "
            "skip their end without notice. Shorten the rules, or limit some to `paths:`.",
        )
    total = count(impact.total, "repository", "repositories")
    reach = f"**Merging changes the rules of {impact.changed:,} of {total}.**"
    if impact.unseen:
        at_most = impact.changed + impact.unseen
        reach = (
            f"**Merging changes the rules of up to {at_most:,} of {total}.** "
            f"{impact.unseen:,} of them cannot be named here, and may override the change."
        )
    yield "\n".join([reach, *within(4000, impact.shifts, show, "group")])
    for advice, which in impact.withheld:
        yield f"**These rules are private, and will not be copied into {repos(which)}.** {advice}"


def _growth_line(changes: Sequence[Change]) -> str:
    """Say by how much the text that is always loaded changes, for the agent most affected."""
    growth: Counter[str] = Counter()
    for change in changes:
        growth.update(dict(change.growth))
    agent = max(sorted(growth), key=lambda agent: abs(growth[agent]), default="")
    if not (tokens := growth[agent]):
        return ""
    amount = f"{count(abs(tokens), 'token')} {'more' if tokens > 0 else 'less'}"
    return f"{_READERS.get(agent, agent.capitalize())} will load about {amount} in every session."


def _powers_alert(changes: Sequence[Change], subject: Subject, room: int) -> str:
    """Name each command, hook, server and permission that comes, changes or goes."""
    holders: dict[PowerChange, list[Change]] = {}
    for change in changes:
        for power in change.powers if not change.is_generated else ():
            if change.known_as is None or change.verb != "removed":  # Its entry says that it goes.
                holders.setdefault(power, []).append(change)
    # Plain names of one kind share a line; whatever runs something gets its own.
    rows: dict[object, list[PowerChange]] = {}
    for power in sorted(holders, key=_risk):
        paths = tuple(change.path for change in holders[power])
        key = power if power.power.runs or power.former else (power.verb, power.power.noun, paths)
        rows.setdefault(key, []).append(power)

    def show(powers: list[PowerChange]) -> str:
        first, *others = holders[powers[0]]
        place = subject.place(first.path, in_base=first.in_base_only)
        copies = f", as in {code_list([other.path for other in others], 2)}" if others else ""
        return f"- {_powers(powers)} ({place}{copies})"

    lines = within(room, list(rows.values()), show, "change")
    title = (
        "**Can run commands or grant tools** on the computer of everyone who uses an agent here."
    )
    return alert("WARNING", title, *lines) if lines else ""


def _risk(change: PowerChange) -> tuple[bool, bool, bool]:
    """Put first what allows more, and among that what runs by itself."""
    noun = change.power.noun
    loosens = (change.verb == "removed") == (noun == "restriction")
    return noun == "setting", not loosens, noun == "permission"


def _powers(changes: Sequence[PowerChange]) -> str:
    change, power = changes[0], changes[0].power
    names = code_list([each.power.name for each in changes], 8)
    text = f"{change.verb.capitalize()} {power.noun}{'s' if changes[1:] else ''} {names}"
    former = change.former
    was, runs = former.runs if former else "", power.runs
    if was and was != runs and max(len(was), len(runs)) > LONG_COMMAND:
        was, runs = differing_parts(was, runs)
    if runs and runs != was:
        text += f": {span(visible(runs, 200), 200)}"
    if former and (former.name, was) != (power.name, runs):
        text += f", was {span(visible(was if was and was != runs else former.name, 200), 200)}"
    if change.verb != "removed":
        old = former.details if former else ()
        for word, these, others in (("with", power.details, old), ("without", old, power.details)):
            if only := [detail for detail in these if detail not in others]:
                text += f", {word} {code_list(only, 3)}"
    return text
