import json
from datetime import datetime

import pytest

from tests.providers.talk import PREFIX
from tests.support.model import fail, say, stream
from tianshu_tui.base.parsing import parse
from tianshu_tui.config.providers import ProviderSettings
from tianshu_tui.protocol.entries import Reply, Usage, UserMessage
from tianshu_tui.protocol.errors import ProviderError, TianshuError
from tianshu_tui.protocol.interfaces import Request
from tianshu_tui.providers.catalog import Catalog
from tianshu_tui.providers.discovery import probe
from tianshu_tui.providers.keys import has_key
from tianshu_tui.providers.responses import ResponsesEncoder

MILLION = 1_000_000
PEAK = datetime.fromisoformat("2027-01-04T02:00Z").timestamp()


def catalog(**settings):
    return Catalog(parse(ProviderSettings, settings))


@pytest.mark.parametrize(
    ("name", "resolved"),
    [
        (None, "deepseek/deepseek-v4-pro"),
        ("glm", "glm/glm-5.3"),
        ("claude-opus-5-6", "anthropic/claude-opus-5-6"),
        ("anthropic/claude-not-yet-known", "anthropic/claude-not-yet-known"),
        ("openrouter/z-ai/glm-5.3", "openrouter/z-ai/glm-5.3"),
        ("Qwen/Coder", "box/Qwen/Coder"),
        ("glm-5.3", "box/glm-5.3"),
    ],
)
def test_a_model_is_found_by_provider_or_id_and_the_users_own_come_first(name, resolved):
    box = {"baseUrl": "http://127.0.0.1:1/v1", "models": [{"id": "Qwen/Coder"}, {"id": "glm-5.3"}]}

    assert catalog(providers={"box": box}).resolve(name).name == resolved


@pytest.mark.parametrize(("name", "hint"), [("deepsek", "deepseek, anthropic"), ("ollama", "ollama/ID")])
def test_a_name_that_gives_no_model_is_answered_with_the_choices(name, hint):
    with pytest.raises(TianshuError, match=hint):
        catalog().resolve(name)


def test_a_provider_without_an_address_is_named():
    with pytest.raises(TianshuError, match=r"providers\.box needs a baseUrl"):
        catalog(providers={"box": {}})


def test_every_built_in_model_has_a_price_and_leaves_room_for_its_reply():
    for endpoint in catalog().endpoints.values():
        assert not endpoint.regions or endpoint.base_url in endpoint.regions.values()
        for model in endpoint.models:
            assert model.priced and model.max_tokens <= model.context_window * 0.2, model.name


def test_a_small_model_is_on_offer_and_cheaper_than_the_default():
    for endpoint in catalog().endpoints.values():
        if endpoint.small_model and not endpoint.signs_in:
            small, usual = endpoint.model(endpoint.small_model), endpoint.models[0]
            assert small in endpoint.models and small.tariff.dollars.output < usual.tariff.dollars.output


def test_every_generated_row_gives_a_priced_model():
    models = [endpoint.model(name) for endpoint in catalog().endpoints.values() for name in endpoint.listed]

    assert len(models) > 100 and all(model.priced and model.max_tokens < model.context_window for model in models)


@pytest.mark.parametrize(
    ("name", "window", "dollars", "thinking", "top_effort"),
    [
        ("claude-sonnet-5", MILLION, 2, "adaptive", ("max",)),
        ("claude-opus-4-5", 200_000, 5, "enabled", ()),
        ("bedrock/us.anthropic.claude-opus-4-5", 200_000, 5, "enabled", ()),
        ("gpt-6-sol", 1_050_000, 2, None, ("max",)),
        ("gpt-5.6-sol", 1_050_000, 4, None, ("max",)),
        ("azure/gpt-5.2-2025-12-11", 272_000, 1.75, None, ("xhigh",)),
    ],
)
def test_a_model_that_is_not_on_offer_still_has_its_figures(name, window, dollars, thinking, top_effort):
    model = catalog().resolve(name)

    assert (model.context_window, model.tariff.dollars.input, model.efforts[-1:]) == (window, dollars, top_effort)
    assert model.body.get("thinking", {}).get("type") == thinking


def test_an_entry_overrides_only_what_it_sets():
    entry = {"models": [{"id": "deepseek-flash", "contextWindow": 64_000}]}

    model = catalog(providers={"deepseek": entry}).resolve("deepseek")

    assert (model.id, model.context_window, model.endpoint.key_env) == ("deepseek-flash", 64_000, "DEEPSEEK_API_KEY")
    assert model.cost(Usage(MILLION), PEAK) == pytest.approx(0.30)


