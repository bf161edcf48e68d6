"""The way commands run on Windows uses nothing that other systems lack, so it is tried everywhere."""

import pytest

from tianshu_tui.workspace.shell.windows import WindowsProcess


@pytest.fixture
def console(open_console, monkeypatch):
    monkeypatch.setattr("tianshu_tui.workspace.shell.shell.spawn", WindowsProcess)
    return open_console()


async def test_output_status_and_folder_come_back(console, project):
    text = await console.text("cat; seq 100000; mkdir d; cd d; exit 3")

    assert text.endswith(f"\n100000\n[exit 3]\n[The working folder is now {project / 'd'}.]")


async def test_what_is_left_running_is_a_job_and_esc_ends_a_tree(console):
    assert await console.text("sleep 600 & echo ok") == "ok\n[What it left running is job 1.]"
    call = await console.begins("echo started; sleep 600 | cat", until="started")

    console.shell.interrupt()

    assert (await call).text.endswith("[Stopped by the user.]")
    assert (await console.job(id=1, action="stop")).summary == "stopped"
    await console.eventually(lambda: not console.processes)
