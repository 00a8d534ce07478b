"""`rulekeeper report` where no bot has run, on a forge in memory."""

import pytest

from bot.cli.report import _read
from tests.report.organisations import OWN
from tests.rollout.conftest import services
from tests.rollout.samples import ORG, URL
from tests.support.synthetic_forge import SyntheticForge

__all__ = ["services"]


@pytest.fixture
def forge():
    forge = SyntheticForge(URL)
    forge.add(ORG, "web", {OWN: "## Reviews\nGet two approvals.\n"})
    return forge


async def test_an_organisation_needs_no_rules_repository(services):
    failures = []
    report = await _read(services, ORG, "", failures)
    assert ([rule["title"] for rule in report.as_json()["rules"]], failures) == (["Reviews"], [])
