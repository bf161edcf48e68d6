"""JSON-RPC with a language server, over its standard input and output."""

import asyncio
import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from subprocess import PIPE
from typing import Any

from tianshu_tui.base.threads import spawned
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.servers import ErrorOutput, end_processes
from tianshu_tui.workspace.shell import tree

ANSWER_SECONDS = 60
_ASK_AGAIN = (-32801, -32802)  # ContentModified and ServerCancelled: it was still loading.
_RETRY_SECONDS = 0.2

Handler = Callable[[str, Any], Any]  # From the server's method and parameters to our answer.


class Refused(ToolError):
    """The server answered with an error."""


class Connection:
    def __init__(self, name: str, handle: Handler) -> None:
        self.ended = ""  # Why, once it has.
        self._name = name
        self._handle = handle
        self._numbers = count(1)
        self._waiting: dict[int, asyncio.Future[Json]] = {}
        self._mark = tree.new_mark()
        self._errors = ErrorOutput()
        self._reading: asyncio.Task[None] | None = None

    async def open(self, command: Sequence[str], folder: Path, environment: Mapping[str, str]) -> None:
        marked = {**environment, tree.MARK: self._mark}
        try:
            with self._errors.pipe() as errors:
                spawning = asyncio.create_subprocess_exec(
                    *command, cwd=folder, env=marked, stdin=PIPE, stdout=PIPE, stderr=errors, start_new_session=True
                )
                self._process = await spawned(spawning, lambda _: asyncio.to_thread(end_processes, self._mark))
        except OSError as error:
            raise ToolError(f"{self._name} could not be started: {error.strerror}. Use grep.") from None
        self._reading = asyncio.create_task(self._read())

    def notify(self, method: str, params: Json) -> None:
        self._send({"method": method, "params": params})

    async def request(self, method: str, params: Json) -> Any:
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                while (error := (answer := await self._ask(method, params)).get("error")) is not None:
                    if error.get("code") not in _ASK_AGAIN:
                        raise Refused(f"{self._name} refused: {str(error.get('message'))[:300]}")
                    await asyncio.sleep(_RETRY_SECONDS)
        except TimeoutError:
            raise ToolError(f"{self._name} gave no answer in {ANSWER_SECONDS} s. Try later, or use grep.") from None
        return answer.get("result")

    async def aclose(self) -> None:
        if self._reading:
            await asyncio.to_thread(end_processes, self._mark)
            await self._reading

    async def _ask(self, method: str, params: Json) -> Json:
        if self.ended:
            raise ToolError(self.ended)
        number = next(self._numbers)
        answer = self._waiting[number] = asyncio.Future[Json]()
        self._send({"id": number, "method": method, "params": params})
        try:
            return await answer
        except asyncio.CancelledError:
            self.notify("$/cancelRequest", {"id": number})
            raise
        finally:
            del self._waiting[number]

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
            cause = await self._errors.last_words() or "it gave no reason"
        except Exception:
            cause = "what it printed is not the language server protocol"
        self.ended = f"{self._name} has stopped: {cause[:300].rstrip('.')}. Use grep."
        for answer in self._waiting.values():
            if not answer.done():
                answer.set_exception(ToolError(self.ended))
        with suppress(ProcessLookupError):
            self._process.kill()
        await asyncio.to_thread(end_processes, self._mark)
        await self._process.communicate()

    def _receive(self, message: Json) -> None:
        if "method" in message:
            result = self._handle(message["method"], message.get("params"))
            if "id" in message:
                self._send({"id": message["id"], "result": result})
        elif (answer := self._waiting.get(message["id"])) and not answer.done():
            answer.set_result(message)
