import asyncio
import ipaddress
from contextlib import AsyncExitStack

import pytest
from cryptography import x509

from tests.network.peers import Peer
from tests.support.certificates import self_signed
from tianshu_tui.network.addresses import DIRECT
from tianshu_tui.network.client import http_client
from tianshu_tui.network.tls import system_trust


@pytest.fixture
def tls(tmp_path, monkeypatch):
    """A server's context, whose certificate is trusted."""
    context, certificate = self_signed(tmp_path, x509.IPAddress(ipaddress.ip_address("127.0.0.1")))
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    system_trust.cache_clear()
    yield context
    system_trust.cache_clear()


@pytest.fixture
async def serve(tls):
    async def start(script, scheme="http"):
        peer = Peer(script)
        server = await asyncio.start_server(peer.attend, "127.0.0.1", 0, ssl=tls if scheme == "https" else None)
        stack.callback(server.close)
        peer.url = f"{scheme}://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        return peer

    async with AsyncExitStack() as stack:
        yield start


@pytest.fixture
async def client():
    async with http_client(proxy=DIRECT) as client:
        yield client
