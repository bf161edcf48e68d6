"""A program that is interrupted just as it starts ends at once, with all that it has started."""

import asyncio
import os

import psutil
import pytest

from tests.support.waiting import soon, until
from tianshu_tui.extensions.hooks.command import run_command
from tianshu_tui.knowledge.lsp.connection import LspConnection
from tianshu_tui.worker import json_process
from tianshu_tui.workspace.git.commands import git_with_hooks
from tianshu_tui.workspace.shell.tree import is_alive

COMMAND = "sleep 600 & echo $! > pid.new; mv pid.new pid; wait"


async def hook(folder):
    await run_command(COMMAND, folder, (), {}, is_users=False)


async def git(folder):
    await git_with_hooks(folder, "-c", f"alias.slow=!{COMMAND}", "slow")


async def language_server(folder):
    await LspConnection("slow", lambda *_: None).open(["sh", "-c", COMMAND], folder, os.environ)


async def agent(folder):
    async with json_process.start_process("slow", ["sh", "-c", COMMAND], folder, os.environ) as started:
        await started.line()


@pytest.mark.parametrize("start", [hook, git, language_server, agent])
async def test_it_ends_with_what_it_started(start, project):
    others = set(psutil.Process().children())
    starting = asyncio.create_task(start(project))
    while not set(psutil.Process().children()) - others:
        await asyncio.sleep(0)
    until((project / "pid").exists)  # The event loop stands still meanwhile, as on a busy machine.
    grandchild = psutil.Process(int((project / "pid").read_text()))

    starting.cancel()

    await soon(lambda: starting.cancelled() and not is_alive(grandchild))
