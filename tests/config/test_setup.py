import json

import pytest

from tests.support.files import put
from tests.support.model import ScriptedModel, call, fail, say
from tianshu_tui.protocol.events import EngineClosed
from tianshu_tui.providers import setup


@pytest.fixture
def server():
    """A model that no config knows of yet."""
    model = ScriptedModel()
    model.will(say("Hello."))
    yield model
    model.close()


def saved(home):
    return json.loads((home / ".tianshu/config.json").read_text())["provider"]


async def test_a_first_run_offers_hosted_and_local_providers_and_the_demo(start, home):
    user = start()
    menu = await user.answers("Try the demo")

    assert (await user.sees(EngineClosed)).wants_demo
    assert {"DeepSeek", "Claude", "Ollama", "llama.cpp"} <= set(menu.choices) and len(menu.choices) == 9
    assert not (home / ".tianshu/config.json").exists()


async def test_a_server_is_set_up_by_its_url_and_answers_the_prompt_typed_before(start, server, home):
    small = {"id": "small", "context_length": 9000, "pricing": {"prompt": "0.000001", "completion": "0.000002"}}
    server.pages["/v1/models"] = {"data": [small, {"id": "large"}]}
    user = start()
    user.types("Hi")

    for answer in ("More", "Another server", "localhost", server.url, "sk-typed", "small", "Not now"):
        await user.answers(answer)
    await user.waits()

    custom = {
        "baseUrl": server.url,
        "models": [{"id": "small", "contextWindow": 9000, "price": {"input": 1, "output": 2}}],
    }
    assert saved(home) == {"default": "custom/small", "providers": {"custom": custom}}
    assert server.requests[0].headers["Authorization"] == "Bearer sk-typed"
    assert "sk-typed" not in user.announcements


async def test_a_wrong_key_is_caught_and_any_model_id_is_accepted(start, server, configure, home):
    configure(provider={"providers": {"deepseek": {"baseUrl": server.url}}})
    server.pages["/v1/models"] = fail(401, "No such key")
    user = start()

    await user.answers("DeepSeek")
    assert (await user.answers("sk-wrong")).typed == "hidden"
    complaint = await user.answers("Try again")
    server.pages["/v1/models"] = {"data": []}
    for answer in ("DeepSeek", "sk-right", "deepseek-v9", None):
        await user.answers(answer)
    await user.asks("Hi")

    assert "No such key" in complaint.question and saved(home)["default"] == "deepseek/deepseek-v9"
    assert server.requests[0].headers["Authorization"] == "Bearer sk-right"


async def test_a_vendor_with_regions_is_asked_for_one_and_leaving_saves_nothing(start, home):
    user = start()
    await user.answers("GLM")
    regions = await user.answers("China")
    await user.answers(None)

    assert "tianshu config" in (await user.sees(EngineClosed)).error
    assert len(regions.choices) > 1 and not (home / ".tianshu/config.json").exists()


async def test_without_git_set_up_says_what_it_would_add(start, server, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    user = start()
    user.types("Hi")

    for answer in ("More", "Another server", server.url, "sk-typed", "Not now"):
        await user.answers(answer)
    await user.waits()

    assert "With git, it also restores what commands change" in user.announcements


async def test_a_chosen_provider_whose_variable_is_unset_is_asked_only_for_its_key(start, model, home, monkeypatch):
    monkeypatch.delenv("SCRIPTED_KEY")
    before = saved(home)
    model.will(say("Hello."))
    user = start()

    await user.answers("sk-pasted")
    await user.asks("Hi")

    assert "SCRIPTED_KEY is not set" in user.announcements and saved(home) == before
    assert model.requests[0].headers["Authorization"] == "Bearer sk-pasted"


async def test_set_up_offers_the_live_test_and_a_failed_one_does_not_stop_the_session(start, server, home):
    user = start()
    server.will(fail(401, "Bad key sk-typed-0123456789"), call("ls"), say("Done."))

    for answer in ("More", "Another server", server.url, "sk-typed-0123456789", "Test it"):
        await user.answers(answer)
    await user.asks("Hi")

    assert all(row in user.announcements for row in ("stream: ok", "call: problem", "result: problem", "Bad key"))
    assert "sk-typed" not in user.announcements and [result.status for result in user.results] == ["ok"]


async def test_a_silent_server_does_not_hold_up_the_first_session(start, server, monkeypatch):
    monkeypatch.setattr(setup, "LIVE_CHECK_SECONDS", 0)
    user = start()

    for answer in ("More", "Another server", server.url, "sk-typed", "Test it"):
        await user.answers(answer)
    await user.asks("Hi")

    assert "`tianshu doctor --live` waits longer" in user.announcements


@pytest.mark.parametrize("default", [{}, {"default": "openai"}])
async def test_a_pasted_key_goes_to_the_address_in_the_environment_if_the_user_says_so(
    start, server, home, monkeypatch, default
):
    put(home, {".tianshu/config.json": json.dumps({"provider": default})})
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    server.pages["/v1/models"] = {"data": []}
    user = start()

    if not default:
        await user.answers("OpenAI")
    assert "Which server" in (await user.answers("The server in OPENAI_BASE_URL")).question
    for answer in ("sk-gateway", "gpt-6.2-sol", "Not now"):
        await user.answers(answer)
    await user.asks("Hi")

    assert saved(home)["providers"] == {"openai": {"baseUrl": server.url}} and "itself" not in user.announcements
    assert server.requests[0].headers["Authorization"] == "Bearer sk-gateway"
