import sys
from pathlib import Path

import pytest

from tests.server.conftest import serve  # noqa: F401
from tests.support.browser import page  # noqa: F401
from tests.support.model import say
from tests.support.worker import ENDED, Origin, TaskOwner, Worker
from tianshu_tui.server import accounts, tokens

SHOP = f"{sys.executable} shop.py"
RUNS_SHOP = f"tianshu preview --name Shop --path cart && {SHOP} $TIANSHU_PORT ::1"


class Visitor(TaskOwner):
    """An owner with a finished task that is still open, and a browser's cookie."""

    def __init__(self, server, name="ada"):
        super().__init__(server, server.add_user(name))
        account = server.database.transact(accounts.named, name)
        self.cookie = server.database.transact(tokens.issue, "browser", account.id, 600)
        self.task_id = ""

    def listening(self):
        return [preview for preview in self.task(self.task_id).previews if preview.listening]

    def browses(self, path):
        """Posts as the page would."""
        headers = {"Cookie": f"tianshu={self.cookie}", "Origin": self.server.url}
        return self.server.client().post(path, headers=headers).raise_for_status()

    def signs_out(self):
        self.browses("/sign-out")

    async def opens(self, page, tab):  # noqa: F811
        await page.context.add_cookies([{"name": "tianshu", "value": self.cookie, "url": self.server.url}])
        await page.goto(f"{self.server.url}/tasks/{self.task_id}#{tab}")


@pytest.fixture
def open_task(model, serve, tmp_path, request):  # noqa: F811
    """With two replicas, the owner calls one and the worker the other."""
    workers = []

    def start(*flags, replicas=1, run="", replies=(), port=0, worker_url=None, **settings):
        database = request.getfixturevalue("postgres").new_database() if replicas > 1 else None
        servers, origin = [serve(database, port, server=settings) for _ in range(replicas)], Origin(tmp_path)
        origin.commit({"shop.py": Path(__file__).with_name("shop.py").read_text()})
        origin.has_scripts(run=run)
        ada = Visitor(servers[0])
        ada.worker = Worker(tmp_path / "box", worker_url or servers[-1].url, ada.worker_token(), *flags)
        workers.append(ada.worker.start())
        model.will(*replies, say("Done."))
        ada.task_id = ada.adds(repo=origin.url)
        assert ada.waits(ada.task_id, "waiting", *ENDED).state == "done", ada.worker.log.read_text()
        return ada

    yield start
    for worker in workers:
        worker.stop()
    for log in (*tmp_path.glob("box.log"), *tmp_path.glob("server/*.log")):
        assert not any(sign in log.read_text() for sign in ("Traceback", "ERROR")), log.read_text()
