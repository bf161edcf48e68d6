"""The terminal, stopping and jobs, for commands that are in the sandbox."""

import asyncio
import subprocess

from tests.conftest import TIANSHU
from tests.support.model import call, say
from tests.support.programs import require, running_in
from tests.support.waiting import soon, until
from tianshu_tui.protocol.events import TerminalPrinted
from tianshu_tui.protocol.ops import Interrupt


async def test_a_command_has_a_terminal_a_status_and_a_folder_that_carries_over(work, project):
    text = await work.runs("test -t 0 -a -t 1 && echo tty > /dev/stderr; mkdir src; cd src; exit 3")

    assert text == f"tty\n[exit 3]\n[The working folder is now {project}/src.]"
    assert await work.runs("pwd") == f"{project}/src"


async def test_a_prompt_that_nobody_can_answer_gets_end_of_input(open_work):
    assert "got end of input" in await open_work(attended=False).hides("read -p Name: name")


async def test_esc_lets_a_command_clean_up_and_then_ends_all_of_it(work, project):
    work.begins("(trap '' TERM; setsid sleep 600) & trap 'echo tidied; exit' TERM; echo started; sleep 600 & wait")
    await work.user.sees(TerminalPrinted)
    work.user.does(Interrupt())

    assert await work.result() == "started\ntidied\n[Stopped by the user.]"
    assert not running_in(project)


async def test_ctrl_c_is_for_the_command_and_not_for_its_wrappers(work):
    assert await work.hides("trap 'echo caught' INT; kill -INT 0; sleep 0.1; echo alive") == "caught\nalive"


async def test_a_timeout_ends_the_command(work, project):
    assert "Timed out" in await work.runs("sleep 600", timeout_s=0.2)
    assert not running_in(project)


async def test_what_one_command_leaves_running_the_next_can_end(work, project):
    assert "is job 1" in await work.runs("sleep 600 & echo $! > pid")

    await work.hides("kill $(cat pid)")

    await soon(lambda: not running_in(project))


async def test_quitting_ends_even_a_daemon(work, project):
    await work.runs("setsid -f env -i sleep 600 >/dev/null 2>&1 </dev/null")
    await soon(lambda: "sleep" in running_in(project))

    await work.user.quits()

    assert not running_in(project)
    assert asyncio.all_tasks() == {asyncio.current_task()}


def test_nothing_is_left_after_kill_9(model, project, tmp_path, monkeypatch):
    require("bwrap")
    (temp := tmp_path / "temp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temp))
    model.will(call("bash", command="trap '' TERM; setsid -f sleep 600; touch up; sleep 600"), say("Done."))

    with subprocess.Popen([TIANSHU, "-m", "acceptEdits", "Go"], cwd=project, stdin=subprocess.DEVNULL) as tianshu:
        until((project / "up").exists)
        tianshu.kill()

    until(lambda: not running_in(project) and not list(temp.iterdir()))
