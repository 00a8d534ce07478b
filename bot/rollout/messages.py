"""What the rollout's pull requests say."""

import posixpath
from collections.abc import Iterator, Sequence
from typing import Any

from bot.agentfiles.connections import NOTHING, effects, settings_for
from bot.agentfiles.plan import FilePlan, RolloutInputs
from bot.agentfiles.policy import Skip
from bot.agentfiles.workspace import PlannedChange
from bot.base.bounded import bounded
from bot.forge.client import ForgeError
from bot.forge.issues import Issue
from bot.publish.comments import marker
from bot.publish.text import cell, fenced, listed, span, within
from bot.rollout.situation import Situation
from bot.rules.block import END, setup_of
from bot.rules.formatting import essence
from bot.rules.layout import RULES_REPO
from bot.rules.markdown import Markdown
from bot.rules.markdown import span as lines_of
from bot.rules.model import Invalid
from bot.rules.native import AGENT_NAMES, NOTICE, has_our_name

TITLE = "Update the team rules in AGENTS.md"
MARKER = marker("agents-md")
MAX_LISTED = 15
MAX_NAMED_FILES = 40
LIST_ROOM = 8000

_PROTECTED = "does branch protection cover rulekeeper/*?"
KEEPS_FAILING = f"the forge keeps failing here; {_PROTECTED}"
NOT_NEEDED = "Closed, because the block on the default branch needs no change any more."
BLOCKED = "Closed, because `AGENTS.md` on the default branch can no longer be changed safely."


def is_rollout(pull: Issue) -> bool:
    """A guess for lists that do not name the branch."""
    return pull.title == TITLE or pull.body.startswith(MARKER)


def why_closed(found: Situation) -> str:
    if found.skip is Skip.TURNED_OFF:
        return "Closed, because `agents_md` is off for this repository."
    if found.skip:
        return "Closed, because the organisation's rules may no longer be copied here."
    return BLOCKED if found.plan.is_blocked else NOT_NEEDED


def forge_refused(error: ForgeError) -> str:
    # Without the call itself, whose path says nothing to a person.
    reason = f"the forge refused: {str(error).partition(': ')[2].rstrip('.')}"
    return f"{reason}; {_PROTECTED}" if error.status == 403 else reason


async def pull_body(found: Situation) -> str:
    plan = found.plan
    scoped = [change for change in plan.changes if has_our_name(change.path)]
    old = [plan.old_block, *((c.before or b"").decode(errors="replace") for c in scoped)]
    new = [plan.block, *((change.after or b"").decode() for change in scoped)]
    return "\n\n".join(_paragraphs(found, await bounded(_rule_changes, old, new)))


def _paragraphs(found: Situation, rows: Sequence[str]) -> Iterator[str]:
    plan, order = found.plan, found.order
    assert order
    yield f"{MARKER}\n{_opening(plan, order)}"
    if rows:
        yield "\n".join(["| Rule | Change |", "|---|---|", *rows])
    if len(plan.changes) > 1 or order.targets or plan.changes[0].path != "AGENTS.md":
        yield "\n".join(within(LIST_ROOM, file_lines(plan.changes), str, "item"))
    yield from _what_connecting_does(plan, order)
    if found.withholds:
        yield (
            f"This repository is public, so the block holds only its own rules and nothing of "
            f"`{RULES_REPO}`. It tells agents to call `get_team_rules` for the rest."
        )
    warnings = [f"{span(note.path)} {note.message}." for note in plan.warnings]
    warnings += [
        f"{span(n.path)} is left as it is: {span(n.message, 200)}" for n in found.plan.faults
    ]
    if warnings:
        yield "> [!WARNING]\n> " + "\n>\n> ".join(warnings)
    yield (
        "- **Accept:** merge. Until then, the bot keeps this pull request current.\n"
        f"- **Change a rule:** edit its rule file, here or in `{RULES_REPO}`, and not the block. "
        "If you push to this branch, the bot stops updating it.\n"
        "- **Decline:** close. The bot asks again only when the rules change."
    )


