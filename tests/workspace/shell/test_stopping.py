import asyncio
import random
import subprocess
import sys

import psutil
import pytest

from tianshu_tui.protocol.tools import Interrupted
from tianshu_tui.workspace.shell import tree

STUBBORN = "sh -c '(trap \"\" TERM HUP; echo started; exec sleep 600) & wait' | cat"
DETACHING = f"({sys.executable} -c 'import os, time; os.setsid(); print(\"detached\", flush=True); time.sleep(600)' &)"


async def test_a_timeout_ends_a_tree_that_ignores_sigterm_and_keeps_the_output(console):
    output = await console.bash(STUBBORN, timeout_s=0.7)

    assert output.text == "started\n[Timed out after 0.7 s.]"
    assert output.failed
    await console.eventually(lambda: not console.processes)


async def test_esc_ends_even_what_has_left_the_group_and_the_session(console):
    call = await console.begins(f"{DETACHING}; set -m; sleep 600 & sleep 600", until="detached")

    assert console.shell.interrupt()

    text = (await call).text
    assert text.startswith("detached\n")
    assert text.endswith("[Stopped by the user.]")
    assert not console.shell.interrupt()
    await console.eventually(lambda: not console.processes)


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_a_stopped_script_never_starts_its_next_command_whatever_the_order_of_pids(seed, force, project):
    script = 'if (($1)); then bash -c "$0" "$0" $(($1 - 1)); else echo ready; read -r; fi; echo next'
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(["bash", "-c", script, script, "20"], cwd=project, **pipes) as shell:
        assert shell.stdout.readline() == b"ready\n"
        outermost = psutil.Process(shell.pid)
        members = [outermost, *outermost.children(recursive=True)]
        random.Random(seed).shuffle(members)

        tree.terminate(members, force=force)

        assert shell.stdout.read() == b""


async def test_a_stopped_command_gets_to_clean_up(console, project):
    command = "touch lock; trap 'rm lock; echo cleaned; exit' TERM; echo ready; while :; do sleep 0.01; done 2>&-"
    call = await console.begins(command, until="ready")

    console.shell.interrupt()

    assert "cleaned" in (await call).text
    assert not (project / "lock").exists()


async def test_cancelling_the_turn_ends_the_tree_and_hands_over_the_output(console):
    async def turn():
        with pytest.raises(Interrupted) as caught:
            await console.bash(STUBBORN)
        return caught.value.output

    task = asyncio.create_task(turn())
    await console.eventually(lambda: "started" in console.shown)
    task.cancel()

    assert (await task).text == "started\n[Stopped by the user.]"
    await console.eventually(lambda: not console.processes)


async def test_two_hundred_stopped_commands_leak_nothing(console, monkeypatch):
    monkeypatch.setattr("tianshu_tui.workspace.shell.run._GRACE_SECONDS", 0)
    us = psutil.Process()
    before = us.num_fds(), us.children()

    for done in range(4, 201, 4):
        calls = asyncio.gather(*(console.bash(STUBBORN) for _ in range(4)))
        await console.eventually(lambda done=done: console.shown.count("started") == done)
        console.shell.interrupt()
        assert {output.text for output in await calls} == {"started\n[Stopped by the user.]"}

    await console.eventually(lambda: us.num_fds() <= before[0] and set(us.children()) <= set(before[1]))
    await console.eventually(lambda: not console.processes)


async def test_quitting_ends_the_foreground_command_the_jobs_and_what_was_left_running(console):
    await console.bash("sleep 600", background=True)
    await console.bash("nohup sleep 600 >/dev/null 2>&1 &")
    call = await console.begins(STUBBORN, until="started")

    await console.shell.aclose()

    assert (await call).failed
    await console.eventually(lambda: not console.processes)


APP = """
import asyncio, pathlib, sys
from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.tools import CallContext, Command
from tianshu_tui.workspace.shell import Shell

async def main(project, foreground):
    shell, context = Shell(Paths.around(project), []), CallContext("1", print, project, bool)
    await shell.start_job(Command("sleep 600", project), context)
    await shell.run(Command("nohup sleep 600 >/dev/null 2>&1 &", project), context)
    await shell.run(Command(foreground, project), context)

asyncio.run(main(pathlib.Path(sys.argv[1]), sys.argv[2]))
"""


async def test_nothing_outlives_an_app_that_was_killed(console, project, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    app = await asyncio.create_subprocess_exec(sys.executable, "-c", APP, project, STUBBORN)
    await console.eventually(lambda: console.processes.count("sleep") == 3)

    app.kill()
    await app.wait()

    await console.eventually(lambda: not console.processes)
    await console.eventually(lambda: not list(tmp_path.glob("tianshu-*")))
