import pytest

from tests.real import servers


@pytest.fixture(scope="session", autouse=True)
def downloaded():
    """Before any test's sandbox shuts the network off."""
    servers.weights()
