import pytest

from tianshu_tui.rewind.checkpoints import attribution, copier, snapshots, tracker


@pytest.fixture(autouse=True)
def no_command_is_long(monkeypatch):
    """However busy the machine is."""
    monkeypatch.setattr(attribution, "LONG_COMMAND_SECONDS", 600)


@pytest.fixture(params=["small", "large"])
def any_size(request, monkeypatch):
    """In a large project, git holds most files, the rest are copied in the background, and scans overlap the model."""
    if request.param == "large":
        monkeypatch.setattr(tracker, "AWAITED_FILES", 0)
        monkeypatch.setattr(snapshots, "HASHED_FILES", 0)
        monkeypatch.setattr(copier, "QUICK_FILES", 0)
    return request.param
