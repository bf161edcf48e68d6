import asyncio

from tianshu_tui.workspace.git.status import short_status


async def test_agents_that_begin_together_ask_git_once_and_one_may_be_stopped(project, tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_TRACE", str(trace := tmp_path / "trace"))
    (project / "a.py").touch()
    stopped, *others = [asyncio.create_task(short_status(project)) for _ in range(3)]
    await asyncio.sleep(0)
    stopped.cancel()

    assert ["?? a.py" in status for status in await asyncio.gather(*others)] == [True, True]
    assert trace.read_text().count("git status") == 1
    (project / "b.py").touch()
    assert "?? b.py" in await short_status(project)
