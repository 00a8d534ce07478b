"""What the rollout's pull requests say, to a developer who has never heard of the bot."""

import posixpath
from collections.abc import Iterator, Sequence

from bot.agentfiles.connections import effects
from bot.agentfiles.policy import Skip
from bot.agentfiles.workspace import FilePlan, PlannedChange
from bot.base.bounded import bounded
from bot.base.decoding import to_text
from bot.base.wording import context_tokens, count, paragraphs
from bot.forge.client import ForgeError
from bot.publish.comments import marker
from bot.publish.text import alert, cell, fenced, listed, span, within
from bot.rollout.changed_rules import changed_rules, copies_of
from bot.rollout.situation import Situation
from bot.rules.block import setup_of
from bot.rules.instructions import Instruction
from bot.rules.layout import RULES_REPO, SETTINGS_FILE, SLOTS
from bot.rules.native import AGENT_NAMES, has_our_name

TITLE = "Update the team rules in AGENTS.md"
FIRST_TITLE = "Add the team rules for coding agents"
SKILLS_TITLE = "Update the shared skills for coding agents"
MARKER = marker("agents-md")
OWN_RULES = SLOTS["repo"][0].paths[0]
MAX_LISTED = 15
LIST_ROOM = 8000

_ONLY_NAMED = "Only named from now on, since no file here matches its paths"
_CONNECTS = "It also changes agents' settings, so that they send data to the bot, as said below."
_PROTECTED = "does branch protection cover rulekeeper/*?"
KEEPS_FAILING = f"the forge keeps failing here; {_PROTECTED}"
NOT_NEEDED = "Closed, because the copy of the rules on the default branch needs no change any more."
BLOCKED = "Closed, because `AGENTS.md` on the default branch can no longer be changed safely."


def title(plan: FilePlan) -> str:
    if not plan.other_changes:
        return SKILLS_TITLE
    return TITLE if plan.old_block else FIRST_TITLE


def why_closed(found: Situation) -> str:
    if found.skip is Skip.TURNED_OFF:
        return f"Closed, because `agents_md` is now off for this repository, in `{SETTINGS_FILE}`."
    if found.skip:
        return "Closed, because Rulekeeper can no longer update this repository."
    return BLOCKED if found.plan.is_blocked else NOT_NEEDED


def forge_refused(error: ForgeError) -> str:
    # Without the call itself, whose path says nothing to a person.
    reason = f"the forge refused: {str(error).partition(': ')[2].rstrip('.')}"
    return f"{reason}; {_PROTECTED}" if error.status == 403 else reason


async def pull_body(found: Situation, instructions: Sequence[Instruction]) -> str:
    plan, rules = found.plan, found.inputs.rules.rules if found.inputs else ()
    scoped = [change for change in plan.changes if has_our_name(change.path)]
    old = [plan.old_block, *(to_text(change.before or b"") for change in scoped)]
    new = [plan.block, *(to_text(change.after or b"") for change in scoped)]
    in_force = {rule.title for rule in rules if rule.paths and rule.body}
    changes = [
        (title, _ONLY_NAMED if change == "Removed" and title in in_force else change)
        for title, change in await bounded(changed_rules, old, new)
    ]
    connecting = [*_what_connecting_does(found)]
    return paragraphs(
        f"{MARKER}\n{_opening(found, bool(changes))}",
        _CONNECTS if connecting else "",
        _where_rules_come_from(found),
        *peoples_edits(plan),
        _restored(found.restored),
        _rule_table(changes),
        *what_changes(plan),
        _about_skills(plan),
        _about_the_section(plan),
        *_copies(copies_of(rules, instructions)),
        *connecting,
        _what_to_do(found),
    )


def _opening(found: Situation, rules_change: bool) -> str:
    plan = found.plan
    agents = listed([AGENT_NAMES[target] for target in plan.targets]) or "coding agents"
    if not plan.other_changes:
        return "**This updates this repository's shared skills for coding agents.**"
    if not plan.old_block:
        return (
            f"**This adds shared rules for coding agents to this repository,** for {agents}. "
            "Your own instructions stay as they are. An agent reads about "
            f"{round(context_tokens(plan.block), -1):,} more tokens at the start of a session."
        )
    if rules_change:
        return (
            "**The rules for coding agents have changed, and this updates their copy "
            "here.** Until it is merged, agents in this repository follow the old rules."
        )
    return (
        "**This updates the files that bring the shared rules to coding agents here.** "
        "The rules themselves stay the same."
    )


def _where_rules_come_from(found: Situation) -> str:
    source = found.policy.org_rules
    if found.withholds and found.policy.rulebook.has_private_rules_for(found.repo):
        return (
            "Rulekeeper, the bot that opened this, copies the rules from the rule files. "
            f"Not everyone who can read this repository can read `{RULES_REPO}`, so of the "
            "shared rules only those marked `public: true` are here."
        )
    name = f"`{found.repo.owner.login}/{RULES_REPO}`"
    shared = f"[{name}]({source.repo.html_url})" if source and not found.withholds else name
    return (
        f"Shared rules are written once, in the repository {shared}. Rules for this repository "
        f"alone go into `{OWN_RULES}`. Rulekeeper, the bot that opened this, copies both here."
    )


