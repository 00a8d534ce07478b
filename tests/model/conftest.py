import pytest

from bot.base.local.redis_server import embedded_redis
from bot.store.connection import connect
from tests.learning.llm.conftest import fake, model  # noqa: F401


@pytest.fixture
async def redis(tmp_path):
    async with embedded_redis(tmp_path) as url, connect(url) as redis:
        yield redis


@pytest.fixture(autouse=True)
def _no_wait_between_retries(monkeypatch):
    monkeypatch.setattr("bot.model.client.FIRST_RETRY_WAIT", 0)
