"""The comment's list of changes: a summary by kind, then an excerpt of each change."""

import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from bot.base.wording import count
from bot.publish.text import fenced, span, within
from bot.warnings.diffs import LINK, Edit, code_list, differing_parts, visible
from bot.warnings.model import Change, OutlinePart, Subject

FEW_ENTRIES = 3  # More than these are first listed by name.
QUOTED_ENTRIES = 20  # Later ones are only named.
FEW_LINES = 3
WIDTH = 102  # The forge does not wrap code, and what needs scrolling is not read.
SCREEN_ROWS = 16  # What the first screen has left for excerpts.
LEAST_ROWS = 5

_WRAPPER = textwrap.TextWrapper(WIDTH, subsequent_indent="  ", break_on_hyphens=False)
_WHEN_LOADED = {
    OutlinePart.ALWAYS: " (always loaded)",
    OutlinePart.FOR_SOME_FILES: " (loaded for some files)",
    OutlinePart.ON_DEMAND: " (loaded on demand)",
}


def entries_of(changes: Sequence[Change]) -> list[Change]:
    """Fold copies into single entries. What agents load most comes first."""
    alike: dict[object, list[Change]] = {}
    for change in sorted(changes, key=lambda change: (change.group, change.path.count("/"))):
        lines = tuple((edit.old, edit.new) for edit in change.diff.edits)
        key = (change.verb, change.effects, lines) if change.noun == "file" else id(change)
        alike.setdefault(key, []).append(change)
    arrivals = {edit.new: first.path for first, *_ in alike.values() for edit in first.diff.edits}
    entries = (
        replace(first, copies=tuple(c.path for c in rest), moved_to=_moved_to(first, arrivals))
        for first, *rest in alike.values()
    )
    return sorted(entries, key=_rank)


def _moved_to(change: Change, arrivals: dict[str, str]) -> str | None:
    lost = [edit.old for edit in change.diff.edits if edit.old]
    for path, lines in Counter(arrivals[line] for line in lost if line in arrivals).most_common(1):
        if path != change.path and lines >= FEW_LINES and 2 * lines > len(lost):
            return path
    return None


def _rank(change: Change) -> tuple[int, ...]:
    weight = sum(edit.weight for edit in change.diff.edits)
    # A new skill comes before the files that it brings along.
    is_whole = change.known_as and change.verb != "changed"
    return change.group, change.noun == "file", not change.moved_to, not is_whole, -weight


def summary(changes: Sequence[Change]) -> str:
    """Name by kind what excerpts might leave out: commands, links, removals, then additions."""
    if len(changes) <= FEW_ENTRIES and sum(len(c.diff.edits) for c in changes) <= LEAST_ROWS:
        return ""
    # What only moves is not new, whether it was a whole line, code in a sentence or a link.
    gone = "\n".join(edit.old for change in changes for edit in change.diff.edits)
    lost = {part.strip() for part in (*gone.split("\n"), *gone.split("`"), *LINK.findall(gone))}
    lines = []
    for label, found in (
        ("New commands in the text", [text for c in changes for text in c.diff.commands]),
        ("New links", [link for c in changes for link in c.diff.links]),
    ):
        if new := [text for text in dict.fromkeys(found) if text not in lost]:
            lines.append(f"- **{label}:** {code_list(new, most=3, length=70)}")
    for verb in ("removed", "added") if changes[FEW_ENTRIES:] else ():
        names: dict[str, list[str]] = {}
        for change in (change for change in changes if change.verb == verb):
            noun, name = change.known_as or (change.noun, change.title)
            names.setdefault(noun, []).append(name)
        for noun, each in names.items():
            lines.append(f"- **{count(len(each), noun)} {verb}:** {code_list(each, most=6)}")
    return "\n".join(lines)


