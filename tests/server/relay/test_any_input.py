"""Whatever arrives over the relay is passed on whole, or ends its own stream and nothing else."""

import asyncio
import json
import os

from hypothesis import given
from hypothesis import strategies as st

from tests.support.garbling import among, damaged, drawn, garbled
from tests.support.waiting import soon
from tianshu_tui.protocol.previews import SOCKET_VARIABLE
from tianshu_tui.server.relay.bridge import ReplicaBridge
from tianshu_tui.server.relay.headers import for_app, for_browser
from tianshu_tui.worker.relay.previews import Previews
from tianshu_tui.worker.relay.terminal import TaskTerminal


def nearly(message):
    line = json.dumps(message).encode()
    wrong = garbled(message).map(lambda it: json.dumps(it).encode()) | damaged(line)
    return [*drawn(wrong, 2), b'{"a":' + b"[" * 20_000, line.replace(b'": "', b'": "\xff')]


class Viewer:
    def __init__(self, *typed):
        self.typed = list(typed)

    async def read(self):
        return self.typed.pop(0) if self.typed else b""

    async def write(self, data):
        json.loads(data)


async def test_a_terminal_outlasts_whatever_a_viewer_sends(project):
    (program := project / "shell").write_text("#!/bin/sh\nstty raw -echo; exec cat >typed\n")
    program.chmod(0o755)
    terminal = TaskTerminal(project, {**os.environ, "SHELL": str(program)})
    try:
        await soon((project / "typed").exists)
        for line in [*nearly({"keys": "a", "size": [80, 24]}), b'{"keys": "the end"}']:
            await terminal.serve(Viewer(line + b"\n"))
        await soon(lambda: (project / "typed").read_bytes().endswith(b"the end"))
    finally:
        await terminal.aclose()


async def test_any_request_for_a_preview_is_answered(home):
    previews, problems = Previews(home, lambda _: None, lambda: None), []
    try:
        for line in [*nearly({"key": "k", "add": {"port": 3000, "name": "a", "path": "/"}}), b"x" * 100_000]:
            reader, writer = await asyncio.open_unix_connection(previews.variables[SOCKET_VARIABLE])
            writer.write(line + b"\n")
            problems.append(json.loads(await reader.readline())["problem"])
            writer.close()
    finally:
        await previews.aclose()
    assert all(problems[-3:]) and not all(problems)


class Notifications(list):
    """A database, as far as a bridge sends through it."""

    async def run(self, work, *arguments):
        work(self, *arguments)

    def execute(self, _, values):
        self.extend(note.split(" ")[2] for note in values["notes"])


@given(st.lists(st.integers(0, 3), max_size=8))
def test_notifications_that_are_lost_repeated_or_swapped_end_a_stream_and_leave_no_hole(order):
    async def received():
        notes = Notifications()
        near, far = ReplicaBridge(notes, "near"), ReplicaBridge(notes, "far")
        near.join(far.address), far.join(near.address)
        for number in range(4):
            await near.write(bytes([number]))
        for number in order:
            far.receive(notes[number])
        far.end()
        return await far.read()

    in_order = next((at for at, number in enumerate(order) if number != at), len(order))
    assert asyncio.run(received()) == bytes(range(in_order))


@given(among("; ", ";", " ", "\t", "a=b", "=", "; tianshu=secret", ";__Host-tianshu = secret", "; Domain=x"))
def test_our_cookie_passes_a_preview_in_neither_direction(cookie):
    def names(header):
        return {pair.partition("=")[0].strip().lower() for pair in header.split(";") if "=" in pair}

    ours = {"tianshu", "__host-tianshu"}
    for _, value in for_app([("cookie", cookie)], "https://a.test", 3000):
        assert not names(value) & ours
    for name, value in for_browser([("set-cookie", cookie.lstrip(";"))], "https://a.test", 3000, "https://b.test"):
        if name == "set-cookie":
            first, _, attributes = value.partition(";")
            assert not names(first) & ours and "domain" not in names(attributes)
