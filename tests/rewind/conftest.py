import pytest

from tianshu_tui.rewind.checkpoints import blame


@pytest.fixture(autouse=True)
def no_command_is_long(monkeypatch):
    """However busy the machine is."""
    monkeypatch.setattr(blame, "LONG_SECONDS", 600)


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    """A large project is not glanced at, so there the times of files tell who changed them."""
    if request.param == "large":
        monkeypatch.setattr(blame, "MOST_GLANCED", 0)
