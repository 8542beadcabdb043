import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.support.box import Box
from tests.support.provider import Provider

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture
def provider():
    with Provider() as running:
        yield running


@pytest.fixture(autouse=True)
def box(tmp_path, provider, monkeypatch):
    """Every test has a home and a provider of its own, so none can reach a real one."""
    sandbox = Box(tmp_path, provider)
    for name in list(os.environ):
        if name.startswith("TURBODEV_") or name.endswith("_API_KEY"):
            monkeypatch.delenv(name)
    for name, value in sandbox.env.items():
        monkeypatch.setenv(name, value)
    return sandbox


@pytest.fixture
def setenv(box, monkeypatch):
    """For commands and for this process alike. None removes a variable."""

    def change(**variables):
        for name, value in variables.items():
            box.env[name] = value or ""
            monkeypatch.setenv(name, value or "")
            if value is None:
                del box.env[name]
                monkeypatch.delenv(name)

    return change


@pytest.fixture
def recorded():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the recorded provider traffic is not beside this checkout, in ../shared/data")
    return folder
