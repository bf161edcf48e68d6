"""The routes that a terminal calls to run turns and searches. Any replica can serve any of them."""

import re
import secrets
import time
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Header, HTTPException, Path, Request, Response
from sse_starlette import EventSourceResponse

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.errors import ProviderError
from tianshu_tui.protocol.remote import KEY_HEADER, PING_SECONDS, Search, Step
from tianshu_tui.providers.catalog import Model
from tianshu_tui.providers.search import WebSearchResults
from tianshu_tui.server import ledger, mailbox
from tianshu_tui.server.active_turns import ActiveTurns
from tianshu_tui.server.bodies import json_response, parse_body
from tianshu_tui.server.context import Bearer, Caller, Origin, Replica, ThisReplica
from tianshu_tui.server.credits import require_credit
from tianshu_tui.server.hosted_turn import HostedTurn
from tianshu_tui.server.mailbox import MailboxKey
from tianshu_tui.server.offered_models import OfferedModels, error_for_members
from tianshu_tui.server.tasks import records

SEARCH_USD = 0.5  # Reserved for each search, whose real cost is not known beforehand.
_NO_TURN = "There is no such turn."


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    replica: Replica = app.state.replica
    async with aclosing(ActiveTurns(replica.database, replica.settings.server.open_turns)) as app.state.active_turns:
        yield


async def _mailbox_key(
    caller: Caller,
    session_id: Annotated[str, Path(pattern=r"^[A-Za-z0-9._-]{1,100}$")],
    key: Annotated[str, Header(alias=KEY_HEADER, description="The turn's AES-256 key, in hex.")] = "",
) -> MailboxKey:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", key):
        raise HTTPException(400, f"A turn needs its key: 64 hex digits in the {KEY_HEADER} header.")
    return MailboxKey(caller.id, session_id, bytes.fromhex(key))


CallerMailbox = Annotated[MailboxKey, Depends(_mailbox_key)]
router = APIRouter(prefix="/api/cli", lifespan=_lifespan)


@router.get("/models")
async def models(request: Request) -> Response:
    """The models on offer, with their windows and prices."""
    return json_response(request.app.state.offered_models.lineup)


@router.post("/search")
async def search(request: Request, replica: ThisReplica, caller: Caller, token: Bearer, origin: Origin) -> Response:
    """A web search by a model's own provider. It is charged like a request."""
    offered: OfferedModels = request.app.state.offered_models
    search_request = parse_body(await request.body(), Search)
    if search_request.model not in offered.names or not (model := offered.models[search_request.model]).endpoint.search:
        raise HTTPException(422, "The server offers no search with that model.")
    if await replica.database.run(ledger.balance, caller.id) <= 0:
        raise HTTPException(402, f"Your credit has run out. See {origin}/credits")
    try:
        async with request.app.state.active_turns.reservations_of(caller.id).reserve(SEARCH_USD, f"{origin}/credits"):
            found = await _run_search(offered, model, search_request.query)
            request_id, task_id = secrets.token_hex(16), records.task_of(token)
            await replica.database.run(ledger.charge, caller.id, request_id, found.model, found.usage, task_id)
    except ProviderError as error:
        raise HTTPException(402, str(error)) from None
    return json_response(found)


@router.post("/sessions/{session_id}/turn")
async def begin(
    request: Request, box: CallerMailbox, replica: ThisReplica, caller: Caller, token: Bearer, origin: Origin
) -> Response:
    """Takes a whole step, and streams the turn's events. With the key of a turn under way, it takes that turn over."""
    database, step = replica.database, parse_body(await request.body(), Step)
    if step.prefix is None or step.kept:
        raise HTTPException(422, "The first step on a stream needs the prefix and all of the messages.")
    if existing := await database.run(mailbox.find_turn, box):
        deadline = _check_deadline(existing.deadline)
    else:
        await require_credit(replica, caller, origin)
        deadline = time.time() + 60 * replica.settings.server.turn_minutes
    active_turns: ActiveTurns = request.app.state.active_turns
    reservations = active_turns.reservations_of(caller.id)
    turn = HostedTurn(box, token, step, database, request.app.state.offered_models, reservations, f"{origin}/credits")
    if not await database.run(mailbox.claim, box, turn.holder, step.number, deadline):
        raise HTTPException(409, "That step has been posted before. Its events are at /pending.")
    active_turns.start(turn)
    return EventSourceResponse(turn.event_stream(), ping=PING_SECONDS)


@router.post("/sessions/{session_id}/results", status_code=204)
async def results(request: Request, box: CallerMailbox, replica: ThisReplica) -> None:
    """Answers the last step's requests with the next step. It can be done once."""
    body = await request.body()
    if not await replica.database.run(mailbox.post_step, box, parse_body(body, Step).number, body):
        raise HTTPException(409, "No turn is waiting for that step.")


@router.get("/sessions/{session_id}/pending")
async def pending(
    box: CallerMailbox,
    replica: ThisReplica,
    last_event_id: Annotated[str, Header(pattern=r"^(\d{1,9}\.\d{1,9})?$")] = "",
) -> Response:
    """The events of the step that waits for its results, after the one named, or whether that step is under way."""
    if not (turn := await replica.database.run(mailbox.find_turn, box)):
        raise HTTPException(404, _NO_TURN)
    step, seen = map(int, last_event_id.split(".")) if last_event_id else (turn.step, 0)
    events = box.decrypt(turn.sealed).split(b"\n")[seen:] if turn.step == step and turn.sealed and not turn.busy else []
    working = bool(turn.step == step and turn.busy and turn.holder and turn.deadline)
    if not (events or working):
        _check_deadline(turn.deadline)
    body = b'{"working":%s,"events":[%s]}' % (dumps(working), b",".join(events))
    return Response(body, media_type="application/json")


@router.delete("/sessions/{session_id}/turn", status_code=204)
async def end(box: CallerMailbox, replica: ThisReplica) -> None:
    """Ends the turn, and a request that is under way."""
    if await replica.database.run(mailbox.stop, box) is None:
        raise HTTPException(404, _NO_TURN)


async def _run_search(offered: OfferedModels, model: Model, query: str) -> WebSearchResults:
    try:
        return await offered.models.search(model, query)
    except ProviderError as error:
        raise HTTPException(502, error_for_members(error, model)) from None


def _check_deadline(deadline: float) -> float:
    if deadline < time.time():
        raise HTTPException(410, "The turn reached the server's time limit. What it finished is kept; ask to go on.")
    return deadline
