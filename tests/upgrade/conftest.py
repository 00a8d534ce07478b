"""An empty forge for each test, so that it hands out the same ids as in a recording."""

import pytest

from tests.support.shortcuts import quick_forge, quick_people

# The forge's address is in stored records, comments and commits. Nothing connects to it.
SAME_ADDRESS = "[server]\nROOT_URL = http://forge.invalid/\n"


@pytest.fixture
def forge_server(tmp_path):
    with quick_forge(tmp_path / "forge", SAME_ADDRESS) as server:
        yield server


@pytest.fixture
def people(forge_server):
    return quick_people(forge_server)


@pytest.fixture
async def org(forge):
    return await forge.new_org(name="acme")
