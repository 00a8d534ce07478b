"""Reads what a pull request's conversation says about findings."""

from dataclasses import dataclass

from bot.access.team import team_of
from bot.findings.answers import Answer, answers_in
from bot.findings.messages import TOPIC, last_number_in
from bot.findings.numbering import Taken
from bot.forge import issues
from bot.forge.client import Forge
from bot.forge.models import Repo
from bot.publish.comments import marker

PLAUSIBLE_NUMBERS = 100_000  # Above this an answer is a slip, not a sign of an earlier finding.


@dataclass(frozen=True)
class Conversation:
    answers: list[Answer]  # Everybody's.
    team: frozenset[int]  # Asked for only when somebody answered.
    shown_up_to: int

    @property
    def taken(self) -> Taken:
        by_team = (answer for answer in self.answers if answer.comment.user.id in self.team)
        numbers = {number for answer in by_team for number in answer.command.numbers}
        return Taken(self.shown_up_to, frozenset(n for n in numbers if n < PLAUSIBLE_NUMBERS))


async def read_conversation(forge: Forge, repo: Repo, pull: int) -> Conversation:
    bot, comments = await forge.me(), await issues.comments(forge, repo, pull)
    ours = [c for c in comments if c.user.id == bot.id and c.body.startswith(marker(TOPIC))]
    answers = answers_in(comments, bot.id)
    team = await team_of(forge, repo) if answers else frozenset()
    return Conversation(answers, team, max((last_number_in(c.body) for c in ours), default=0))
