"""Rules that are about to be proposed."""

from bot.learning.state import Wording
from bot.proposals.model import Candidate
from tests.learning.history import UTC_REMARKS, remark

EVIDENCE = tuple(remark(number, text) for number, text in enumerate(UTC_REMARKS, 1))


def candidate(
    title="Use UTC", text="Store timestamps in UTC.", paths=(), worded=True, evidence=EVIDENCE
):
    wording = Wording(title=title, text=text, paths=paths, worded=worded)
    return Candidate("L0123abcd", wording, evidence, evidence)
