import asyncio

import pytest

from tests.support.programs import running_in
from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.events import TerminalPrinted
from tianshu_tui.protocol.tools import CallContext
from tianshu_tui.tools.bash import BashInput, bash
from tianshu_tui.tools.job import JobInput, job
from tianshu_tui.workspace.shell import Shell


class Console:
    """Calls the two tools as the model would, and keeps what the screen was sent."""

    def __init__(self, project, artifacts, **options):
        self.shell = Shell(Paths.around(project), ["SECRET_KEY"], **options)
        self.project = project
        self.artifacts = artifacts
        self.events = []
        self.context = CallContext("call_1", self.events.append, artifacts, lambda path: True)

    async def bash(self, command, **arguments):
        return await bash(self.shell, BashInput(command=command, **arguments)).run(self.context)

    async def text(self, command, **arguments):
        return (await self.bash(command, **arguments)).text

    async def job(self, **arguments):
        return await job(self.shell, JobInput(**arguments)).run(self.context)

    async def begins(self, command, until):
        """Returns the running call once the command has printed that text."""
        before = len(self.shown)
        call = asyncio.create_task(self.bash(command))
        await self.eventually(lambda: until in self.shown[before:])
        return call

    @property
    def shown(self):
        return "".join(event.text for event in self.events if isinstance(event, TerminalPrinted))

    @property
    def processes(self):
        return running_in(self.project)

    @staticmethod
    async def eventually(condition):
        async with asyncio.timeout(60):
            while not condition():
                await asyncio.sleep(0.01)


@pytest.fixture
async def open_console(project, home):
    consoles = []

    def open_one(**options):
        consoles.append(Console(project, home / "session/artifacts", **options))
        return consoles[-1]

    yield open_one
    for console in consoles:
        await console.shell.aclose()


@pytest.fixture(params=["pty", "pipes"])
def transport(request, monkeypatch):
    if request.param == "pipes":
        monkeypatch.setenv("TIANSHU_NO_PTY", "1")
    return request.param


@pytest.fixture
def console(open_console, transport):
    """Runs a test twice: on a PTY and over pipes."""
    return open_console()


@pytest.fixture
def terminal(open_console):
    return open_console()