def listing(entries: Sequence[Change], subject: Subject, room: int) -> list[str]:
    """Describe each entry with an excerpt."""
    shown = []
    for rank, entry in enumerate(entries):
        edits = entry.diff.edits
        rows = max(SCREEN_ROWS // min(len(entries), rank + 2), LEAST_ROWS)
        if entry.moved_to:  # The other file's entry shows that text.
            edits = tuple(edit for edit in edits if edit.new)
        chosen = _chosen(edits, rows, entry.verb) if rank < QUOTED_ENTRIES else []
        shown.append("\n".join(filter(None, [_headline(entry, subject), _excerpt(chosen, edits)])))
    return within(2 * room, shown, str, "change")


def _headline(change: Change, subject: Subject) -> str:
    label = span(visible(change.title, 120))
    name = subject.link(label, change.path, change.line, change.verb == "removed")
    if change.known_as:
        noun, name = change.known_as[0], f"{code_list([change.known_as[1]], 1)} in {name}"
    elif (noun := change.noun) == "file":
        name += _WHEN_LOADED.get(change.group, "")
    line = f"**{change.verb.capitalize()} {noun}** {name}"
    if change.copies:
        line += f", and the same in {code_list(change.copies, 2)}"
    effects = list(change.effects)
    if change.moved_to:
        effects.append(f"its text moves to {code_list([change.moved_to], 1)}")
    for verb in ("removed", "added", "changed") if not change.moved_to else ():
        titles = [title.lstrip("# ") for each, title in change.diff.sections if each == verb]
        if titles:
            effects.append(f"{verb} {code_list(titles, most=5, length=50)}")
    return f"{line}: {'; '.join(effects)}" if effects else line


def _chosen(edits: Sequence[Edit], rows: int, verb: str) -> list[Edit]:
    """Pick edits for so many rows: the weightiest of each section in turn.

    A new file is read from its top, and lines that are only removed get a third of the rows.
    """
    if len(edits) <= rows and sum(len(_rows(edit)) for edit in edits) <= rows:
        return list(edits)
    sections: dict[tuple[str, bool], list[int]] = {}
    for place in sorted(range(len(edits)), key=lambda place: -edits[place].weight):
        if edits[place].weight or not sections:
            sections.setdefault((edits[place].section, bool(edits[place].new)), []).append(place)
    groups = sorted(sections.values(), key=min)
    if verb == "changed":
        groups.sort(key=lambda group: -sum(edits[place].weight for place in group))
    removed = [group for group in groups if not edits[group[0]].new]
    added = [group for group in groups if edits[group[0]].new]
    places, used = _fitting(edits, removed, rows // 3 if added else rows)
    places += _fitting(edits, added, rows - used)[0]
    return [edits[place] for place in sorted(places)]


def _fitting(edits: Sequence[Edit], groups: list[list[int]], rows: int) -> tuple[list[int], int]:
    """Take one edit from each group in turn. Returns their places, and the rows that they need."""
    turns = sorted((turn, n) for n, group in enumerate(groups) for turn in range(len(group[:rows])))
    places: list[int] = []
    used = 0
    for turn, n in turns:
        edit = edits[groups[n][turn]]
        needed = len(_rows(edit)) + bool(edit.section and not turn)
        if used + needed > rows and (places or not edit.new):
            break
        places.append(groups[n][turn])
        used += needed
    return places, used


def _rows(edit: Edit) -> list[str]:
    old, new = edit.old, edit.new
    if old and new and max(len(old), len(new)) > WIDTH:
        old, new = differing_parts(old, new)
    return [
        f"{sign} {row}"
        for sign, line in (("-", old), ("+", new))
        for row in _WRAPPER.wrap(visible(line, 2 * WIDTH - 10))
    ]


def _excerpt(chosen: Sequence[Edit], edits: Sequence[Edit]) -> str:
    """Show the chosen edits as a diff, each below its heading."""
    rows, section = [], ""
    for edit in chosen:
        if edit.section not in (section, "", edit.new or edit.old):
            rows.append(f"  {visible(edit.section, WIDTH)}")
        rows += _rows(edit)
        section = edit.section
    if left_out := len(edits) - len(chosen):
        rows.append(f"  … and {count(left_out, 'more changed line')}")
    return fenced("\n".join(rows), limit=8000, language="diff") if chosen else ""
