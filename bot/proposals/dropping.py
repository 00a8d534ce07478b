"""`/rulekeeper drop 2`: refuses one change of an open proposal.

The command is recorded in the pull request's body, so the refusal outlasts Redis and the comment.
"""

import re
from collections.abc import Mapping

from bot.access.team import team_of
from bot.base.bounded import bounded
from bot.forge import issues
from bot.forge.pulls import Pull
from bot.forge.tree import ForgeTree
from bot.proposals.messages import recounted
from bot.proposals.verdicts import DROPPED, dropped_from, recorded_rules, title_for, verb_of
from bot.publish.comments import ensure_comment, marker
from bot.publish.pull_branch import PullBranch
from bot.rules.commands import commands_in

DROP = "drop"
MAX_ANSWERS = 10
EDITED = (
    "Somebody has pushed to this branch, so Rulekeeper leaves it alone. Undo the change there "
    "yourself: what you leave out of the merge is refused."
)
GONE = "Dropped\n\nThe team has refused this change, and it is no part of the pull request now."

_MENTION = re.compile(rf"/rulekeeper\s+{DROP}", re.I)
# Any reason may follow the numbers.
_NUMBERS = re.compile(r"(?:rules? )?((?:#?[0-9]{1,3}\b(?![-.][0-9])(?:, ?| and | )?)+)", re.I)


def has_drop(text: str) -> bool:
    return bool(_MENTION.search(text))


async def record_drops(base: ForgeTree, pull: Pull) -> set[int]:
    """Note the team's new `drop` commands in the body. Returns the ids of their comments."""
    forge, repo = base.forge, base.repo
    comments = await issues.comments(forge, repo, pull.number) if pull.comments else []
    answered = any(each.body.startswith(marker(DROP)) for each in comments)
    comments = [each for each in comments if has_drop(each.body)]
    if not (comments or answered):
        return set()
    team, branch = await team_of(forge, repo), await PullBranch.read(base, pull)
    changes = next(filter(None, (recorded_rules(each.message) for each in branch.commits)), {})
    ids, dropped, done, mistakes = list(changes), dropped_from(pull.body), set(), []
    for comment in (each for each in comments if each.user.id in team):
        for text in await bounded(_drops_in, comment.body):
            named = {ids[number - 1] for number in numbers_in(text, len(ids))}
            if not named or (named - dropped and not branch.is_ours):
                hint = f"Name a change by its number, from 1 to {len(ids)}: `/rulekeeper drop 1`."
                reason = hint if branch.is_ours else EDITED
                mistakes.append(f"- [This `drop`]({comment.html_url}) did nothing. {reason}")
            elif named - dropped:
                dropped |= named
                done.add(comment.id)
    if done:
        title, body = without(pull, changes, dropped)
        await issues.edit_issue(forge, repo, pull.number, title=title, body=body)
    if mistakes or answered:
        await ensure_comment(forge, repo, pull.number, DROP, "\n".join(mistakes[-MAX_ANSWERS:]))
    return done


def numbers_in(text: str, total: int) -> list[int]:
    """Read the numbers that follow `drop`. Returns none if one of them names no change."""
    found = _NUMBERS.match(text)
    numbers = [int(digits) for digits in re.findall("[0-9]+", found[1] if found else "")]
    return numbers if all(1 <= number <= total for number in numbers) else []


def _drops_in(comment: str) -> list[str]:
    return [c.text for c in commands_in(comment) if c.verb == DROP and not c.under_quote]


def without(
    pull: Pull, changes: Mapping[str, frozenset[str]], dropped: set[str]
) -> tuple[str, str]:
    """Give the title and the body for what is left. Its numbers stay, and so do people's edits."""
    body, earlier = pull.body, dropped_from(pull.body)
    for number, change in enumerate(changes, 1):
        if change in dropped - earlier:
            body = re.sub(rf"(?ms)(?<=^### {number}\. ).*?(?=^### )", f"{GONE}\n\n", body, count=1)
            body += f"\n\n{marker(f'{DROPPED} {change}')}"
    before, left = (
        [verb_of(*change) for change in changes.items() if change[0] not in gone]
        for gone in (earlier, dropped)
    )
    if not left:  # It is about to be closed.
        return pull.title, body
    return pull.title.replace(title_for(before), title_for(left)), recounted(body, before, left)
