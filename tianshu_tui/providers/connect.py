"""The connection to one model: sends a request, streams the reply, and retries where that can help."""

import asyncio
import json
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Iterator
from contextlib import aclosing, contextmanager, suppress
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tianshu_tui.config.credentials import Credentials
from tianshu_tui.protocol.entries import Reply
from tianshu_tui.protocol.events import RetryScheduled
from tianshu_tui.protocol.interfaces import Request, StreamPart
from tianshu_tui.providers.backoff import backoff
from tianshu_tui.providers.catalog import Model
from tianshu_tui.providers.chat import ChatEncoder, ChatReader
from tianshu_tui.providers.encoder import RequestEncoder
from tianshu_tui.providers.failures import MAX_ERROR_BYTES, AttemptFailed, failure_from_error, failure_from_response
from tianshu_tui.providers.forms import Form, describe_form, forms_asked_for
from tianshu_tui.providers.images import LoadPicture, load_picture
from tianshu_tui.providers.keys import find_key
from tianshu_tui.providers.messages import MessagesEncoder, MessagesReader
from tianshu_tui.providers.ollama import raise_if_truncated
from tianshu_tui.providers.reader import ReplyReader
from tianshu_tui.providers.responses import ResponsesEncoder, ResponsesReader
from tianshu_tui.providers.sse import EventSplitter, throttled

if TYPE_CHECKING:
    from tianshu_tui.providers.http import ProviderHttp

DRAIN_SECONDS = 0.5
MAX_STREAM_BYTES = 256 << 20  # Twice the longest reply of any model, at an event for each token.
_PROTOCOLS: dict[str, tuple[type[RequestEncoder], type[ReplyReader]]] = {
    "openai": (ChatEncoder, ChatReader),
    "anthropic": (MessagesEncoder, MessagesReader),
    "responses": (ResponsesEncoder, ResponsesReader),
}
_HTTP_LOCK = threading.Lock()
# NaN and Infinity could not be read back from the log.
_EVENT_DECODER = json.JSONDecoder(parse_constant=lambda _: None)


class ProviderConnection:
    """Does no work until the first request."""

    def __init__(self, model: Model, credentials: Credentials, load: LoadPicture = load_picture) -> None:
        self.model = model
        self._credentials = credentials
        encoder, self._reader = _PROTOCOLS[model.endpoint.protocol]
        self._encoder = encoder(model, load)
        self._owner = self  # Siblings share the HTTP client of their owner.
        self._http: ProviderHttp | None = None
        self._key: str | None = None
        self._refused_key: str | None = None
        self._gave_no_stop = False  # The last stream was closed without a reason for stopping.

    def encode(self, request: Request) -> bytes:
        """The exact body that `stream` sends."""
        return self._encoder.encode(request)

    def fingerprint(self) -> list[tuple[str, int]]:
        return self._encoder.fingerprint()

    def sibling(self) -> "ProviderConnection":
        other = ProviderConnection(self.model, self._credentials, self._encoder.load)
        other._owner, other._key = self._owner, self._key
        other._encoder.use_forms(self._encoder.forms)
        return other

    async def stream(self, request: Request) -> AsyncGenerator[StreamPart, None]:
        endpoint = self.model.endpoint
        attempt, may_renew = 0, endpoint.signs_in or bool(endpoint.key_command)
        while True:
            http, body = await asyncio.to_thread(self._prepare, request)
            try:
                async with aclosing(self._attempt(http, request, body)) as parts:
                    async for part in parts:
                        yield part
                return
            except AttemptFailed as caught:
                failure = caught
            attempt += 1
            secrets = http.secrets(self._key)
            if failure.fault == "auth":
                self._refused_key, self._key = self._key, None  # Another may be stored before the next request.
            if failure.fault == "auth" and may_renew:
                may_renew, failure.wait = False, 0
            elif form := await self._learn_form(failure, request, body):
                reason = f"{failure.reason(endpoint, secrets)} It is sent again {describe_form(form)}."
                yield RetryScheduled(reason, 0, attempt, max(attempt, endpoint.retries), failure.had_begun)
                continue
            elif failure.stale_reasoning and self._encoder.forget_reasoning():
                failure.wait = 0
            elif not failure.retry or attempt > endpoint.retries:
                raise failure.error(endpoint, secrets)
            seconds = backoff(attempt) if failure.wait is None else failure.wait
            reason = failure.reason(endpoint, secrets)
            yield RetryScheduled(reason, seconds, attempt, max(attempt, endpoint.retries), failure.had_begun)
            await asyncio.sleep(seconds)

    async def aclose(self) -> None:
        http, self._http = self._http, None
        if http:
            await http.aclose()

    async def _learn_form(self, failure: AttemptFailed, request: Request, body: bytes) -> Form | None:
        """Adopts a form that the refusal asks for, if it changes the request. A template's refusal may be a 500."""
        known = self._encoder.forms
        for form in forms_asked_for(failure.report) if failure.fault in ("rejected", "unavailable") else ():
            self._encoder.use_forms(known | {form})
            if form not in known and await asyncio.to_thread(self.encode, request) != body:
                return form
        self._encoder.use_forms(known)
        return None

    def _prepare(self, request: Request) -> tuple["ProviderHttp", bytes]:
        """Can be too slow for the event loop, when it imports httpx or encodes a resumed history or an image."""
        from tianshu_tui.providers.http import ProviderHttp

        with _HTTP_LOCK:
            http = self._owner._http = self._owner._http or ProviderHttp(self.model.endpoint)
        return http, self.encode(request)

    async def _attempt(self, http: "ProviderHttp", request: Request, body: bytes) -> AsyncGenerator[StreamPart, None]:
        endpoint = self.model.endpoint
        if self._key is None or endpoint.signs_in:
            self._key = await self._find_key()
        reader, sent_at = self._reader(self.model), time.time()
        try:
            async with (
                http.request(http.stream_url, self._key, body, request.session_id) as response,
                aclosing(_parse_stream(response.aiter_bytes(), reader)) as parts,
            ):
                async for part in parts:
                    yield part
        except AttemptFailed as failure:
            failure.had_begun = reader.estimate_tokens() > 0
            # Once the reply is whole, a lost connection costs only its usage figures, and asking again costs money.
            if reader.stop is None:
                raise
        with _malformed_as_failure():
            reader.finish()
            # Some servers never give a reason, and a gateway may close a broken stream politely. Only the first does
            # so twice in a row, or reports the usage.
            gave_no_stop = reader.stop is None and reader.looks_whole
            if gave_no_stop and (self._gave_no_stop or reader.usage.output_tokens > 1):
                reader.stop = "complete"
            self._gave_no_stop = gave_no_stop
            reply = self._reply_with_cost(reader, request, sent_at)
            deltas = reader.take_deltas()
        for part in deltas:
            yield part
        if endpoint.name == "ollama" and (sent := self._encoder.estimate_tokens(request)) > reply.usage.input_tokens:
            await raise_if_truncated(self.model, http, self._key, sent)
        yield reply

    async def _find_key(self) -> str:
        endpoint, credentials = self.model.endpoint, self._credentials
        if endpoint.signs_in:
            from tianshu_tui.providers.tokens import access_token

            return await asyncio.to_thread(access_token, endpoint, credentials, self._refused_key)
        return await find_key(endpoint, credentials, self._refused_key)

    def _reply_with_cost(self, reader: ReplyReader, request: Request, sent_at: float) -> Reply:
        reply = reader.reply(self._encoder.call_ids)
        usage = reply.usage
        if not usage.input_tokens:
            usage = replace(usage, input_tokens=self._encoder.estimate_tokens(request), estimated=True)
        if not usage.output_tokens and (output := reader.estimate_tokens()):
            usage = replace(usage, output_tokens=output, estimated=True)
        return replace(reply, usage=replace(usage, cost_usd=usage.cost_usd or self.model.cost(usage, sent_at)))


