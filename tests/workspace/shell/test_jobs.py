import asyncio
import re
import sys
import tracemalloc
from pathlib import Path

import pytest

from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.shell.output_buffer import FILE_BYTES


def until(name):
    return f"until [ -e {name} ]; do sleep 0.01; done"


async def test_a_command_returns_when_its_shell_exits_and_the_rest_becomes_a_job(console):
    assert console.shell.jobs.listing() == ""

    assert await console.text("sleep 600 & echo ok") == "ok\n[What it left running is job 1.]"

    assert console.shell.jobs.listing() == "job 1 (running): sleep 600 & echo ok"
    assert "sleep" in console.processes
    assert (await console.job(id=1, action="stop")).text == "[job 1: stopped]"
    await console.eventually(lambda: not console.processes)


async def test_a_child_that_keeps_printing_does_not_hold_up_the_result(console):
    output = await console.bash("while :; do echo tick; sleep 0.001; done & echo ok")

    assert not output.failed
    assert output.text.endswith("[What it left running is job 1.]")
    assert "ok" in output.text.split()
    assert "job 2" in await console.text("yes &")


async def test_what_was_left_running_can_go_on_printing(console, project):
    await console.bash(f"({until('go')}; seq 100000; echo survived) &")
    (project / "go").touch()

    assert (await console.job(id=1, action="wait")).text.endswith("100000\nsurvived\n[job 1: ended]")


@pytest.mark.skipif(sys.platform != "linux", reason="setsid is a Linux program")
async def test_a_server_in_a_session_of_its_own_that_prints_here_is_a_job_too(console):
    assert "job 1" in await console.text(f"setsid sh -c 'touch up; exec sleep 600' & {until('up')}")

    await console.shell.aclose()

    await console.eventually(lambda: not console.processes)


async def test_a_job_is_read_piece_by_piece(console, project):
    text = await console.text(f"echo one; {until('a')}; echo two; {until('b')}; exit 4", background=True)
    if "one" not in text:
        text = (await console.job(id=1, wait_s=60)).text
    assert text == "one\n[job 1: running]"
    notice = console.shell.jobs.listing()
    assert (await console.job(id=1)).text == "[job 1: running]"

    (project / "a").touch()
    assert (await console.job(id=1, wait_s=60)).text == "two\n[job 1: running]"
    assert (await console.job()).text == console.shell.jobs.listing() == notice

    (project / "b").touch()
    last = await console.job(id=1, action="wait")
    assert (last.text, last.failed) == ("[job 1: exit 4]", True)
    assert console.shell.jobs.listing().startswith("job 1 (exit 4): echo one")
    assert not console.events


async def test_a_job_is_untouched_by_esc_and_does_not_move_the_shell(terminal, project):
    await terminal.bash("cd /; sleep 600", background=True)

    assert not terminal.shell.interrupt()
    assert (await terminal.job(id=1)).summary == "running"
    await terminal.job(id=1, action="stop")
    assert terminal.shell.cwd == project


async def test_a_job_obeys_a_timeout_of_its_own(terminal):
    await terminal.bash("sleep 600", background=True, timeout_s=0.1)

    assert (await terminal.job(id=1, action="wait")).text == "[job 1: timed out]"


async def test_a_wrong_id_lists_the_jobs(terminal):
    await terminal.bash("true", background=True)

    for wrong in ({"id": 7}, {"id": 0}, {"action": "stop"}):
        with pytest.raises(ToolError, match=r"job 1 \(.*\): true"):
            await terminal.job(**wrong)


async def test_the_notice_keeps_every_running_job_but_only_the_latest_that_ended(terminal):
    await terminal.bash("sleep 600", background=True)
    for number in range(2, 10):
        await terminal.bash("true", background=True)
        await terminal.job(id=number, action="wait")

    assert re.findall(r"job (\d)", terminal.shell.jobs.listing()) == list("156789")


async def test_an_endless_job_stays_within_bounds_and_its_tail_can_be_read(console):
    tracemalloc.start()
    try:
        await console.bash(f"yes {'很长的一行' * 20}", background=True)
        await console.eventually(console.artifacts.exists)
        sizes = [0]
        async with asyncio.timeout(60):
            while sizes[-1] == max(sizes):
                await asyncio.sleep(0.02)
                sizes.append(sum(file.stat().st_size for file in console.artifacts.iterdir()))
        text = (await console.job(id=1, action="stop")).text
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert max(sizes) <= FILE_BYTES
    assert peak < FILE_BYTES
    assert len(text) < 31_000
    assert "很长的一行" in text[-300:]
    assert "output was dropped here" in Path(re.search(r"are in (.*)\]", text)[1]).read_text()
