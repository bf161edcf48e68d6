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
        # On a busy machine the background may not get to a file in time, so a test that needs it to must say so.
        monkeypatch.setattr(copier, "start_daemon_thread", lambda work: None)
    return request.param


@pytest.fixture
def copied_in_time(any_size, monkeypatch):
    """A file that no command names survives a write in place only if the background has copied it by then."""
    monkeypatch.setattr(copier, "start_daemon_thread", lambda work: work())