@pytest.mark.parametrize(
    ("name", "usage", "when", "currency", "cost"),
    [
        ("deepseek-v4-pro", Usage(2 * MILLION, MILLION, 0, MILLION), "2027-01-04T02:00Z", "USD", 0.044 + 1.32 + 3.96),
        ("deepseek-v4-pro", Usage(MILLION), "2027-01-04T04:00Z", "USD", 0.66),
        ("deepseek-v4-pro", Usage(MILLION), "2027-01-02T02:00Z", "USD", 0.66),
        ("deepseek-v4-pro", Usage(MILLION), "2027-01-04T09:59Z", "CNY", 9),
        ("claude-opus-5-6", Usage(3 * MILLION, MILLION, MILLION), "2027-01-02T02:00Z", "USD", 4 + 0.2 + 5),
        ("claude-opus-5-6", Usage(MILLION), "2027-01-02T02:00Z", "CNY", 4 * 7),
        ("claude-haiku-5-5", Usage(100_000), "2027-01-02T02:00Z", "USD", 0.01),
        ("claude-haiku-5-5", Usage(200_000), "2027-01-02T02:00Z", "USD", 0.1),
        ("gpt-6.2-sol", Usage(500_000, output_tokens=100_000), "2027-01-02T02:00Z", "USD", 2 + 1.5),
        ("codex", Usage(MILLION), "2027-01-02T02:00Z", "USD", 0),
        ("openrouter/a/b", Usage(MILLION), "2027-01-02T02:00Z", "USD", 0),
    ],
)
def test_a_request_is_priced_by_its_hour_its_length_and_its_cache_use(name, usage, when, currency, cost):
    at = datetime.fromisoformat(when).timestamp()

    assert catalog().resolve(name).cost(usage, at, currency) == pytest.approx(cost)


def test_the_users_own_price_gets_no_off_peak_discount():
    entry = {"models": [{"id": "deepseek-flash", "price": {"input": 1, "output": 1}}]}
    model = catalog(providers={"deepseek": entry}, yuanPerDollar=8).resolve(None)

    assert model.cost(Usage(MILLION), PEAK + 3 * 3600, "CNY") == 8


def test_a_key_is_needed_only_by_hosted_providers(credentials, monkeypatch):
    endpoints = catalog(providers={"box": {"baseUrl": "http://127.0.0.1:1"}}).endpoints
    monkeypatch.setenv("DEEPSEEK_API_KEY", "sk-one")
    credentials.set("glm", "sk-two")

    ready = {name for name, endpoint in endpoints.items() if has_key(endpoint, credentials)}

    assert ready == {"deepseek", "glm", "ollama", "llama.cpp", "lmstudio", "vllm", "box"}


ADAPTIVE = {"type": "adaptive", "display": "summarized"}


@pytest.mark.parametrize(
    ("name", "effort", "fields"),
    [
        ("scripted", None, {"thinking": None, "reasoning_effort": None, "max_tokens": None}),
        ("deepseek", "max", {"thinking": {"type": "enabled"}, "reasoning_effort": "max"}),
        ("deepseek", "none", {"thinking": {"type": "disabled"}, "reasoning_effort": None}),
        ("glm", None, {"thinking": {"type": "enabled", "clear_thinking": False}, "tool_stream": True}),
        ("mimo", "high", {"max_completion_tokens": 64_000, "max_tokens": None, "reasoning_effort": None}),
        ("anthropic", "xhigh", {"thinking": ADAPTIVE, "output_config": {"effort": "xhigh"}, "max_tokens": 64_000}),
        ("openai/gpt-5.5", None, {"store": False, "prompt_cache_key": "session-1", "instructions": None}),
        ("openai", None, {"reasoning": {"summary": "auto", "effort": "medium"}}),
        (
            "openrouter/anthropic/claude",
            "low",
            {"reasoning": {"effort": "low"}, "cache_control": {"type": "ephemeral"}},
        ),
    ],
)
async def test_each_vendor_is_sent_its_own_fields(model, talk_to, name, effort, fields):
    model.will(say("Hi"))
    talk = talk_to(name)
    talk.effort = effort

    await talk.asks()

    assert {key: model.requests[0].body.get(key) for key in fields} == fields


async def test_deepseek_gets_a_reasoning_field_even_on_another_models_reply(model, talk_to):
    model.will(say("Hi"))

    await talk_to("deepseek", history=[UserMessage("Hi"), Reply("Hello", "Hm.", model="glm/glm-5.3")]).asks()

    assert model.requests[0].messages[2] == {"role": "assistant", "content": "Hello", "reasoning_content": ""}