def peoples_edits(plan: FilePlan) -> Iterator[str]:
    """Say what becomes of each edit that somebody made to generated text."""
    notes = [
        f"Somebody added these lines to the generated part of {span(note.path)}. They are kept, "
        f"just below that part, where the bot leaves them alone.\n\n{fenced(note.message)}"
        for note in plan.moved
    ]
    for edit in plan.undone:
        what = f"**Merging loses somebody's edit to the generated text in {span(edit.path)}.**"
        label = "Their edit, which is not what this pull request does:"
        if not edit.is_certain:
            what = f"**Somebody may have edited the generated text in {span(edit.path)}.**"
            label = "The bot cannot tell, so these are all the lines that this takes out:"
        advice = "To keep a change, copy it out of the generated text first."
        quoted = (label, fenced("\n".join(edit.lines), 6000, "diff")) if edit.lines else ()
        notes.append(paragraphs(alert("WARNING", f"{what} {advice}"), *quoted))
    yield from within(3 * LIST_ROOM, notes, str, "file")


def _restored(paths: Sequence[str]) -> str:
    if not paths:
        return ""
    return (
        f"The rules are missing from {listed([span(path) for path in paths], 5)}, and this puts "
        "them there. If somebody took them out on purpose, close this pull request."
    )


def _rule_table(changes: Sequence[tuple[str, str]]) -> str:
    rows = [f"| {cell(title)} | {change} |" for title, change in changes[:MAX_LISTED]]
    if beyond := changes[MAX_LISTED:]:
        rows.append(f"| {len(beyond):,} more | |")
    return "\n".join(["| Rule | Change |", "|---|---|", *rows]) if rows else ""


def what_changes(plan: FilePlan) -> Iterator[str]:
    lines = file_lines(plan.other_changes)
    lines += [f"- {span(folder)} {what}." for folder, what in plan.skill_notes.items()]
    yield "\n".join(within(LIST_ROOM, lines, str, "item"))
    warnings = [f"{span(note.path)} {note.message}." for note in plan.warnings]
    warnings += [f"{span(n.path)} is left as it is: {span(n.message, 200)}" for n in plan.faults]
    if warnings:
        yield alert("WARNING", "\n\n".join(warnings))


def file_lines(changes: Sequence[PlannedChange]) -> list[str]:
    """List people's files first. Many generated files with one fate make one item."""
    lines = [f"- {span(c.path)} {c.why}." for c in changes if not has_our_name(c.path)]
    groups: dict[str, list[str]] = {}
    for change in changes:
        if has_our_name(change.path):
            groups.setdefault(change.why, []).append(change.path)
    for why, paths in groups.items():
        if len(paths) <= 2:
            lines += [f"- {span(path)} {why}." for path in paths]
        else:
            folders = dict.fromkeys(span(f"{posixpath.dirname(path)}/") for path in paths)
            lines.append(f"- Each of {len(paths):,} files in {listed([*folders])} {why}.")
    return lines


def _about_skills(plan: FilePlan) -> str:
    if not plan.skill_changes:
        return ""
    return (
        "A skill can make an agent run commands, so read it before you merge; the bot never merges "
        f"one itself. To change it, edit `skills/` in `{RULES_REPO}`. To do without it, take its "
        f"name out of `skills` in `{SETTINGS_FILE}` there."
    )


def _about_the_section(plan: FilePlan) -> str:
    if plan.old_block or not plan.block:
        return ""
    return (
        "The diff has the rules' text, between two `fremforge:team-rules` comments. The bot keeps "
        "only that part current. Its `digest` and `checksum` lines let the bot notice an edit "
        "there, which it never undoes without asking."
    )


def _copies(copies: Sequence[Instruction]) -> Iterator[str]:
    if copies:
        yield (
            "### Text that you can delete\n\n"
            f"The shared rules repeat {count(len(copies), 'section')} "
            "of your own files word for word, so agents will read that text twice. "
            "The bot never deletes your text. After the merge, you can delete:"
        )
        lines = [f"- {span(copy.title)} in {span(copy.path)}" for copy in copies]
        yield "\n".join(within(LIST_ROOM, lines, str, "section"))


def _what_connecting_does(found: Situation) -> Iterator[str]:
    targets, inputs = setup_of(found.plan.block).connected_targets, found.inputs
    settings = [c.after for c in found.plan.other_changes if c.after and not c.is_rule_text]
    if inputs and targets and settings:
        has_hooks = any(b"hooks" in content for content in settings)
        yield "### What the settings do"
        yield f"They connect agents to {span(inputs.connection.url, 300)}."
        yield "\n".join(f"- {each}" for each in effects(targets, inputs.connection, has_hooks))


def _what_to_do(found: Situation) -> str:
    if not found.plan.other_changes:  # Skills alone.
        return "Merge to accept. If you close this, the bot asks again only when something changes."
    accept = "merge. When a rule changes, the bot opens another pull request."
    if found.may_automerge:
        accept = (
            f"`automerge` is on in `{SETTINGS_FILE}`, so the bot merges this itself, once all "
            "statuses are green and the branch's protections allow it."
        )
    elif found.needs_review:
        accept = "merge it by hand. It may undo somebody's work, so the bot never merges it."
    return (
        "### What to do\n\n"
        f"- **Accept:** {accept}\n"
        "- **Change a rule:** edit its file, which is named above the rules in the diff. The bot "
        "then updates this pull request, unless somebody has pushed to its branch.\n"
        "- **Leave one out,** say because it clashes with your own text: put its `##` heading, "
        f"with no text, into `{OWN_RULES}` on the default branch. Owners can forbid that.\n"
        "- **Decline:** close. The bot asks again only when what it would add changes."
    )
