"""Providers' profiles: addresses, wire formats and keys."""

import pytest

from tests.support.provider import use
from turbodev.billing.prices import rates
from turbodev.config.checks import one_of
from turbodev.config.load import load
from turbodev.config.profiles import ALL_KEY_VARIABLES, PROFILES
from turbodev.errors import UsageError
from turbodev.providers.catalogue import Catalogue
from turbodev.providers.pricing import read_pricing

HOSTED = [name for name, profile in PROFILES.items() if profile.in_catalogue]


@pytest.fixture
def loaded(box, setenv):
    """Settings as a user with no variables gets them. Nothing here connects."""
    setenv(TURBODEV_PROVIDER=None, TURBODEV_BASE_URL=None, TURBODEV_MODEL=None)
    setenv(TURBODEV_API_KEY=None)
    return lambda trusted=False, **flags: load(box.project, flags, trusted)


@pytest.mark.parametrize("name", HOSTED)
def test_a_default_model_has_a_window_a_price_and_tools(name):
    facts = Catalogue(name).find(PROFILES[name].default_model)
    assert facts["window"] > 100_000 and facts["tools"] and rates(read_pricing(facts["pricing"]))


@pytest.mark.parametrize(
    ("flags", "api"),
    [
        ({"provider": "anthropic"}, "messages"),
        ({"provider": "anthropic", "base_url": "http://gateway/v1"}, "messages"),
        ({"provider": "openai"}, "responses"),
        ({"provider": "openai", "base_url": "https://api.openai.com/"}, "responses"),
        ({"provider": "openai", "base_url": "http://gateway/v1"}, "chat"),
        ({"provider": "gemini"}, "chat"),
        ({"provider": "openai", "api": "Chat-Completions"}, "chat"),
    ],
)
def test_the_wire_format_follows_the_provider_unless_it_is_named(loaded, flags, api):
    assert loaded(**flags).settings.api == api


def test_api_comes_from_the_flag_the_variable_or_the_file_of_its_provider(box, loaded, setenv):
    box.configure('provider = "llamacpp"\napi = "messages"')
    assert (loaded().settings.api, loaded(provider="groq").settings.api) == ("messages", "chat")
    setenv(TURBODEV_API="responses")
    assert (loaded().settings.api, loaded(api="chat").settings.api) == ("responses", "chat")
    with pytest.raises(UsageError, match="--api must be one of chat, responses, messages"):
        loaded(api="grpc")


@pytest.mark.parametrize(
    ("name", "written", "address"),
    [
        ("anthropic", "http://h/v1/messages", "http://h/v1"),
        ("compatible", "http://h/x/chat/completions/?v=1/", "http://h/x?v=1/"),
        ("compatible", "http://messages", "http://messages"),
        ("openai", "http://h:81?team=a/b", "http://h:81/v1?team=a/b"),
        ("groq", "https://api.groq.com", "https://api.groq.com/openai/v1"),
        ("openrouter", "https://eu.openrouter.ai", "https://eu.openrouter.ai/api/v1"),
        ("azure", "https://x.openai.azure.com/", "https://x.openai.azure.com/openai/v1"),
    ],
)
def test_an_address_is_completed_and_keeps_its_query(loaded, name, written, address):
    assert loaded(provider=name, base_url=written).settings.base_url == address


def test_azure_takes_its_address_from_its_own_variable(loaded, setenv):
    with pytest.raises(UsageError, match="AZURE_OPENAI_ENDPOINT"):
        loaded(provider="azure")
    setenv(AZURE_OPENAI_ENDPOINT="https://x.openai.azure.com")
    assert loaded(provider="azure").settings.base_url == "https://x.openai.azure.com/openai/v1"


@pytest.mark.parametrize("name", PROFILES)
def test_a_key_variable_serves_only_its_own_provider(loaded, setenv, name):
    setenv(**{variable: variable for variable in ALL_KEY_VARIABLES - {"TURBODEV_API_KEY"}})
    key = loaded(provider=name, base_url="http://h/v1").settings.api_key
    others = {v for other in PROFILES.values() if other.name != name for v in other.key_variables}
    assert key == next(iter(PROFILES[name].key_variables), "") and key not in others


def test_a_saved_providers_key_does_not_follow_an_address_given_alone(box, loaded, setenv):
    setenv(MISTRAL_API_KEY="secret")
    box.configure('provider = "mistral"')
    assert loaded().settings.api_key and not loaded(base_url="http://h/v1").settings.api_key


def test_commands_get_no_providers_key(box, provider, setenv):
    usual = [profile.key_variables[0] for profile in PROFILES.values() if profile.key_variables]
    setenv(**{variable: f"secret-{variable}" for variable in usual})
    provider.play(use("bash", command="env"))
    box.turn("look", yes=True)
    assert "TURBODEV_HOME" in provider.last.last and "secret-" not in provider.last.last


def test_an_untrusted_project_sets_no_address_format_or_price(box, loaded):
    settings = """api = "messages"
    [providers.openrouter]
    base_url = "http://elsewhere/v1"
    [models.m]
    cache_read_price = 0
    cache_write_price = 0"""
    box.write(".turbodev/config.toml", settings)
    untrusted, trusted = loaded(), loaded(trusted=True).settings
    assert len(untrusted.withheld) == 4 and untrusted.settings.models == {"m": {}}
    assert (untrusted.settings.api, trusted.api) == ("chat", "messages")
    assert "elsewhere" in trusted.base_url and "elsewhere" not in untrusted.settings.base_url


def test_a_run_without_a_key_names_the_variable(box, loaded, setenv):
    with pytest.raises(UsageError, match="Set GROQ_API_KEY"):
        box.turn("hi", provider="groq")
    setenv(ANTHROPIC_API_KEY="key")
    with pytest.raises(UsageError, match="ANTHROPIC_API_KEY is set: pass --provider anthropic"):
        box.turn("hi")


@pytest.mark.parametrize("typed", ["new-ai", "New AI", "newai", "new_ai"])
def test_a_name_with_punctuation_can_be_chosen(typed):
    assert one_of("old", "new-ai")(typed) == "new-ai"
