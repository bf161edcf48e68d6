"""A client for `codex app-server`, which speaks JSON-RPC without the version field."""

from collections import deque
from itertools import count

from tianshu_tui import __version__
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.worker.json_process import JsonProcess


class CodexRpc:
    def __init__(self, child: JsonProcess) -> None:
        self._child = child
        self._request_ids = count(1)
        self._unread = deque[Json]()

    async def initialize(self) -> None:
        await self.call("initialize", {"clientInfo": {"name": "tianshu", "version": __version__}})
        self._child.send({"method": "initialized"})

    async def is_signed_in(self) -> bool:
        """A provider of the user's own needs no account."""
        answer = await self.call("account/read", {})
        return bool(answer["account"]) or not answer["requiresOpenaiAuth"]

    def send(self, method: str, params: Json) -> int:
        """Returns the request's id. The response comes from `receive`."""
        self._child.send({"id": (request_id := next(self._request_ids)), "method": method, "params": params})
        return request_id

    async def call(self, method: str, params: Json) -> Json:
        """Other messages that arrive meanwhile are kept for `receive`."""
        request_id = self.send(method, params)
        while "method" in (message := await self._child.receive()) or message["id"] != request_id:
            self._unread.append(message)
        if "error" in message:
            raise TianshuError(f"codex refused {method}: {message['error']['message']}")
        return dict(message["result"])

    async def receive(self) -> Json:
        return self._unread.popleft() if self._unread else await self._child.receive()
