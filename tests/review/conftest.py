import pytest

from tests.review.samples import objecting
from tests.support.model import FakeModel


@pytest.fixture
async def model(aiohttp_server):
    fake = FakeModel(objecting)
    fake.url = str((await aiohttp_server(fake.app)).make_url("/v1"))
    return fake
