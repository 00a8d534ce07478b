"""Decides what to say about a pull request. No I/O."""

from collections.abc import Collection, Iterator
from dataclasses import replace

from bot.cache.model import CachedRepo
from bot.publish.quoting import cell
from bot.review.agent_files import Role
from bot.review.cut_offs import cut_offs
from bot.review.generated_block import block_change, fingerprint
from bot.review.hidden_text import hidden_in_title, hidden_text
from bot.review.lines import line_in, lines_of, text_of
from bot.review.model import Change, Fault, FileChange, HiddenText, Issue, Proposal, Report
from bot.review.problems import file_problems, reused_numbers, settings_problems
from bot.review.rule_changes import LOCKED, rule_changes
from bot.rules.layout import SETTINGS_FILE
from bot.rules.text import quoted

MAX_LINES_TRACED = 40  # Each costs a comparison of two files, and the comment lists fewer.
_FORMS = {
    "link": "a symbolic link",
    "submodule": "a submodule, whose files are not inspected",
    "binary": "not text, so not inspected",
    "oversized": "too large to show",
}


def inspect(proposal: Proposal, org: CachedRepo | None, blocks: Collection[str]) -> Report:
    """`org` is the `.rules` that the readers may know of; `blocks` are the correct ones."""
    rules = list(rule_changes(proposal.layer_before, proposal.layer_after, org))
    changes = [c if c.in_base_only else _traced(c, proposal, n) for n, c in enumerate(rules)]
    issues = [_locked(change) for change in changes if LOCKED in change.effects]
    found = [*file_problems(proposal), *settings_problems(proposal)]
    for n, issue in enumerate(found):
        issues.append(replace(issue, line=_at_head(issue.path, issue.line, proposal, n)))
    issues += reused_numbers(proposal)

    hidden: list[HiddenText] = []
    accepted = set()
    explained = {change.path for change in rules}
    for file in proposal.files:
        block = block_change(file, blocks)
        generated = range(0)
        if block.correct:
            accepted.add(fingerprint(block.correct.text))
            generated = range(block.correct.start_line, block.correct.end_line + 1)
        hidden += hidden_text(file, generated)
        issues += [block.issue] if block.issue else []
        issues += _unreadable(file, proposal, found)
        is_explained = file.role == Role.OURS and (file.read_as or file.path) in explained
        if (file.renamed_from or not is_explained) and not (
            block.is_all and file.role != Role.COMMANDS
        ):
            changes.append(_file_change(file, proposal, bool(block.correct)))
    hidden += [each for change in changes for each in hidden_in_title(change, hidden)]
    if changes:
        issues += cut_offs(proposal)

    commands = (f.path for f in proposal.files if f.role == Role.COMMANDS and f.after is not None)
    return Report(
        changes=tuple(changes),
        issues=tuple(sorted(issues, key=lambda issue: issue.fault is None)),
        hidden=tuple(sorted(hidden, key=lambda h: (not h.critical, h.is_comment, not h.says))),
        command_files=tuple(commands),
        correct_blocks=frozenset(accepted),
    )


def _traced(change: Change, proposal: Proposal, rank: int) -> Change:
    """The change where the pull request has it, behind any link."""
    entry = proposal.reach_after.opened.get(change.path)
    path = entry.path if entry else change.path
    return replace(change, path=path, line=_at_head(path, change.line, proposal, rank))


def _at_head(path: str, line: int | None, proposal: Proposal, rank: int) -> int | None:
    file = next((file for file in proposal.files if file.path == path), None)
    if line is None or file is None or file.after == file.at_head:
        return line
    if rank >= MAX_LINES_TRACED:
        return None
    return line_in(text_of(file.at_head or b""), text_of(file.after or b""), line)


def _locked(change: Change) -> Issue:
    message = f"{quoted(change.title)} is locked by the organisation and cannot be overridden"
    return Issue(change.path, change.line, message, Fault.LOCKED)


def _unreadable(file: FileChange, proposal: Proposal, reported: list[Issue]) -> Iterator[Issue]:
    if file.after is None or any(i.path == file.path and i.fault for i in reported):
        return
    if file.form == "oversized":
        yield Issue(file.path, None, "too large to inspect; the limit is 1 MiB", Fault.TOO_LARGE)
    if reason := proposal.reach_after.broken_links.get(file.path):
        yield Issue(file.path, None, reason)
    try:
        (file.at_head or b"").decode()
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        yield Issue(file.path, line, "not valid UTF-8, so agents may read it differently")


def _file_change(file: FileChange, proposal: Proposal, regenerated: bool) -> Change:
    effects = []
    if file.role == Role.COMMANDS and file.after is not None:
        effects.append("can run commands or grant tools")
    if file.renamed_from:
        effects.append(f"was {cell(file.renamed_from)}")
    if file.moved_to:
        unread = "" if file.moved_to in proposal.reach_after.files else ", which agents don't read"
        effects.append(f"moved to {cell(file.moved_to)}{unread}")
    if file.lands_in:
        effects.append(f"merges into {cell(file.lands_in)}, its new name in the base branch")
    if file.untouched and file.verb in ("added", "removed"):
        effects.append(f"the file is as it was, but agents {_now_or_no_longer(file)} read it")
    if file.imported_by:
        effects.append(f"imported by {cell(file.imported_by)}")
    if file.read_as:
        effects.append(f"read as {cell(file.read_as)} through a link")
    if file.form in _FORMS:
        effects.append(_FORMS[file.form])
    if regenerated:
        effects.append("its generated block matches the team's rules")
    if SETTINGS_FILE in (file.path, file.read_as):
        effects += _lock_changes(proposal)
    after = text_of(file.after or b"")
    before = after if file.renamed_from or file.form == "oversized" else text_of(file.before or b"")
    is_edited = file.verb == "changed" and file.form == "text" and file.before != file.after
    if is_edited and _filled(before) == _filled(after):
        effects.append("only blank lines or line ends differ")
    place = (file.path, file.path, None)
    return Change(
        file.verb, "file", *place, before, after, tuple(effects), None, file.after is None
    )


def _filled(text: str) -> list[str]:
    return [line for line in lines_of(text) if line.strip()]


def _now_or_no_longer(file: FileChange) -> str:
    return "now" if file.before is None else "no longer"


def _lock_changes(proposal: Proposal) -> Iterator[str]:
    if proposal.settings_after.error or proposal.settings_before.error:
        return
    before = set(proposal.settings_before.config.locked)
    after = set(proposal.settings_after.config.locked)
    for verb, titles in (("locks", after - before), ("unlocks", before - after)):
        if titles:
            more = f" and {len(titles) - 5} more" if len(titles) > 5 else ""
            yield f"{verb} {', '.join(cell(title, 60) for title in sorted(titles)[:5])}{more}"