async def _parse_stream(chunks: AsyncIterator[bytes], reader: ReplyReader) -> AsyncGenerator[StreamPart, None]:
    splitter, size = EventSplitter(), 0
    body, has_events = bytearray(), False  # Some gateways answer with one JSON object, though asked for a stream.
    async for chunk in throttled(chunks):
        size += len(chunk)
        if size > MAX_STREAM_BYTES:
            raise AttemptFailed("unavailable", f"its reply ran to over {MAX_STREAM_BYTES >> 20} MB", retry=False)
        for data in splitter.feed(chunk):
            has_events = True
            _read_event(reader, data)
        if not has_events:
            body += chunk
        with _malformed_as_failure():
            deltas = reader.take_deltas()
        for part in deltas:
            yield part
        if reader.is_repeating:
            return
        if reader.ended:
            await _drain(chunks)
            return
    for data in splitter.feed(b"\n\n"):  # The last event may lack its blank line.
        _read_event(reader, data)
    if not has_events and body.lstrip().startswith((b"{", b"[", b"<")):
        with suppress(AttemptFailed):
            _read_event(reader, bytes(body))
        if reader.stop is None:
            raise failure_from_response(reader.model.endpoint, 200, bytes(body[:MAX_ERROR_BYTES]), {})


def _read_event(reader: ReplyReader, data: bytes) -> None:
    if data == b"[DONE]":
        reader.ended = True
    elif data:
        with _malformed_as_failure():
            event = _EVENT_DECODER.decode(data.decode(errors="replace"))
            if event is None:  # Some gateways send `null` to keep the connection alive.
                return
            if isinstance(event, list) or event.get("error") or event.get("object") == "error":
                raise failure_from_error(reader.model.endpoint, event)
            reader.read(event)


@contextmanager
def _malformed_as_failure() -> Iterator[None]:
    """A value of the wrong type shows when its event is read, or only when the pieces are joined."""
    try:
        yield
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError):
        # Skipping it could drop a piece from the middle of a file that is being written.
        raise AttemptFailed("unavailable", "its stream held a malformed event") from None


async def _drain(chunks: AsyncIterator[bytes]) -> None:
    """Only a response that was read to its end leaves the connection open for the next step."""
    with suppress(TimeoutError):
        async with asyncio.timeout(DRAIN_SECONDS):
            async for _ in chunks:
                pass
