import pytest

from autodebugger.agents.choice import PROVIDERS, choose_model
from autodebugger.errors import InputError
from autodebugger.settings import Settings

PROXY = "http://127.0.0.1:4000/v1"


@pytest.fixture(autouse=True)
def other_tools_keys(monkeypatch):
    for name, provider in PROVIDERS.items():
        if provider.usual_key:
            monkeypatch.setenv(provider.usual_key, f"usual-{name}")


def test_a_key_alone_chooses_no_model():
    assert choose_model(Settings(openai_key="k", anthropic_key="k")) is None


def test_the_flag_wins_then_the_model_then_the_openai_model():
    settings = Settings(model="anthropic/a", openai_model="b")

    assert choose_model(settings, "none") is None
    assert str(choose_model(settings, "ollama/qwen3:8b")) == "ollama/qwen3:8b"
    assert str(choose_model(settings)) == "anthropic/a"
    assert str(choose_model(Settings(openai_model="anthropic/b"))) == "openai/anthropic/b"


@pytest.mark.parametrize(
    ("flag", "settings", "api", "address", "key"),
    [
        ("gpt-5.5", {}, "responses", "https://api.openai.com/v1", "usual-openai"),
        ("openai/m", {"openai_key": " own\n"}, "responses", "https://api.openai.com/v1", "own"),
        ("meta-llama/m", {"openai_base_url": f"{PROXY}/chat/completions"}, "chat", PROXY, ""),
        ("m", {"openai_base_url": PROXY, "openai_api": "responses"}, "responses", PROXY, ""),
        ("anthropic/m", {}, "messages", "https://api.anthropic.com", "usual-anthropic"),
        ("anthropic/m", {"anthropic_base_url": PROXY}, "messages", PROXY[:-3], ""),
        ("ollama/m", {"ollama_base_url": PROXY[:-3], "openai_key": "own"}, "chat", PROXY, ""),
        ("gemini/m", {}, "chat", PROVIDERS["gemini"].address, "usual-gemini"),
        (
            "azure/m",
            {"azure_endpoint": "https://r.openai.azure.com/openai/deployments/m?api-version=1"},
            "responses",
            "https://r.openai.azure.com/openai/v1",
            "usual-azure",
        ),
    ],
)
def test_another_tools_key_goes_only_to_its_own_provider(flag, settings, api, address, key):
    model = choose_model(Settings(**settings), flag)

    assert (model.api, model.address, model.key) == (api, address, key)


@pytest.mark.parametrize(
    ("flag", "settings", "line"),
    [
        ("antropic/m", {}, "no provider 'antropic'"),
        ("openai/", {}, "names no model"),
        ("azure/m", {}, "AD_AZURE_ENDPOINT"),
        ("m", {"openai_base_url": "localhost:8000"}, "AD_OPENAI_BASE_URL is not an address"),
        ("m", {"openai_key": "“quoted”"}, "AD_OPENAI_KEY holds a character"),
    ],
)
def test_a_wrong_choice_says_what_to_set(flag, settings, line):
    with pytest.raises(InputError, match=line):
        choose_model(Settings(**settings), flag)


def test_a_missing_key_names_both_variables(monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY")

    with pytest.raises(InputError, match="AD_ANTHROPIC_KEY or ANTHROPIC_API_KEY"):
        choose_model(Settings(), "anthropic/m")
