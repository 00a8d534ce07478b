"""What a release offered is still offered, unless the changelog says that it has gone."""

import re
from pathlib import Path

from tests.surface.offers import FOLDER, REQUIRED, offers

CHANGELOG = Path(__file__).parents[2] / "docs/changelog.md"


def is_announced(line):
    """Does the changelog have the thing's own name in backticks?"""
    if line.startswith("digest "):
        return False
    # An argument has no name, so its command stands for it.
    name = re.split(r"[ .]", line.partition(": #")[0].removesuffix(REQUIRED))[-1]
    spans = re.findall(r"`([^`]+)`", CHANGELOG.read_text())
    return any(name in re.split(r"[ .=]", span) for span in spans)


async def test_all_that_a_release_offered_is_still_offered(bot):
    now = await offers(bot)
    releases = [set(file.read_text().splitlines()) for file in FOLDER.glob("*.txt")]
    assert releases

    for then in releases:
        gone = [line for line in then - now if not line.endswith(REQUIRED)]
        assert sorted(line for line in gone if not is_announced(line)) == []
        newly_required = [line for line in now - then if line.endswith(REQUIRED)]
        breaking = [line for line in newly_required if line.partition(": ")[0] in then]
        assert sorted(line for line in breaking if not is_announced(line)) == []
