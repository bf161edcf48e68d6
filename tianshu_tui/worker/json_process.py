"""A child process that speaks JSON, one object a line, over its standard input and output."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from subprocess import PIPE

import msgspec

from tianshu_tui.base.cancellation import with_timeout
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.threads import spawn_with_cleanup
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.workspace.servers import GRACE_SECONDS, StderrTail, end_processes
from tianshu_tui.workspace.shell import tree

MAX_LINE_MEGABYTES = 32


class JsonProcess:
    def __init__(self, name: str, process: asyncio.subprocess.Process, errors: StderrTail) -> None:
        assert process.stdin
        assert process.stdout
        self._name, self._process, self._errors = name, process, errors
        self.pid = process.pid
        self._input, self._output = process.stdin, process.stdout

    def send(self, message: object) -> None:
        if not self._input.is_closing():
            self._input.write(dumps(message) + b"\n")

    async def read_line(self) -> bytes:
        """Returns b"" at the end of the output."""
        try:
            return await self._output.readline()
        except ValueError:
            raise TianshuError(f"{self._name} printed a line of over {MAX_LINE_MEGABYTES} MB.") from None

    async def receive(self) -> Json:
        """Raises `TianshuError` if the process has exited, or has printed something that is not a JSON object."""
        while (line := await self.read_line()).isspace():
            pass
        if not line.endswith(b"\n"):
            raise TianshuError(await self.exit_reason())
        try:
            return msgspec.json.decode(line, type=Json)
        except (ValueError, RecursionError):
            shown = line[:200].decode(errors="replace").strip()
            raise TianshuError(f"{self._name} printed something that is not its protocol: {shown!r}.") from None

    async def exit_reason(self) -> str:
        with suppress(TimeoutError):
            await with_timeout(self._process.wait(), GRACE_SECONDS)
        status = "" if self._process.returncode is None else f" with status {self._process.returncode}"
        reason = await self._errors.likely_cause() or "it gave no reason"
        return f"{self._name} stopped{status}: {reason[:500].rstrip('.')}."


@asynccontextmanager
async def start_process(
    name: str, command: Sequence[str], folder: Path, environment: Mapping[str, str]
) -> AsyncIterator[JsonProcess]:
    """Starts the process. Leaving the context ends it and all its descendants."""
    mark, errors = tree.new_mark(), StderrTail()
    try:
        with errors.pipe() as stderr:
            spawning = asyncio.create_subprocess_exec(
                *command,
                cwd=folder,
                env={**environment, tree.MARK: mark},
                stdin=PIPE,
                stdout=PIPE,
                stderr=stderr,
                start_new_session=True,
                limit=MAX_LINE_MEGABYTES << 20,
            )
            process = await spawn_with_cleanup(spawning, lambda process: _end(process, mark))
    except (OSError, ValueError) as error:
        raise TianshuError(f"{name} could not be started: {error}.") from None
    try:
        yield JsonProcess(name, process, errors)
    finally:
        await asyncio.shield(_end(process, mark))


async def _end(process: asyncio.subprocess.Process, mark: str) -> None:
    await asyncio.to_thread(end_processes, mark)
    try:
        await with_timeout(process.communicate(b""), GRACE_SECONDS)
    except TimeoutError:  # Killing a process that has already exited would reap it before asyncio does.
        with suppress(ProcessLookupError):
            process.kill()
