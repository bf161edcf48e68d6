"""A stand-in internet. Every lookup is answered from a table, and every connection, whatever its address,
ends at a server of the test's own or nowhere. So nothing leaves the machine even if a guard is broken."""

import asyncio
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest
from cryptography import x509

from tests.support.certificates import self_signed
from tests.support.model import call, say
from tianshu_tui.network.tls import system_trust


class Web:
    def __init__(self, tls):
        self.names = {"docs.test": ["93.184.216.34"], "other.test": ["93.184.216.35"]}  # A function may stand for one.
        self.names |= {"proxy.test": ["10.0.0.8"], "searx.lan": ["10.0.0.9"]}
        self.pages = {}  # By path: HTML, or (status, headers, body).
        self.down = set()  # Addresses that refuse.
        self.connections = []
        self.requests = []  # (Host, target, headers)
        self.server_names = []
        self.released = threading.Event()
        tls.sni_callback = lambda _, name, __: self.server_names.append(name)
        self.plain, self.secure = self._serve(None), self._serve(tls)

    def redirect(self, path, location):
        self.pages[path] = (302, {"Location": location}, b"")

    def resolve(self, host, port, *_, **__):
        if not (addresses := self.names.get(host.decode() if isinstance(host, bytes) else host)):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        addresses = addresses() if callable(addresses) else addresses
        return [(socket.AF_INET, socket.SOCK_STREAM, 6, "", (address, port)) for address in addresses]

    def close(self):
        self.released.set()
        for server in (self.plain, self.secure):
            server.shutdown()
            server.server_close()

    def _serve(self, tls):
        server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        server.web, server.handle_error = self, lambda *_: None
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        return server


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        web = self.server.web
        web.requests.append((self.headers["Host"], self.path, dict(self.headers)))
        page = web.pages.get(urlsplit(self.path).path, (404, {}, b"There is no such page."))
        status, headers, body = (200, {"Content-Type": "text/html"}, page.encode()) if isinstance(page, str) else page
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body() if callable(body) else body)

    def do_CONNECT(self):
        """As a proxy, it leads only to the secure server."""
        self.server.web.requests.append((self.headers["Host"], self.path, dict(self.headers)))
        self.send_response(200)
        self.end_headers()
        with socket.socket() as far:
            far.connect(self.server.web.secure.server_address)
            threading.Thread(target=_pipe, args=(self.connection, far), daemon=True).start()
            _pipe(far, self.connection)


def _pipe(source, sink):
    try:
        while data := source.recv(65536):
            sink.sendall(data)
    except OSError:
        pass


@pytest.fixture(autouse=True)
def web(model, tmp_path, monkeypatch):
    tls, certificate = self_signed(tmp_path, x509.DNSName("docs.test"))
    world, connect = Web(tls), asyncio.BaseEventLoop.create_connection

    async def create_connection(loop, protocol, host, port, **how):
        if (host, port) != ("127.0.0.1", urlsplit(model.url).port):
            world.connections.append((host, port))
            if host in world.down:
                raise ConnectionRefusedError
            port = (world.secure if port == 443 else world.plain).server_port
        return await connect(loop, protocol, "127.0.0.1", port, **how)

    monkeypatch.setattr(asyncio.BaseEventLoop, "create_connection", create_connection)
    monkeypatch.setattr(socket, "getaddrinfo", world.resolve)
    monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
    system_trust.cache_clear()
    yield world
    system_trust.cache_clear()
    world.close()


@pytest.fixture
def fetch(model, start):
    """One turn that fetches a URL without asking. Gives the call's result."""

    async def fetch_url(url, user=None, **options):
        user = user or start(**options)
        model.will(call("use_tool", name="web_fetch", arguments={"url": url}), say("Done."))
        await user.asks("Read it")
        return user.results[-1]

    return fetch_url
