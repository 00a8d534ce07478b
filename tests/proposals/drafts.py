"""Rules that are about to be proposed."""

from bot.proposals.model import Draft
from tests.learning.history import UTC_REMARKS, remark

EVIDENCE = tuple(remark(number, text) for number, text in enumerate(UTC_REMARKS, 1))


def candidate(
    title="Use UTC", text="Store timestamps in UTC.", paths=(), origin="mined", evidence=EVIDENCE
):
    return Draft("L0123abcd", title, text, paths, origin, tuple(evidence))
