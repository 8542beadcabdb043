"""Fixtures for tests with real models. A server that several tests share starts only once."""

from contextlib import ExitStack

import pytest

from tests.real import confinement, servers
from tests.real.hub import serving_hub
from tests.support.box import TURBODEV

GRANITE_WINDOW = 8192


@pytest.fixture(scope="session")
def granite_server():
    """The address of a llama-server whose model calls tools, and always picks the likeliest."""
    with servers.granite_on_llamacpp(GRANITE_WINDOW) as url:
        yield url


@pytest.fixture
def no_provider(setenv):
    """Takes the scripted provider out of the environment."""
    names = ("TURBODEV_PROVIDER", "TURBODEV_BASE_URL", "TURBODEV_MODEL", "TURBODEV_API_KEY")
    setenv(**dict.fromkeys(names))


@pytest.fixture
def use_server(no_provider, setenv):
    """`use_server("llamacpp", url)` points turbodev at a real server."""
    return lambda provider, url: setenv(TURBODEV_PROVIDER=provider, TURBODEV_BASE_URL=url)


@pytest.fixture
def hub(box):
    """A model hub on loopback, at first with no models."""
    with serving_hub() as running:
        box.env["HF_ENDPOINT"] = running.url
        yield running


@pytest.fixture
def confine(box):
    """`confine(url, ...)` gives a turbodev that can write only the box and reach only those.

    Use it as `box.ask(prompt, "--yes", executable=program)` or `Terminal(box, command=program)`.
    """
    with ExitStack() as stack:

        def make(*urls, command=TURBODEV):
            return stack.enter_context(confinement.confined(box.project.parent, command, urls))

        yield make
