"""Carries a stream between two replicas as PostgreSQL notifications, since they may share nothing but the database.

Each end has an X25519 key pair and is addressed by its public key, so the database and its logs see only ciphertext.
"""

import asyncio
import itertools
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from hashlib import sha256

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from fastapi import HTTPException
from sqlalchemy import Connection, text

from tianshu_tui.base.cancellation import cancel_and_wait
from tianshu_tui.server.database import Database

WINDOW_BYTES = 512 * 1024  # How far a writer may be ahead of its reader.
KEEPALIVE_SECONDS = 10
IDLE_TIMEOUT_SECONDS = 3 * KEEPALIVE_SECONDS
_CHUNK_BYTES = 5700  # Encrypted, in Base64 and with two addresses, this fits a notification's 8,000 bytes.
_DATA, _ACK, _END = b"d", b"t", b"e"
_NOTIFY = text("SELECT pg_notify(:channel, note) FROM unnest(CAST(:notes AS text[])) AS note")


def channel_of(replica: str) -> str:
    return f"tianshu_relay_{replica}"


class ReplicaBridge:
    """One end of the stream. It works as a `Pipe` once `join` has been called."""

    def __init__(self, database: Database, replica: str) -> None:
        self._database = database
        self._private_key = X25519PrivateKey.generate()
        self.address = f"{replica}:{b64encode(self._private_key.public_key().public_bytes_raw()).decode()}"
        self._peer_address = ""
        self._sent, self._received = itertools.count(), itertools.count()
        self._send_lock = asyncio.Lock()
        self._buffer = bytearray()
        self._written = self._peer_read = self._read = self._acked = 0
        self._has_ended = False
        self._changed = asyncio.Event()
        self._idle_timer: asyncio.TimerHandle | None = None

    def join(self, peer_address: str) -> None:
        self._peer_address = peer_address
        shared = self._private_key.exchange(X25519PublicKey.from_public_bytes(b64decode(peer_address.split(":")[1])))
        self._send_cipher, self._receive_cipher = (
            AESGCM(sha256(shared + sender.encode()).digest()) for sender in (self.address, peer_address)
        )

    def receive(self, encrypted: str) -> None:
        """The message count is the nonce, so a lost notification ends the stream instead of leaving a gap in it."""
        try:
            message = self._receive_cipher.decrypt(next(self._received).to_bytes(12), b64decode(encrypted), None)
        except InvalidTag:
            message = _END
        kind, body = message[:1], message[1:]
        if kind == _DATA and not self._has_ended:
            self._buffer += body
        elif kind == _ACK:
            self._peer_read = int.from_bytes(body)
        self._has_ended |= kind == _END
        self._reset_idle_timer()
        self._changed.set()

    @asynccontextmanager
    async def keep_alive(self) -> AsyncIterator[None]:
        """Sends the peer a keepalive at once and then periodically, and an end marker on exit."""
        self._reset_idle_timer()
        keepalive = asyncio.create_task(self._send_keepalives())
        try:
            yield
        finally:
            await cancel_and_wait(keepalive)
            await self._send(_END)

    async def read(self) -> bytes:
        while not (self._buffer or self._has_ended):
            await self._wait_for_change()
        data, self._buffer = bytes(self._buffer), bytearray()
        self._read += len(data)
        if self._read - self._acked >= WINDOW_BYTES // 2:
            await self._send_ack()
        return data

    async def write(self, data: bytes) -> None:
        while self._written - self._peer_read >= WINDOW_BYTES and not self._has_ended:
            await self._wait_for_change()
        self._written += len(data)
        await self._send(*(_DATA + data[at : at + _CHUNK_BYTES] for at in range(0, len(data), _CHUNK_BYTES)))

    def end(self) -> None:
        self._has_ended = True
        self._changed.set()

    async def _wait_for_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    def _reset_idle_timer(self) -> None:
        if self._idle_timer:
            self._idle_timer.cancel()
        self._idle_timer = asyncio.get_running_loop().call_later(IDLE_TIMEOUT_SECONDS, self.end)

    async def _send_keepalives(self) -> None:
        while True:
            await self._send_ack()
            await asyncio.sleep(KEEPALIVE_SECONDS)

    async def _send_ack(self) -> None:
        self._acked = self._read
        await self._send(_ACK + self._read.to_bytes(8))

    async def _send(self, *messages: bytes) -> None:
        """Shielded from cancellation, or the end marker could overtake a transaction that is still running."""
        await asyncio.shield(self._send_locked(messages))

    async def _send_locked(self, messages: tuple[bytes, ...]) -> None:
        async with self._send_lock:
            try:
                if not self._has_ended:
                    await self._database.run(self._notify, messages)
            except HTTPException:
                self.end()

    def _notify(self, db: Connection, messages: tuple[bytes, ...]) -> None:
        encrypted = (self._send_cipher.encrypt(next(self._sent).to_bytes(12), message, None) for message in messages)
        addressed = [f"{self._peer_address} {self.address} {b64encode(message).decode()}" for message in encrypted]
        db.execute(_NOTIFY, {"channel": channel_of(self._peer_address.split(":")[0]), "notes": addressed})
