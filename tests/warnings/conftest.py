import pytest

from tests.rollout.conftest import seed

__all__ = ["seed"]


@pytest.fixture
def public(seed):
    """Like `seed`, for a repository that anyone can read. Start the bot afterwards."""

    async def public(name, files):
        repo = await seed(name, files)
        await repo.api("PATCH", body={"private": False})
        return repo

    return public
