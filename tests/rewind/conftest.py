import pytest

from tests.support.model import say
from tianshu_tui.workspace.checkpoints import blame


@pytest.fixture(autouse=True)
def no_command_is_long(monkeypatch):
    """However busy the machine is."""
    monkeypatch.setattr(blame, "LONG_SECONDS", 600)


@pytest.fixture
def turn(model):
    """Has the agent take the steps in one turn. A step may be a function, to act while the model is asked."""

    async def take(user, prompt, *steps):
        model.will(*steps, say("Done."))
        await user.asks(prompt)

    return take
