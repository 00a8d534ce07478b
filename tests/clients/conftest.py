import pytest


@pytest.fixture
def variables(variables, proxy):
    """`connect` writes no settings for a bot without a public address."""
    return variables | {"public_url": proxy.bot_url}
