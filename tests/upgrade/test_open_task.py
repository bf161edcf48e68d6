"""The last release's server and worker leave a task open, and ours go on with it."""

from contextlib import ExitStack
from unittest import mock

import pytest

from tests.remote.team import replica, rows
from tests.support.model import ScriptedModel, call, say
from tests.support.server import free_port
from tests.support.waiting import until
from tests.support.worker import Origin, TaskOwner, Worker
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.server.schema import ledger


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_server_its_database_and_a_worker_with_an_open_task_lose_nothing(kind, released, request, tmp_path):
    database = request.getfixturevalue("postgres").new_database() if kind == "postgresql" else None
    (origin := Origin(tmp_path)).commit({"README.md": "An app.\n"})
    port, stack, model = free_port(), ExitStack(), ScriptedModel()
    request.addfinalizer(stack.close)
    stack.callback(model.close)

    def start_server():
        stack.callback((server := replica(tmp_path / "server", model, database, port)).kill)
        assert server.url
        return server

    def writes(name, send):
        model.will(call("write_file", path=name, content="text\n"), say(f"Wrote {name}."))
        task = owner.waits(send())
        assert (task.state, task.answer, task.commit) == ("done", f"Wrote {name}.", origin.tip(task.branch))
        return task

    def follow_up():
        assert owner.sends(first.id, Prompt("Another")).is_success
        return first.id

    with mock.patch.dict("os.environ", released.variables):
        old = start_server()
        with mock.patch.dict("os.environ", TIANSHU_HOME=str(old.home), TIANSHU_SERVER_SECRET="s" * 32):
            for words in ("add-user ada", "credit ada 100", "token ada"):
                done = released.tianshu("admin", "--database", old.database_url, *words.split(), cwd=old.home)
        owner = TaskOwner(old, done.stdout.strip())
        worker = Worker(tmp_path.resolve() / "box", old.url, owner.worker_token()).start()
        stack.callback(lambda: (worker.stop(), print(worker.log.read_text())))
    first = writes("one.txt", lambda: owner.adds("Write", origin.url))
    transcript, [worktree] = owner.reads(first.id), worker.worktrees(first.id)

    old.kill()
    new = start_server()
    assert (owner.task(first.id).diff, owner.reads(first.id)) == (first.diff, transcript)
    writes("two.txt", follow_up)  # The old worker serves the new server.

    (worktree / "by-hand.txt").write_text("Mine.\n")
    until(lambda: worker.status.is_idle)
    assert worker.stop() == 0
    worker.start()
    task = writes("three.txt", follow_up)
    assert origin.files(task.branch) == ["README.md", "by-hand.txt", "one.txt", "three.txt", "two.txt"]
    assert worker.worktrees(task.id) == [worktree] and len(model.requests[-1].tool_results) == 3
    assert [row.amount < 0 for row in rows(new, ledger)].count(True) == 6
