"""What an import says, in the terminal and in its pull request."""

from collections.abc import Iterator

from bot.base.wording import count
from bot.importing.plan import Plan, RuleSet
from bot.publish.bot_pull import Result
from bot.publish.text import cell, listed, within
from bot.rules.layout import RULES_REPO, SETTINGS_FILE

TITLE = "Keep shared instructions for coding agents in one place"
NOT_NEEDED = "Closed, because the repositories share no more text that is not a rule already."
OUTDATED = (
    "Closed, because Rulekeeper now reads `AGENTS.md` and other agent files where they are. They "
    "need no import. `rulekeeper import` still proposes what several repositories share."
)
NOTHING_SHARED = "No two repositories share a section, word for word, that is not a rule already."
OTHER_READERS = "Left out: {}. Text moves only if the same people have access to it and to .rules."
TABLE_ROOM = 20_000


def plan_lines(plan: Plan) -> Iterator[str]:
    for each in plan.sets:
        yield f"Shared by {listed(each.repos, 8)}, to become rules in {RULES_REPO}/{each.path}:"
        yield from (f"  {rule.title}" for rule in each.rules)
    for rule in plan.unfit:
        yield (
            f"Left out: {rule.id}. It has hidden text, an unclosed code fence, or a first line "
            "that a rule file would read as a setting."
        )
    if plan.postponed:
        yield f"{count(plan.postponed, 'more section')} must wait. Import again after the merge."
    if not (plan.sets or plan.unfit or plan.postponed):
        yield NOTHING_SHARED


def outcome(result: Result) -> str:
    url = result.pull.html_url if result.pull else ""
    sentences = {
        "opened": f"Opened {url}",
        "updated": f"Updated {url}",
        "closed": "Closed the pull request of an earlier import.",
        "open": f"Already proposed in {url}",
        "edited": f"A person has pushed to {url}, so it is left as it is.",
        "refused": f"A person declined {url}, so nothing is opened. Reopen it to import again.",
    }
    done = result.did[-1][0] if result.did else result.state
    return " ".join([sentences.get(done, "There is nothing to propose."), *result.notes])


def pull_body(sets: list[RuleSet], turns_on: bool) -> str:
    def row(each: RuleSet) -> str:
        repos = listed([cell(name) for name in each.repos], 8)
        return f"| {cell(each.path)} | {repos} | {listed([cell(r.title) for r in each.rules], 8)} |"

    parts = []
    if sets:
        rows = within(TABLE_ROOM, sets, row, "file")
        parts += [
            "**Several repositories give their coding agents the same instructions, word for "
            "word. This pull request makes them rules here, so that you edit them once.** Each "
            "file is for just the repositories that have its text.",
            "\n".join(["| File | Repositories | Rules |", "|---|---|---|", *rows]),
            "The repositories' own files are not touched. After the merge, each gets a pull "
            "request from Rulekeeper that adds these rules and lists the old copies to delete.",
        ]
    if turns_on:
        parts.append(
            f"This sets `agents_md = true` in `{SETTINGS_FILE}`. The bot then offers to add the "
            "rules to the files that a repository's agents read, with a pull request there."
        )
    parts.append(
        "Merge this to accept it, or edit the files on this branch first. If you close it, "
        "`rulekeeper import` opens no other until you reopen it."
    )
    return "\n\n".join(parts)
