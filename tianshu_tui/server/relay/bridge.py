"""Carries a stream between two replicas, as PostgreSQL notifications: the database is all that they are sure to share.

Each end has an X25519 key, and is addressed by the public half. So the database and its logs see only sealed bytes.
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

from tianshu_tui.base.cancellation import stop
from tianshu_tui.server.database import Database

WINDOW_BYTES = 512 * 1024  # How far a writer may be ahead of its reader.
PULSE_SECONDS = 10
SILENCE_SECONDS = 3 * PULSE_SECONDS
_PIECE_BYTES = 5700  # Sealed, in Base64 and with two addresses, it stays under a notification's 8,000.
_DATA, _TAKEN, _END = b"d", b"t", b"e"
_NOTIFY = text("SELECT pg_notify(:channel, note) FROM unnest(CAST(:notes AS text[])) AS note")


def channel_of(replica: str) -> str:
    return f"tianshu_relay_{replica}"


class Bridge:
    """One end, and a `Pipe` once it has been joined to the other."""

    def __init__(self, database: Database, replica: str) -> None:
        self._database = database
        self._private_key = X25519PrivateKey.generate()
        self.address = f"{replica}:{b64encode(self._private_key.public_key().public_bytes_raw()).decode()}"
        self._far_address = ""
        self._sent, self._heard = itertools.count(), itertools.count()
        self._sending = asyncio.Lock()
        self._arrived = bytearray()
        self._written = self._taken_there = self._taken_here = self._reported = 0
        self._has_ended = False
        self._changed = asyncio.Event()
        self._silence: asyncio.TimerHandle | None = None

    def join(self, far_address: str) -> None:
        self._far_address = far_address
        shared = self._private_key.exchange(X25519PublicKey.from_public_bytes(b64decode(far_address.split(":")[1])))
        self._outward, self._inward = (
            AESGCM(sha256(shared + sender.encode()).digest()) for sender in (self.address, far_address)
        )

    def hear(self, sealed: str) -> None:
        """The count is the nonce, so a notification that is lost ends the stream and cannot leave a hole in it."""
        try:
            note = self._inward.decrypt(next(self._heard).to_bytes(12), b64decode(sealed), None)
        except InvalidTag:
            note = _END
        kind, body = note[:1], note[1:]
        if kind == _DATA and not self._has_ended:
            self._arrived += body
        elif kind == _TAKEN:
            self._taken_there = int.from_bytes(body)
        self._has_ended |= kind == _END
        self._expect_more()
        self._changed.set()

    @asynccontextmanager
    async def kept_up(self) -> AsyncIterator[None]:
        """Tells the far end at once that this one is there, then now and again, and at last that it has gone."""
        self._expect_more()
        pulse = asyncio.create_task(self._pulse())
        try:
            yield
        finally:
            await stop(pulse)
            await self._send(_END)

    async def read(self) -> bytes:
        while not (self._arrived or self._has_ended):
            await self._change()
        data, self._arrived = bytes(self._arrived), bytearray()
        self._taken_here += len(data)
        if self._taken_here - self._reported >= WINDOW_BYTES // 2:
            await self._report()
        return data

    async def write(self, data: bytes) -> None:
        while self._written - self._taken_there >= WINDOW_BYTES and not self._has_ended:
            await self._change()
        self._written += len(data)
        await self._send(*(_DATA + data[at : at + _PIECE_BYTES] for at in range(0, len(data), _PIECE_BYTES)))

    def end(self) -> None:
        self._has_ended = True
        self._changed.set()

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    def _expect_more(self) -> None:
        if self._silence:
            self._silence.cancel()
        self._silence = asyncio.get_running_loop().call_later(SILENCE_SECONDS, self.end)

    async def _pulse(self) -> None:
        while True:
            await self._report()
            await asyncio.sleep(PULSE_SECONDS)

    async def _report(self) -> None:
        self._reported = self._taken_here
        await self._send(_TAKEN + self._taken_here.to_bytes(8))

    async def _send(self, *notes: bytes) -> None:
        """Shielded, or the last word could overtake a transaction that is still under way."""
        await asyncio.shield(self._send_in_turn(notes))

    async def _send_in_turn(self, notes: tuple[bytes, ...]) -> None:
        async with self._sending:
            try:
                if not self._has_ended:
                    await self._database.run(self._notify, notes)
            except HTTPException:
                self.end()

    def _notify(self, db: Connection, notes: tuple[bytes, ...]) -> None:
        sealed = (self._outward.encrypt(next(self._sent).to_bytes(12), note, None) for note in notes)
        addressed = [f"{self._far_address} {self.address} {b64encode(note).decode()}" for note in sealed]
        db.execute(_NOTIFY, {"channel": channel_of(self._far_address.split(":")[0]), "notes": addressed})
