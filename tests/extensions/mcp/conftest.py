import pytest

from tests.support.mcp_servers import Hosted, lab, weather, write_servers


@pytest.fixture
def servers(home):
    """Writes the user's mcp.json."""
    return lambda **entries: write_servers(home / ".tianshu/mcp.json", **entries)


@pytest.fixture(autouse=True)
def prompt_survey(monkeypatch):
    monkeypatch.setattr("tianshu_tui.extensions.mcp.servers.START_DELAY_SECONDS", 0)


@pytest.fixture(scope="session")
def weather_entry():
    hosted = Hosted(lambda _: weather().streamable_http_app())
    yield {"type": "http", "url": hosted.url}
    hosted.close()


@pytest.fixture(scope="session")
def lab_entry():
    hosted = Hosted(lambda _: lab().streamable_http_app())
    yield {"type": "http", "url": hosted.url}
    hosted.close()


@pytest.fixture
def host():
    """Hosts an app for one test."""
    running = []

    def start(app, port=0):
        running.append(Hosted(lambda _: app, port))
        return running[-1]

    yield start
    for hosted in running:
        hosted.close()


@pytest.fixture
def calls(model):
    """A turn in which the model makes one call. Gives the result."""
    from tests.support.model import call, say

    async def turn(user, tool, /, **arguments):
        model.will(call("use_tool", name=tool, arguments=arguments), say("Done."))
        await user.asks("Go")
        return user.results[-1]

    return turn
