import pytest


@pytest.fixture
def result_of(turn):
    """One turn in which the model makes these calls, a step each, and nothing is asked. Gives the last result."""

    async def take(user, *calls):
        await turn(user, "Go on", *calls)
        return user.results[-1]

    return take


@pytest.fixture
def leaks(model, home):
    """Every place that holds the text: what was sent to the model, shown to the user, or stored."""

    def find(text, user):
        files = [path for path in home.rglob("*") if path.is_file() and path.name != "credentials.json"]
        sent = [request for request in model.requests if text.encode() in request.raw]
        shown = [event for event in user.events if text in repr(event)]
        return sent + shown + [path for path in files if text.encode() in path.read_bytes()]

    return find
