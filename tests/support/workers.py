"""Both ends of the task routes, by hand: an owner, and a worker that does only what a test tells it to."""

import json
import secrets
from contextlib import contextmanager

from msgspec.json import decode

from tests.support.waiting import until
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.protocol.tasks import Task, TaskEnded
from tianshu_tui.protocol.workers import PROTOCOL, Enrolment, Heartbeat, HeartbeatResponse, HeldTask

DIFF = """diff --git a/total.py b/total.py
--- a/total.py
+++ b/total.py
@@ -1 +1 @@
-return total
+return round(total, 2)
diff --git a/the logo.png b/the logo.png
new file mode 100644
Binary files /dev/null and b/the logo.png differ
"""


def succeeded(response):
    assert response.is_success, f"{response.status_code} {response.text}"
    return response


class Owner:
    def __init__(self, server, token):
        self.server = server
        self.token = token
        self.http = server.client(token)

    def worker_token(self):
        return succeeded(self.http.post("/api/workers/tokens")).json()["token"]

    def enrols(self, name="box", token=None):
        enrolment = Enrolment(name, secrets.token_urlsafe(32))
        succeeded(self.server.client(token or self.worker_token()).post("/api/worker/enrol", content=dumps(enrolment)))
        return HandWorker(self.server, name, enrolment.secret)

    def adds(self, prompt="Fix it", repo="file:///srv/app.git", **more):
        return succeeded(self.http.post("/api/tasks", json={"repo": repo, "prompt": prompt, **more})).json()["id"]

    def task(self, task_id):
        return decode(succeeded(self.http.get(f"/api/tasks/{task_id}")).content, type=Task)

    def sends(self, task_id, op):
        return self.http.post(f"/api/tasks/{task_id}/ops", content=dumps(op))

    @contextmanager
    def watching(self, task_id, after=0):
        """Gives the events, as dicts."""
        with self.http.stream("GET", f"/api/tasks/{task_id}/events", headers={"Last-Event-ID": str(after)}) as stream:
            assert stream.is_success
            yield (json.loads(line[6:]) for line in stream.iter_lines() if line.startswith("data: "))


class HandWorker:
    """One process of a worker. Another with the same secret is a restart, or a copy of its home."""

    def __init__(self, server, name, secret):
        self.name, self.secret, self.instance = name, secret, secrets.token_hex(8)
        self.http = server.client(secret)

    def calls(self, *holdings, room=1, protocol=PROTOCOL, **more):
        beat = Heartbeat(protocol, self.instance, self.name, "1.0", room, holdings=holdings, **more)
        return self.http.post("/api/worker/heartbeat", content=dumps(beat))

    def beats(self, *holdings, **more):
        return decode(succeeded(self.calls(*holdings, **more)).content, type=HeartbeatResponse)

    def takes(self, *holdings, **more):
        """Polls until it is given a lease."""
        return until(lambda: self.beats(*holdings, **more).leases, "a lease")[0]

    def reports(self, lease, *events, first=1):
        report = {"lease": lease.number, "first": first, "events": events}
        return self.http.post(f"/api/worker/tasks/{lease.task}/events", content=dumps(report))

    def finishes(self, lease, answer="Done.", first=1, **more):
        return self.reports(lease, TaskEnded("done", answer, **more), first=first)


def holding(lease, **more):
    return HeldTask(lease.task, lease.number, **more)


class Run:
    """A worker's next lease, which keeps count of its own events and ops."""

    def __init__(self, worker, **more):
        self.worker, self.lease = worker, worker.takes(**more)
        self._sent, self._ops_seen = 0, self.lease.ops_seen

    def reports(self, *events):
        succeeded(self.worker.reports(self.lease, *events, first=self._sent + 1))
        self._sent += len(events)

    def ends(self, answer="", **more):
        self.reports(TaskEnded("done", answer, ops_seen=self._ops_seen, **more))

    def hears(self):
        """The owner's next op."""
        sent = until(lambda: self.worker.beats(holding(self.lease, ops_seen=self._ops_seen), room=0).ops)[0]
        self._ops_seen = sent.number
        return sent.op
