"""The worker's HTTP client for its server. Every request but a warning is retried until the server answers."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

import msgspec

from tianshu_tui.base.compact_json import dumps
from tianshu_tui.network.client import http_client, httpx
from tianshu_tui.protocol.workers import Enrolment, EventBatch, Heartbeat, HeartbeatResponse, TaskWarning
from tianshu_tui.providers.backoff import Unreachable, retry_until_reachable
from tianshu_tui.remote.account import ServerRefused, decode_response
from tianshu_tui.worker.connection import TOKEN_ADVICE, WorkerConnection, WorkerRevoked

RESPONSE_SECONDS = 60
WARNING_SECONDS = 5
MAX_BACKOFF_SECONDS = 10
_TOKEN_REFUSED = f"The server refuses this worker's token: it is used, revoked or mistyped. {TOKEN_ADVICE}"
_LEASE_REFUSALS = (401, 409, 413, 422)  # Not 404, which a proxy may say while the server is away.

log = logging.getLogger(__name__)


class LeaseLost(Exception):
    """The task was cancelled, or is another worker's now."""


class WorkerClient:
    def __init__(self, connection: WorkerConnection) -> None:
        self.heartbeat_at = 0.0
        self.protocol_matches = True
        self.contact = asyncio.Event()  # Set once a heartbeat is answered, or a request has failed.
        self._connection = connection
        self._http = http_client(idle_seconds=RESPONSE_SECONDS, base_url=f"{connection.url}/api/worker/")
        self._lease_seconds = 30.0
        self._stalls: dict[str, str] = {}

    @property
    def stall(self) -> str:
        """Why a request is waiting to be retried, or "" if none is."""
        return next(iter(self._stalls.values()), "")

    async def enrol(self) -> None:
        connection = self._connection
        await self._post("enrol", lambda: Enrolment(connection.name, connection.secret), connection.token)

    async def heartbeat(self, current: Callable[[], Heartbeat]) -> HeartbeatResponse:
        response = await self._post("heartbeat", current, self._connection.secret)
        orders = decode_response(HeartbeatResponse, response.content, self._connection.url)
        self.heartbeat_at, self.protocol_matches, self._lease_seconds = time.time(), True, orders.lease_seconds
        self.contact.set()
        return orders

    async def report(self, task: str, report: EventBatch) -> None:
        """Raises `LeaseLost`."""
        await self._post_under_lease(f"tasks/{task}/events", report)

    async def repository(self, task: str, lease: int) -> str:
        """Returns the repository's URL, with its login. Raises `LeaseLost`."""
        return (await self._post_under_lease(f"tasks/{task}/repository", EventBatch(lease, 1))).text

    async def warn(self, task: str, complaint: TaskWarning) -> None:
        """This needs no lease. It is sent only once, since the server could not detect a duplicate."""
        with suppress(httpx.HTTPError):
            body, headers = dumps(complaint), _headers(self._connection.secret)
            await self._http.post(f"tasks/{task}/complaints", content=body, headers=headers, timeout=WARNING_SECONDS)

    async def aclose(self) -> None:
        await self._http.aclose()

    async def _post_under_lease(self, path: str, report: EventBatch) -> httpx.Response:
        try:
            return await self._post(path, lambda: report, self._connection.secret, needs_lease=True)
        finally:
            self._stalls.pop(path, None)

    async def _post(
        self, path: str, body: Callable[[], object], bearer: str, *, needs_lease: bool = False
    ) -> httpx.Response:
        async def attempt() -> httpx.Response:
            try:
                response = await self._http.post(path, content=_encoded(body()), headers=headers, timeout=timeout)
            except httpx.HTTPError as error:
                raise self._record_stall(path, f"Cannot reach {url} ({error}).") from None
            if response.is_success:
                return response
            if needs_lease and response.status_code in _LEASE_REFUSALS:
                log.info("%s", ServerRefused(url, response).why)
                raise LeaseLost
            raise self._record_stall(path, self._retry_reason(path, response))

        url, headers = self._connection.url, _headers(bearer)
        timeout = max(RESPONSE_SECONDS, self._lease_seconds) if needs_lease else 10 + self._lease_seconds / 3
        # A server that comes back waits one lease period for its workers, so retries must be more frequent.
        answer = await retry_until_reachable(attempt, longest_wait=min(MAX_BACKOFF_SECONDS, self._lease_seconds / 4))
        if self._stalls.pop(path, None) and not self._stalls:
            log.info("The server answers again.")
        return answer

    def _retry_reason(self, path: str, response: httpx.Response) -> str:
        """Returns the reason for a refusal that is worth retrying, and raises for any other."""
        refusal = ServerRefused(self._connection.url, response)
        if response.status_code == 401:
            raise WorkerRevoked(_TOKEN_REFUSED)
        if response.status_code == 409:  # Another process has connected as this worker.
            raise WorkerRevoked(refusal.why)
        if response.status_code == 426:  # The worker keeps retrying, since either end may be updated.
            self.protocol_matches = False
        elif path == "enrol" and response.status_code < 500 and response.status_code != 429:
            raise refusal
        return str(refusal)

    def _record_stall(self, path: str, reason: str) -> Unreachable:
        if reason not in self._stalls.values():
            log.warning("%s Trying again.", reason)
        self._stalls[path] = reason
        self.contact.set()
        return Unreachable(reason)


def _headers(bearer: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {bearer}", "Content-Type": "application/json"}


def _encoded(body: object) -> bytes:
    return msgspec.json.encode(body) if isinstance(body, EventBatch) else dumps(body)
