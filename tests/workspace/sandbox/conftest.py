import socket
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.model import call, say
from tests.support.programs import require
from tianshu_tui.protocol.events import ApprovalRequested, BecameIdle, QuestionAsked
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Answer


class Work:
    """A user in acceptEdits whose model runs the commands that the test names."""

    def __init__(self, user, model):
        self.user = user
        self.model = model

    def begins(self, command, **arguments):
        self.model.will(call("bash", command=command, **arguments), say("Done."))
        self.user.types("Go on")

    async def result(self):
        await self.user.waits()
        return self.model.requests[-1].last_tool_result

    async def runs(self, command, **arguments):
        """Fails if anything is asked."""
        self.begins(command, **arguments)
        return await self.result()

    async def hides(self, script):
        """Runs shell text where the policy cannot read it, as a build script's is: only the sandbox is in its way.

        The user refuses any file or setting that it turns out to need.
        """
        self.begins(f"cat > $TMPDIR/step.sh <<'END'\n{script}\nEND\n. $TMPDIR/step.sh")
        while isinstance(event := await self.user.sees(BecameIdle | ApprovalRequested | QuestionAsked), QuestionAsked):
            assert "connect" not in event.question, event
            self.user.does(Answer(event.request_id, "Refuse"))
        assert isinstance(event, BecameIdle), event
        return self.model.requests[-1].last_tool_result


@pytest.fixture
def open_work(start, model):
    require("sandbox-exec" if sys.platform == "darwin" else "bwrap")
    return lambda mode=Mode.ACCEPT_EDITS, **options: Work(start(mode, **options), model)


@pytest.fixture
async def work(open_work):
    return open_work()


@pytest.fixture
def serve():
    """Starts a web server on this machine's loopback. `pages` maps a path to its bytes; others say hello."""
    servers = []

    def start_server(pages=None):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                server.seen.append((self.requestline, self.headers))
                body = (pages or {}).get(self.path, b"hello from outside")
                self.send_response(200)
                self.send_header("Content-Type", "text/html")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def do_CONNECT(self):
                server.seen.append((self.requestline, self.headers))
                self.send_response(200)
                self.end_headers()
                self.close_connection = False

            def log_message(self, *_):
                pass

        server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        server.seen, server.port = [], server.server_address[1]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start_server
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
