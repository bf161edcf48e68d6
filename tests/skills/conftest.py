import pytest

from tests.support.model import say


@pytest.fixture
def save():
    def write(path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


@pytest.fixture
def sent(model):
    """Takes a turn in which the model makes these calls, and gives its last request's text."""

    async def take(user, prompt="Go on", *calls):
        model.will(*calls, say("Done."))
        await user.asks(prompt)
        return model.requests[-1].prompt

    return take
