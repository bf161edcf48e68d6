import pytest

from tianshu_tui.rewind.checkpoints import attribution


@pytest.fixture(autouse=True)
def no_command_is_long(monkeypatch):
    """However busy the machine is."""
    monkeypatch.setattr(attribution, "LONG_COMMAND_SECONDS", 600)


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    """A large project is not glanced at, so there the times of files tell who changed them."""
    if request.param == "large":
        monkeypatch.setattr(attribution, "MAX_SCANNED_ENTRIES", 0)
