"""Set-up and doctor, for providers other than the default."""

import json

import pytest

from tests.support.provider import fail
from tests.support.terminal import ENTER, Terminal

pytestmark = pytest.mark.in_process

CLAUDE = {"data": [{"id": "claude-sonnet-4-6"}, {"id": "claude-haiku-4-5-20251001"}]}


def pick(terminal, words):
    terminal.wait("Choose [1]")
    terminal.say(next(row for row in terminal.rows if words in row).split(".")[0].strip())


def test_a_providers_own_variable_is_found_and_its_model_is_checked(box, provider, setenv):
    setenv(TURBODEV_API_KEY=None, TURBODEV_MODEL=None, ANTHROPIC_API_KEY="key-of-anthropic")
    box.configure(f'[providers.anthropic]\nbase_url = "{provider.url}"\n')
    provider.routes["/v1/models"] = CLAUDE
    with Terminal(box, "setup") as terminal:
        terminal.wait("1. Use the key in ANTHROPIC_API_KEY")
        terminal.type(ENTER)
        terminal.wait("Anthropic has no model")
        terminal.wait("2. claude-haiku")
        terminal.type(ENTER)
        terminal.wait("Saved to")
    saved = (box.config / "config.toml").read_text()
    assert 'provider = "anthropic"' in saved and 'model = "claude-sonnet-4-6"' in saved
    assert not (box.config / "keys.json").exists()


def test_a_compatible_servers_key_is_asked_for_and_stored_under_its_address(box, provider, setenv):
    setenv(TURBODEV_API_KEY=None)
    provider.models = {"only-model": {}}
    with Terminal(box, "setup") as terminal:
        pick(terminal, "OpenAI-compatible")
        terminal.wait("Its address")
        terminal.say(f"{provider.url}/chat/completions")
        terminal.wait("will not show")
        terminal.say("key-of-the-server")
        terminal.wait("Saved to")
    assert json.loads((box.config / "keys.json").read_text()) == {provider.url: "key-of-the-server"}
    setenv(TURBODEV_PROVIDER=None, TURBODEV_BASE_URL=None, TURBODEV_MODEL=None)
    assert box.turn("Hello.").status == "ok"
    assert provider.last.headers["Authorization"] == "Bearer key-of-the-server"


def test_the_key_in_turbodevs_own_variable_is_offered_first(box):
    with Terminal(box, "setup") as terminal:
        terminal.wait("1. Use the key in TURBODEV_API_KEY")
        terminal.type(ENTER)
        terminal.wait("Saved to")


def said_by_doctor(box, *options):
    done = box.run("doctor", "--provider", "anthropic", *options)
    return done.returncode, " ".join(done.stdout.split())


def test_doctor_checks_the_model_against_the_providers_list(box, provider):
    provider.routes["/v1/models"] = CLAUDE
    status, said = said_by_doctor(box, "--model", "claude-haiku-4-5")
    assert status == 0 and "messages API" in said and "200K window" in said and "$1" in said
    status, said = said_by_doctor(box, "--model", "claude-sonet-4-6")
    assert status == 1 and "Did you mean claude-sonnet-4-6" in said


def test_doctor_says_where_a_refused_key_came_from(box, provider, setenv):
    setenv(ANTHROPIC_API_KEY="key-of-anthropic")
    provider.routes["/v1/models"] = fail(401, "invalid x-api-key")
    status, said = said_by_doctor(box)
    assert status == 1 and "came from ANTHROPIC_API_KEY" in said and "key-of" not in said
