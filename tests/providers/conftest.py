import pytest

from tests.providers.talk import Talk
from tests.support.received import PROTOCOLS
from tianshu_tui.base.parsing import parse
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.providers import ProviderSettings
from tianshu_tui.providers import backoff, connect
from tianshu_tui.providers.catalog import Catalog


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(backoff, "FIRST_WAIT_SECONDS", 0.001)


@pytest.fixture(params=PROTOCOLS)
def protocol(request):
    return request.param


@pytest.fixture
def credentials(home):
    return Credentials(home / ".tianshu")


@pytest.fixture
def resolve(model, monkeypatch):
    """A model of that provider, which the scripted model stands in for. Keywords are the provider's settings."""

    def resolve_model(name="scripted/coder", **settings):
        provider = name.partition("/")[0]
        entry = {"baseUrl": model.url, "apiKeyEnv": "SCRIPTED_KEY", **settings}
        if provider == "scripted":
            price = {"input": 1.0, "cached": 0.02, "output": 2.0}
            entry = {"models": [{"id": "coder", "takesImages": True, "price": price}], **entry}
        return Catalog(parse(ProviderSettings, {"providers": {provider: entry}})).resolve(name)

    return resolve_model


@pytest.fixture
async def talk_to(resolve, credentials):
    talks = []

    def start(name="scripted/coder", history=(), **settings):
        chosen = resolve(name, **settings) if isinstance(name, str) else name
        talks.append(Talk(connect.ProviderConnection(chosen, credentials), history))
        return talks[-1]

    yield start
    for talk in talks:
        await talk.connection.aclose()
