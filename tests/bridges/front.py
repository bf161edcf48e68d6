"""A front end, and the sidecar that it talks to."""

import json
import subprocess
from contextlib import contextmanager

import httpx
import pytest

from tests.conftest import TIANSHU


@pytest.fixture
def sidecar(project, model):
    command = [TIANSHU, "sidecar", "--allow-origin", "tauri://localhost"]
    with subprocess.Popen(command, cwd=project, stdout=subprocess.PIPE) as process:
        try:
            hello = json.loads(process.stdout.readline())
            headers = {"Authorization": f"Bearer {hello['token']}"}
            with httpx.Client(base_url=hello["url"], headers=headers, timeout=60) as client:
                client.process = process
                yield client
        finally:
            process.terminate()


def parsed(lines):
    number = None
    for line in lines:
        if line.startswith("id: "):
            number = int(line[4:])
        elif line.startswith("data: "):
            yield {"id": number, **json.loads(line[6:])}


class Front:
    """A front end that connects anew for every wait."""

    def __init__(self, client, **opening):
        self.client, self.seen = client, []
        self.opened = client.post("/sessions", json=opening).raise_for_status().json()
        self.path = f"/sessions/{self.opened['id']}"

    def send(self, kind, **fields):
        return self.client.post(f"{self.path}/ops", json={"type": kind, **fields}).status_code

    @contextmanager
    def events(self):
        headers = {"Last-Event-ID": str(self.seen[-1]["id"])} if self.seen else {}
        with self.client.stream("GET", f"{self.path}/events", headers=headers) as response:
            yield parsed(response.iter_lines())

    def until(self, kind):
        with self.events() as events:
            for event in events:
                self.seen.append(event)
                if event["type"] == kind:
                    return event
        raise AssertionError(f"The events ended without {kind}: {self.seen[-1]}")