def file_lines(changes: Sequence[PlannedChange]) -> list[str]:
    """List the changes to people's files first. Many files with one fate make one item."""
    groups: dict[tuple[bool, bool, str], list[PlannedChange]] = {}
    for change in changes:
        fate = has_our_name(change.path), change.after is None, change.why
        groups.setdefault(fate, []).append(change)
    lines = []
    for (is_ours, _, why), group in sorted(groups.items(), key=lambda item: item[0][:2]):
        if len(group) <= 2:
            lines += [f"- {span(change.path)} {why}." for change in group]
        elif is_ours:
            folders = dict.fromkeys(f"{posixpath.dirname(change.path)}/" for change in group)
            lines.append(
                f"- Each of {len(group):,} files in {listed([*map(span, folders)])} {why}."
            )
        else:
            paths = listed([span(change.path) for change in group], MAX_NAMED_FILES)
            lines.append(f"- Each of these {why}: {paths}.")
    return lines


def _opening(plan: FilePlan, order: RolloutInputs) -> str:
    if order.targets:
        agents = listed([AGENT_NAMES[target] for target in order.setup.targets])
        return (
            f"**This writes the team rules for {agents}.** Rules for every task are in the "
            "generated block of `AGENTS.md`. Those with `paths:` are loaded only for such files."
        )
    files = listed([span(change.path) for change in plan.changes], 4)
    lead = (
        "brings the team rules in {} up to date" if plan.old_block else "adds the team rules to {}"
    )
    rest = "" if setup_of(plan.old_block).targets else " What people wrote there stays as it is."
    return f"**This {lead.format(files)}**, where coding agents read them.{rest}"


def _what_connecting_does(plan: FilePlan, order: RolloutInputs) -> Iterator[str]:
    targets = order.setup.targets if order.setup.connected else ()
    settings = [setting for target in targets for setting in settings_for(target, order.connection)]
    stems = {change.path.removesuffix("c") for change in plan.changes}  # Also for `.jsonc`.
    settings = [setting for setting in settings if setting.file in stems]
    commands = list(dict.fromkeys(_commands_in([setting.value for setting in settings])))
    if settings:
        yield "### What the settings do"
        yield f"They connect agents to {span(order.connection.url, 300)}."
        yield "\n".join(f"- {each}" for each in effects(targets, order.connection, bool(commands)))
    if commands:
        yield "These commands run on the computer of everybody who uses those agents here:"
        yield from (fenced(command, 4000, "sh") for command in commands)


def _commands_in(value: Any) -> Iterator[str]:
    for key, child in value.items() if isinstance(value, dict) else enumerate(value):
        if isinstance(child, dict | list):
            yield from _commands_in(child)
        elif key in ("command", "bash", "powershell") and child != NOTHING:
            yield child


def _rule_changes(old_texts: Sequence[str], new_texts: Sequence[str]) -> list[str]:
    old, new = _rules_in_all(old_texts), _rules_in_all(new_texts)
    changes = [
        (title, "Changed" if title in old else "Added")
        for title, texts in new.items()
        if old.get(title) != texts
    ]
    changes += [(title, "Removed") for title in old if title not in new]
    rows = [f"| {cell(title)} | {change} |" for title, change in changes[:MAX_LISTED]]
    if beyond := changes[MAX_LISTED:]:
        rows.append(f"| {len(beyond):,} more | |")
    return rows


def _rules_in_all(texts: Sequence[str]) -> dict[str, set[str]]:
    """Collect each heading's texts, so that a rule in several agents' files counts once."""
    rules: dict[str, set[str]] = {}
    for text in texts:
        for title, rule in _rules_in(text.rpartition(NOTICE)[2]).items():
            rules.setdefault(title, set()).add(essence(rule))
    return rules


def _rules_in(block: str) -> dict[str, str]:
    """Each rule's heading with its text."""
    try:
        markdown = Markdown(block.replace(END, ""))
        tokens = markdown.tokens
        headings = [
            (token.tag, lines_of(token).start, markdown.plain_text(tokens[index + 1].content))
            for index, token in enumerate(tokens)
            if token.type == "heading_open" and token.level == 0 and token.tag in ("h1", "h2")
        ]
    except Invalid:
        return {}
    rules: dict[str, str] = {}
    for index, (tag, start, title) in enumerate(headings, 1):
        if tag == "h2":
            end = headings[index][1] if index < len(headings) else None
            rules[title] = rules.get(title, "") + "\n".join(markdown.lines[start:end]).strip()
    return rules
