import pytest

from tests.support.model import say


@pytest.fixture
def turn(model):
    """Has the agent take the steps in one turn. A step may be a function, to act while the model is asked."""

    async def take(user, prompt, *steps):
        model.will(*steps, say("Done."))
        await user.asks(prompt)

    return take
