"""The routes that open a terminal or a preview, and the WebSocket route that workers connect to."""

import asyncio
from contextlib import closing, suppress
from urllib.parse import quote

import msgspec
from fastapi import APIRouter, HTTPException, Request, Response, WebSocket, WebSocketDisconnect
from fastapi.responses import RedirectResponse
from sqlalchemy import Connection

from tianshu_tui.base.cancellation import run_until_first_ends
from tianshu_tui.config.server import ServerSettings
from tianshu_tui.protocol.tasks import MAX_DIFF_BYTES
from tianshu_tui.server import tokens
from tianshu_tui.server.context import Bearer, Caller, Origin, ThisReplica
from tianshu_tui.server.pages import SIGN_IN_COOKIE, PageError, Visitor, page_router
from tianshu_tui.server.relay import dials
from tianshu_tui.server.relay.hosts import ENTER_PATH, origin_for_host, preview_domain, until_signed_out
from tianshu_tui.server.tasks import records
from tianshu_tui.worker.relay.pipes import SocketPipe, splice

TICKET_SECONDS = 30
DIFF_SECONDS = 20
_LONGEST_ESCAPE = 6  # JSON escapes one byte of a diff as at most this many bytes.
_REFUSED_CLOSE_CODE = 4000
_NO_DOMAIN = "This server has no hosts for previews. Its operator can set server.previewDomain."

router = APIRouter()
pages = page_router()


class _WebSocketPipe:
    def __init__(self, websocket: WebSocket) -> None:
        self._websocket = websocket

    async def read(self) -> bytes:
        with suppress(RuntimeError):  # It has already ended.
            return (await self._websocket.receive()).get("bytes") or b""
        return b""

    async def write(self, data: bytes) -> None:
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._websocket.send_bytes(data)

    async def close(self, problem: str = "") -> None:
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._websocket.close(_REFUSED_CLOSE_CODE if problem else 1000, problem)


def task_page_policy(settings: ServerSettings, origin: str) -> tuple[str, ...]:
    """Returns the page's CSP. It allows any ws: address, since a worker's direct addresses are not known yet."""
    domain = preview_domain(settings)
    frames = origin_for_host(origin, f"*.{domain}") if domain else ""
    return "script-src 'self'", "connect-src 'self' ws:", f"frame-src 'self' {frames}"


@router.websocket("/api/worker/dials/{dial_id}")
async def accept_dial(websocket: WebSocket, replica: ThisReplica, worker: Bearer, dial_id: str) -> None:
    caller = await replica.database.run(dials.claim, worker.family, dial_id)
    await websocket.accept()
    await websocket.app.state.broker.attach_worker(caller, pipe := _WebSocketPipe(websocket))
    await pipe.close()


@router.get("/api/tasks/{task_id}/diff")
async def work_so_far(request: Request, replica: ThisReplica, caller: Caller, task_id: str) -> str:
    """The diff of an open task's worktree as it is now, which its worker is asked for."""
    await replica.database.run(records.find, caller.id, task_id)
    connection, body = await request.app.state.broker.connect(task_id, wants_diff=True), bytearray()
    with closing(await SocketPipe.over(connection)) as worker, suppress(TimeoutError, ValueError):
        async with asyncio.timeout(DIFF_SECONDS):
            while len(body) <= _LONGEST_ESCAPE * MAX_DIFF_BYTES and (data := await worker.read()):
                body += data
        return msgspec.json.decode(body, type=str)
    raise HTTPException(409, "The task's worker cannot show its files at present. Try again.")


@router.post("/api/tasks/{task_id}/terminal")
async def terminal_ticket(replica: ThisReplica, caller: Caller, token: Bearer, task_id: str) -> dict[str, str]:
    """A ticket for the WebSocket at /relay/terminal. It works once, within 30 seconds."""

    def issue(db: Connection) -> str:
        if not records.find(db, caller.id, task_id).is_open:
            raise HTTPException(409, dials.NOT_OPEN)
        return tokens.issue(db, "terminal_ticket", caller.id, TICKET_SECONDS, family=token.family, task=task_id)

    return {"ticket": await replica.database.run(issue)}


@router.websocket("/relay/terminal")
async def terminal(websocket: WebSocket, replica: ThisReplica, origin: Origin, ticket: str = "") -> None:
    def redeem(db: Connection) -> tokens.Token:
        token = tokens.find(db, "terminal_ticket", ticket)
        if not (token and websocket.headers.get("origin") == origin and tokens.spend(db, token)):
            raise HTTPException(403, "Open the terminal from the task's page.")
        return token

    token, browser = await replica.database.run(redeem), _WebSocketPipe(websocket)
    await websocket.accept()
    try:
        connection = await websocket.app.state.broker.connect(token.details["task"], origin=origin)
    except HTTPException as refusal:
        return await browser.close(refusal.detail)
    with closing(await SocketPipe.over(connection)) as worker:
        await run_until_first_ends(splice(browser, worker), until_signed_out(replica.database, token))
    return await browser.close()


@pages.get("/tasks/{task_id}/previews/{port}")
async def enter_preview(
    request: Request, replica: ThisReplica, visitor: Visitor, origin: Origin, task_id: str, port: int
) -> Response:
    back = ("Back to the task", f"/tasks/{quote(task_id)}")
    if not (domain := preview_domain(replica.settings.server)):
        raise PageError(404, "Previews are off", _NO_DOMAIN, back)
    host = f"{port}-{task_id}.{domain}"

    def issue(db: Connection) -> str:
        previews = records.find(db, visitor.id, task_id).previews
        signed_in = tokens.find(db, "browser", SIGN_IN_COOKIE.read(request))
        if not (signed_in and (shown := next((preview for preview in previews if preview.port == port), None))):
            raise PageError(404, f"No preview on port {port}", f"Run `tianshu preview {port}` in the task.", back)
        details = {"task": task_id, "port": port, "path": shown.path, "host": host, "server": origin}
        return tokens.issue(db, "preview_ticket", visitor.id, TICKET_SECONDS, family=signed_in.family, **details)

    entrance = f"{origin_for_host(origin, host)}{ENTER_PATH}?ticket={await replica.database.run(issue)}"
    return RedirectResponse(entrance, 303, {"Cache-Control": "no-store"})
