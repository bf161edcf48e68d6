"""JSON-RPC with a language server, over its standard input and output."""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from subprocess import PIPE
from typing import Any

from tianshu_tui.base.threads import spawn_with_cleanup
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.servers import StderrTail, end_processes
from tianshu_tui.workspace.shell import tree

REQUEST_TIMEOUT_SECONDS = 60
_RETRY_CODES = (-32801, -32802)  # ContentModified and ServerCancelled: it was still loading.
_RETRY_SECONDS = 0.2

Handler = Callable[[str, Any], Any]  # Takes the server's method and parameters, and returns our result.


class LspRequestFailed(ToolError):
    """The server answered with an error."""


class LspConnection:
    def __init__(self, name: str, handle: Handler) -> None:
        self.stop_reason = ""  # Empty while the server runs.
        self._name = name
        self._handle = handle
        self._ids = count(1)
        self._pending: dict[int, asyncio.Future[Json]] = {}
        self._mark = tree.new_mark()
        self._stderr = StderrTail()
        self._reader_task: asyncio.Task[None] | None = None

    async def open(self, command: Sequence[str], folder: Path, environment: Mapping[str, str]) -> None:
        marked = {**environment, tree.MARK: self._mark}
        try:
            with self._stderr.pipe() as errors:
                spawning = asyncio.create_subprocess_exec(
                    *command, cwd=folder, env=marked, stdin=PIPE, stdout=PIPE, stderr=errors, start_new_session=True
                )
                self._process = await spawn_with_cleanup(
                    spawning, lambda _: asyncio.to_thread(end_processes, self._mark)
                )
        except OSError as error:
            raise ToolError(f"{self._name} could not be started: {error.strerror}. Use grep.") from None
        self._reader_task = asyncio.create_task(self._read())

    def notify(self, method: str, params: Json) -> None:
        self._send({"method": method, "params": params})

    async def request(self, method: str, params: Json) -> Any:
        try:
            async with asyncio.timeout(REQUEST_TIMEOUT_SECONDS):
                while (error := (answer := await self._request_once(method, params)).get("error")) is not None:
                    if error.get("code") not in _RETRY_CODES:
                        raise LspRequestFailed(f"{self._name} refused: {str(error.get('message'))[:300]}")
                    await asyncio.sleep(_RETRY_SECONDS)
        except TimeoutError:
            raise ToolError(
                f"{self._name} gave no answer in {REQUEST_TIMEOUT_SECONDS} s. Try later, or use grep."
            ) from None
        return answer.get("result")

    async def aclose(self) -> None:
        if self._reader_task:
            await asyncio.to_thread(end_processes, self._mark)
            await self._reader_task

    async def _request_once(self, method: str, params: Json) -> Json:
        if self.stop_reason:
            raise ToolError(self.stop_reason)
        request_id = next(self._ids)
        answer = self._pending[request_id] = asyncio.Future[Json]()
        self._send({"id": request_id, "method": method, "params": params})
        try:
            return await answer
        except asyncio.CancelledError:
            self.notify("$/cancelRequest", {"id": request_id})
            raise
        finally:
            del self._pending[request_id]

    def _send(self, message: Json) -> None:
        if (pipe := self._process.stdin) and not pipe.is_closing():
            body = json.dumps({"jsonrpc": "2.0", **message}).encode()
            pipe.write(b"Content-Length: %d\r\n\r\n%b" % (len(body), body))

    async def _read(self) -> None:
        pipe = self._process.stdout
        assert pipe
        try:
            while True:
                head = (await pipe.readuntil(b"\r\n\r\n")).lower()
                self._receive(json.loads(await pipe.readexactly(int(head.split(b"content-length:")[1].split()[0]))))
        except EOFError:
            cause = await self._stderr.likely_cause() or "it gave no reason"
        except Exception:
            cause = "what it printed is not the language server protocol"
        self.stop_reason = f"{self._name} has stopped: {cause[:300].rstrip('.')}. Use grep."
        for answer in self._pending.values():
            if not answer.done():
                answer.set_exception(ToolError(self.stop_reason))
        with suppress(ProcessLookupError):
            self._process.kill()
        await asyncio.to_thread(end_processes, self._mark)
        await self._process.communicate()

    def _receive(self, message: Json) -> None:
        if "method" in message:
            result = self._handle(message["method"], message.get("params"))
            if "id" in message:
                self._send({"id": message["id"], "result": result})
        elif (answer := self._pending.get(message["id"])) and not answer.done():
            answer.set_result(message)