async def test_a_probe_lists_the_models_with_what_the_server_says_of_them(model, resolve):
    pricing = {"prompt": "0.000002", "completion": "0.00001", "input_cache_read": "0.0000002"}
    listing = [{"id": "a/b", "context_length": 200_000, "pricing": pricing}, {"id": "c", "max_model_len": 16_384}]
    model.pages |= {"/v1/key": {"data": {}}, "/v1/models": {"data": listing}}

    first, second = await probe(resolve("openrouter/x").endpoint, "sk-one")

    assert (first.name, first.context_window, second.context_window) == ("openrouter/a/b", 200_000, 16_384)
    assert first.cost(Usage(2 * MILLION, MILLION), PEAK) == pytest.approx(2.2) and not second.priced


@pytest.mark.parametrize(
    ("name", "page"),
    [
        ("llama.cpp/x", {"/props": {"default_generation_settings": {"n_ctx": 8192}}}),
        ("lmstudio/x", {"/api/v0/models": {"data": [{"id": "coder", "loaded_context_length": 8192}]}}),
        ("ollama/x", {"/api/ps": {"models": [{"name": "coder", "context_length": 8192}]}}),
    ],
)
async def test_a_probe_learns_the_window_that_a_local_server_runs_with(model, resolve, name, page):
    owner = "llamacpp" if name == "llama.cpp/x" else "library"
    model.pages |= {"/v1/models": {"data": [{"id": "coder", "owned_by": owner}]}, **page}

    assert [found.context_window for found in await probe(resolve(name).endpoint, None)] == [8192]


@pytest.mark.parametrize(("name", "is_shared"), [("openai", True), ("openai/gpt-5.5", False), ("codex", False)])
def test_gpt_sessions_share_a_cached_system_prompt_where_the_model_takes_a_breakpoint(resolve, name, is_shared):
    encoder = ResponsesEncoder(resolve(name))
    one, other = (json.loads(encoder.encode(Request(PREFIX, [UserMessage(word)], word))) for word in ("one", "other"))

    marked = [{"type": "input_text", "text": PREFIX.system, "prompt_cache_breakpoint": {"mode": "explicit"}}]
    assert one["input"][-2] == {"role": "developer", "content": marked if is_shared else PREFIX.system}
    assert (one["prompt_cache_key"] == other["prompt_cache_key"]) == is_shared


@pytest.mark.parametrize(("window", "words", "is_cut"), [(4096, 5000, True), (4096, 2000, False), (8192, 9000, False)])
async def test_a_reply_to_a_prompt_that_ollama_has_cut_is_not_acted_on(model, talk_to, window, words, is_cut):
    model.pages["/api/ps"] = {"models": [{"name": "coder:latest", "context_length": window}]}
    usage = {"prompt_tokens": 2050, "completion_tokens": 1}
    model.will(stream({"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}], "usage": usage}, "[DONE]"))
    talk = talk_to("ollama/coder", [UserMessage("word " * words)], models=[{"id": "coder", "contextWindow": 8192}])

    if is_cut:
        assert "window of 4,096 tokens" in (error := str(await talk.fails())) and "OLLAMA_CONTEXT_LENGTH=8192" in error
    else:
        assert (await talk.asks()).text == "Hi"


async def test_a_probe_tests_the_key_even_where_anyone_may_list_the_models(model, resolve):
    model.pages["/v1/key"] = fail(401, "No such key: sk-mistyped")

    with pytest.raises(ProviderError, match="No such key") as caught:
        await probe(resolve("openrouter/x").endpoint, "sk-mistyped")

    assert caught.value.fault == "auth" and "sk-mistyped" not in str(caught.value)


async def test_a_vendor_that_lists_no_models_is_asked_for_one_token(model, resolve):
    model.pages.clear()
    model.will(say("H"))
    endpoint = resolve("minimax").endpoint

    assert tuple(await probe(endpoint, "sk-one")) == endpoint.models
    assert model.requests[0].body["max_tokens"] == 1


def test_a_caches_lifetime_is_known_only_where_it_is_documented_or_configured():
    def lifetime(name, **settings):
        return catalog(providers={name: settings}).resolve(name).cache_lifetime

    assert lifetime("anthropic") == 300
    assert lifetime("anthropic", baseUrl="http://127.0.0.1:1") is None
    assert lifetime("deepseek") is None and lifetime("openai") is None
    assert lifetime("deepseek", models=[{"id": "deepseek-flash", "cacheSeconds": 60}]) == 60
