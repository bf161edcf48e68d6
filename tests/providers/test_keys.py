"""Which key goes to which address."""

import json
from urllib.parse import urlsplit

import pytest

from tests.providers.test_catalog import catalog
from tests.support.files import put
from tests.support.model import call, fail, say
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.settings import load_config
from tianshu_tui.providers.catalog import Catalog
from tianshu_tui.providers.keys import has_key

COUNTS_RUNS = "echo . >> runs; echo token-number-$(grep -c . runs)"


@pytest.mark.parametrize(
    ("name", "address", "variable", "header", "value"),
    [
        ("openai", "OPENAI_BASE_URL", "OPENAI_API_KEY", "Authorization", "Bearer sk-gateway"),
        ("anthropic", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY", "x-api-key", "sk-gateway"),
        ("anthropic", "ANTHROPIC_BASE_URL", "ANTHROPIC_AUTH_TOKEN", "Authorization", "Bearer sk-gateway"),
        ("azure/mine", "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY", "api-key", "sk-gateway"),
        ("azure/mine", "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_AD_TOKEN", "Authorization", "Bearer sk-gateway"),
    ],
)
async def test_a_key_from_the_environment_goes_to_the_address_from_the_environment(
    model, talk_to, credentials, monkeypatch, name, address, variable, header, value
):
    monkeypatch.setenv(address, model.url)
    monkeypatch.setenv(variable, "sk-gateway")
    credentials.set(name.partition("/")[0], "sk-stored")
    chosen = catalog().resolve(name)
    assert chosen.endpoint.base_url == model.url
    model.will(say("Hi"))

    await talk_to(chosen).asks()

    assert {key: sent for key, sent in model.requests[0].headers.items() if "sk-" in sent} == {header: value}


@pytest.mark.parametrize(
    ("name", "has_variable", "entry", "url"),
    [
        ("openai", False, {}, "https://api.openai.com/v1"),
        ("codex", True, {}, "https://api.openai.com/v1"),
        ("openai", True, {"apiKeyEnv": "MY_KEY"}, "https://api.openai.com/v1"),
        ("openai", True, {"apiKeyCommand": "echo key"}, "https://api.openai.com/v1"),
        ("openai", True, {"baseUrl": "http://127.0.0.1:2/v1"}, "http://127.0.0.1:2/v1"),
    ],
)
def test_no_other_key_goes_to_that_address_and_the_config_wins(monkeypatch, name, has_variable, entry, url):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:1/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-gateway" if has_variable else " ")
    monkeypatch.setenv("MY_KEY", "sk-mine")

    assert catalog(providers={name: entry}).endpoints[name].base_url == url


@pytest.mark.parametrize(
    ("region", "url"), [("eu-west-1", "https://bedrock-mantle.eu-west-1.api.aws/anthropic"), ("a.test/", ""), ("", "")]
)
def test_a_region_completes_a_clouds_address_and_cannot_leave_its_domain(monkeypatch, credentials, region, url):
    monkeypatch.setenv("AWS_REGION", region)
    monkeypatch.setenv("AWS_BEARER_TOKEN_BEDROCK", "token")

    endpoint = catalog().endpoints["bedrock"]

    assert endpoint.base_url == url and has_key(endpoint, credentials) == bool(url)


@pytest.mark.parametrize(
    ("name", "given", "path"),
    [
        ("azure/mine", "/", "/openai/v1/responses"),
        ("scripted", "/d/chat/completions?api-version=1", "/d/chat/completions?api-version=1"),
        ("scripted", "/d/?api-version=1", "/d/chat/completions?api-version=1"),
    ],
)
async def test_the_path_goes_before_the_query(model, talk_to, name, given, path):
    model.will(say("Hi"))

    await talk_to(name, baseUrl=model.url.removesuffix("/v1") + given).asks()

    assert model.requests[0].path == path


async def test_a_redirect_is_named_and_not_followed(model, talk_to):
    model.will(fail(308, "Moved", Location=f"{model.url}/new?token=secret"))

    message = str(await talk_to().fails())

    assert f"{model.url}/new" in message and "secret" not in message and len(model.requests) == 1


async def test_a_commands_token_is_shared_until_it_expires(model, talk_to):
    model.will(say("One"), say("Two"), fail(500, "Oops"), fail(401, "Expired"), say("Three"), *[fail(401, "No")] * 2)
    talk = talk_to(apiKeyCommand=COUNTS_RUNS)

    await talk_to(apiKeyCommand=COUNTS_RUNS).asks()
    await talk.asks()
    await talk.asks()

    assert "apiKeyCommand" in str(await talk.fails())
    assert [request.headers["Authorization"][-1] for request in model.requests] == list("1111223")


@pytest.mark.parametrize(
    ("command", "cause"), [("echo Sign in first >&2; exit 3", "3. Sign in first"), ("echo a sk-b", "2 words")]
)
async def test_a_command_that_gives_no_key_is_explained(model, talk_to, command, cause):
    message = str(await talk_to(apiKeyCommand=command).fails())

    assert cause in message and "sk-b" not in message and not model.requests


async def test_a_projects_command_needs_trust_and_its_script_may_not_change(model, talk_to, tmp_path):
    project = tmp_path.resolve() / "elsewhere"
    entry = {"baseUrl": model.url, "apiKeyCommand": "sh key.sh"}
    put(project, {"key.sh": "echo first-token"})
    put(project, {".tianshu/config.json": json.dumps({"provider": {"providers": {"deepseek": entry}}})})
    untrusted, trusted = (load_config(Paths.around(project), trust=trust) for trust in (None, True))
    model.will(say("Hi"), fail(401, "Expired"))
    talk = talk_to(Catalog(trusted.settings.provider).resolve("deepseek"))

    await talk.asks()
    put(project, {"key.sh": "touch ran; echo second-token"})

    assert "has changed" in str(await talk.fails()) and not (project / "ran").exists()
    assert "deepseek" not in untrusted.settings.provider.providers and "key.sh" in dict(untrusted.trust_request.scripts)


@pytest.mark.parametrize(
    ("name", "base", "path", "variable", "model_id"),
    [
        ("xai", "/v1", "/responses", "XAI_API_KEY", "grok-4.7"),
        ("groq", "/openai/v1", "/chat/completions", "GROQ_API_KEY", "openai/gpt-oss-120b"),
        ("kimi", "/v1", "/chat/completions", "MOONSHOT_API_KEY", "kimi-k3.1-pro"),
        ("qwen", "/compatible-mode/v1", "/chat/completions", "DASHSCOPE_API_KEY", "qwen3.8-max"),
        ("bedrock", "/anthropic", "/v1/messages", "AWS_BEARER_TOKEN_BEDROCK", "anthropic.claude-sonnet-5-5"),
        (
            "vertex",
            "/v1/projects/p/locations/global/endpoints/openapi",
            "/chat/completions",
            "",
            "google/gemini-3.8-flash",
        ),
        ("vllm", "/v1", "/chat/completions", "", "Qwen/Qwen3-8B"),
    ],
)
async def test_a_preset_carries_a_turn_with_a_call(model, talk_to, monkeypatch, name, base, path, variable, model_id):
    for key, value in {
        variable or "UNUSED": "sk-mine",
        "AWS_REGION": "eu-west-1",
        "GOOGLE_CLOUD_PROJECT": "p",
        "GOOGLE_CLOUD_LOCATION": "global",
    }.items():
        monkeypatch.setenv(key, value)
    assert urlsplit(catalog().endpoints[name].base_url).path == base
    entry = {"baseUrl": model.url.removesuffix("/v1") + base} | (
        {"apiKeyCommand": "echo sk-mine"} if name == "vertex" else {}
    )
    talk = talk_to(catalog(providers={name: entry}).resolve(f"{name}/{model_id}"))
    model.will(say("", thinking="Look first.") + call("read_file", path="a.py"), say("Done."))

    await talk.asks()
    reply = await talk.asks(None)

    first, second = model.requests
    assert (reply.text, second.last_tool_result, model.objections) == ("Done.", "Ran read_file.", [])
    assert (second.path, second.body["model"]) == (base + path, model_id) and second.prompt.startswith(first.prompt)
    keys = {header: sent for header, sent in second.headers.items() if "sk-" in sent}
    assert keys == ({} if name == "vllm" else {"Authorization": "Bearer sk-mine"})
    assert (reply.usage.cost_usd > 0) == (name != "vllm")


def test_a_stored_key_beside_an_address_in_the_environment_is_warned_of(tianshu, model, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", model.url)

    stored = tianshu("config", "set-key", "openai", "sk-stored")
    started = tianshu("--model", "openai", "-p", "/model openai/gpt-6-luna")
    monkeypatch.setenv("OPENAI_BASE_URL", "https://api.openai.com/v1/")
    at_the_vendor = tianshu("--model", "openai", "-p", "/cost")

    assert [done.stderr.count("goes to OpenAI itself") for done in (stored, started, at_the_vendor)] == [1, 1, 0]
    assert not model.requests
