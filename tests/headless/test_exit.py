"""A run ends although one of its threads never does."""

import subprocess
import sys

import pytest

from tests.support.model import say

SCRIPT = """
import asyncio, atexit, threading
from tianshu_tui.cli import main
from tianshu_tui.headless.printers import TextPrinter

def start_thread(*_):
    TextPrinter.show = show
    {start}

show, TextPrinter.show = TextPrinter.show, start_thread
atexit.register(print, "Exit handlers ran.")
main()
"""


def run_with(start, project):
    command = [sys.executable, "-c", SCRIPT.format(start=start), "-p", "Hi"]
    return subprocess.run(command, cwd=project, input="", capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize(
    "start",
    [
        "threading.Thread(target=threading.Event().wait, daemon=True).start()",
        "asyncio.get_running_loop().run_in_executor(None, threading.Event().wait)",
    ],
    ids=["daemon", "executor"],
)
def test_a_stuck_thread_does_not_keep_a_run_from_exiting(model, project, start):
    model.will(say("Hello."))
    run = run_with(start, project)
    assert (run.returncode, run.stdout) == (0, "Hello.\nExit handlers ran.\n")
    assert "Traceback" not in run.stderr
