"""A command that has done its work and only waits comes back, and one that asks or still works does not."""

import sys

import pytest

from tests.support.files import put
from tianshu_tui.protocol.events import TerminalWaiting

WATCHES = """import select, sys, tty
print("2 passed")
if sys.stdin.isatty():
    tty.setcbreak(0)
    print("Waiting for file changes...\\n  press h to show help, press q to quit", flush=True)
    select.select([0], [], [])
"""
LISTENS = "import socket, time; server = socket.create_server(('127.0.0.1', 0)); "


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr("tianshu_tui.workspace.shell.idle._SAMPLE_SECONDS", 0.1)
    monkeypatch.setattr("tianshu_tui.workspace.shell.idle.SAYS_SO_SECONDS", 0.2)
    monkeypatch.setattr("tianshu_tui.workspace.shell.idle.SEEMS_SO_SECONDS", 0.4)


@pytest.fixture
def app(open_console):
    return open_console(attended=True)


async def test_a_checks_watch_mode_is_ended_and_is_no_failure_and_no_proof(app, project):
    put(project, {"run_tests.py": WATCHES})

    output = await app.bash(f"{sys.executable} run_tests.py")

    assert "2 passed" in output.text and "began to watch" in output.text
    assert (output.failed, output.exit_code) == (False, None)
    assert not app.processes
    assert (await app.bash(f"{sys.executable} run_tests.py | tail -3")).text == "2 passed"


@pytest.mark.parametrize("script", [WATCHES, LISTENS + "server.accept()"], ids=["watcher", "server"])
async def test_another_watcher_or_a_server_becomes_a_job(app, project, script):
    put(project, {"dev.py": script})

    output = await app.bash(f"{sys.executable} dev.py")

    assert "goes on as job 1" in output.text and not output.failed
    assert app.shell.jobs.running() == 1


async def test_a_quiet_check_with_a_server_in_it_runs_to_its_end(app, project):
    put(project, {"run_tests.py": LISTENS + "print('Press CTRL+C to quit'); time.sleep(1); print('passed')"})

    assert (await app.bash(f"{sys.executable} run_tests.py")).exit_code == 0


async def test_a_check_that_stays_idle_behind_a_pipe_comes_back(app, project):
    put(project, {"run_tests.py": LISTENS + "server.accept()"})

    assert "If this is a watch mode" in await app.text(f"{sys.executable} run_tests.py | tail")


async def test_a_servers_question_still_reaches_the_user(app, project):
    asks = "import select; print('Use another port? ', flush=True); select.select([0], [], [], 1); "
    put(project, {"dev.py": LISTENS + asks + "print('still here'); print('got', input())"})

    call = await app.begins(f"{sys.executable} dev.py", until="still here")
    await app.eventually(lambda: any(isinstance(event, TerminalWaiting) and event.waiting for event in app.events))
    app.shell.type("yes\n")

    assert (await call).text.endswith("got yes")
