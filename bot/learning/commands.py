"""Decides what becomes of each `/rulekeeper` command on a pull request, and words the answer."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from typing import Literal

from bot.base.fingerprints import fingerprint
from bot.evidence.model import Evidence, storable
from bot.proposals.dropping import DROP
from bot.publish.text import span
from bot.rules.commands import TypedCommand, commands_in
from bot.rules.inert import as_text

TOPIC = "commands"
MAX_REQUESTS = 5  # In one comment.
MAX_ANSWERS = 10  # The newest are shown.
REMEMBER, REMEMBER_ORG, REVIEW = "remember", "remember-org", "review"
FOR_ORGANISATION = {"kind": "org-request", "path": ""}

HELP = """\
| Comment on a pull request | What it does |
|:--|:--|
| `/rulekeeper remember TEXT` | Puts TEXT into this repository's next proposal, as a rule for \
coding agents. On a line of code, it applies to that file |
| `/rulekeeper remember-org TEXT` | The same for every repository, in the proposal for `.rules` |
| `/rulekeeper drop 2` | On a proposal of rules, takes out the second and refuses it |
| `/rulekeeper F2 accepted` | Answers a finding. So do `rejected: REASON` and `waived: REASON` |
| `/rulekeeper review` | Checks the pull request against the rules again |
| `/rulekeeper help` | Shows this list |

A command starts its line, and counts when a project member gives it. Edit or delete your comment \
to change or withdraw it."""

Place = Literal["conversation", "proposal", "review", "thread"]  # The last is a finding's.


@dataclass(frozen=True)
class CommandAnswer:
    said: Evidence  # The comment, or the request in it.
    words: str  # The command as it was typed, after `/rulekeeper`.
    reason: str = ""  # Why nothing comes of it. Empty for `help`.

    @property
    def key(self) -> str:
        return fingerprint(self.said.id, self.words)


def read_commands(said: Evidence, place: Place) -> tuple[list[Evidence], list[CommandAnswer]]:
    """Turn each command in a comment into a request, or else into what its writer needs to hear."""
    requests, answers = list[Evidence](), []
    for command in (each for each in commands_in(said.text) if not _is_for_others(each, place)):
        if command.verb in ("help", ""):
            answers.append(CommandAnswer(said, command.words))
        elif reason := _mistake_in(command, len(requests)):
            answers.append(CommandAnswer(said, command.words, reason))
        else:
            kind, mark = ("org-request", "org") if command.verb == REMEMBER_ORG else ("request", "")
            # Each verb counts for itself: the ids of `remember` are recorded in earlier proposals.
            number = 1 + sum(earlier.kind == kind for earlier in requests)
            own = {"id": f"{said.id}-{mark}{number}", "text": storable(command.text)}
            requests.append(said.model_copy(update=own | (FOR_ORGANISATION if mark else {})))
    return requests, answers


def _is_for_others(command: TypedCommand, place: Place) -> bool:
    """Do the findings, the review or a proposal's upkeep act on it there?"""
    if re.match("f[0-9]|accept|reject|waive" if place == "thread" else "f[0-9]", command.verb):
        return place != "review"
    verbs = {"conversation": [REVIEW], "proposal": [REVIEW, DROP]}.get(place, [])
    return command.verb.rstrip(".!") in verbs and not command.under_quote


def _mistake_in(command: TypedCommand, earlier_requests: int) -> str | None:
    verb = command.verb
    if command.under_quote:
        return "It is part of the quote above it. Put an empty line between them."
    if re.match("f[0-9]", verb):
        return "A finding is answered in the conversation, or in its own thread."
    if verb == REVIEW:
        return "It works only in the conversation."
    if verb == DROP:
        return "It works only in the conversation of Rulekeeper's own proposal of rules."
    if verb not in (REMEMBER, REMEMBER_ORG):
        close = get_close_matches(verb[:40], (REMEMBER, REMEMBER_ORG, DROP, REVIEW, "help"), 1)
        advice = f"Did you mean `{close[0]}`?" if close else "`/rulekeeper help` lists them."
        return f"There is no such command. {advice}"
    if not as_text(command.text):
        return f"The rule is missing. Write it after the command: `/rulekeeper {verb} Use UTC.`"
    if earlier_requests >= MAX_REQUESTS:
        return f"One comment can ask for {MAX_REQUESTS} rules. Put this one into another."
    return None


def comment_id_of(request: Evidence) -> int | None:
    """Find the comment that holds a request. A review's summary is no comment."""
    stem = request.id.partition("-")[0]
    return int(stem[1:]) if stem.startswith("m") else None


def answer_comment(answers: Sequence[CommandAnswer]) -> str:
    failed = [answer for answer in answers if answer.reason]
    parts = []
    if failed:
        commands = "this command" if len(failed) == 1 else "these commands"
        lines = [
            f"- {span(f'/rulekeeper {storable(answer.words)}', 80)} "
            f"[by {span(answer.said.author)}]({answer.said.url}): {answer.reason}"
            for answer in failed[-MAX_ANSWERS:]
        ]
        parts += [f"**Rulekeeper could not carry out {commands}.**", "\n".join(lines)]
    if len(failed) < len(answers):
        parts += ["**Rulekeeper's commands**", HELP]
    else:
        parts.append("<sub>Edit or delete the command, and this answer goes away.</sub>")
    return "\n\n".join(parts)
