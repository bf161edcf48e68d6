"""Revoking a user or a worker stops what it has under way."""

import threading

import pytest

from tests.remote.team import rows
from tests.remote.terminal import SESSION, first_step
from tests.support.model import say
from tests.support.workers import Owner
from tianshu_tui.protocol.entries import TurnEnded
from tianshu_tui.protocol.events import TextStreamed
from tianshu_tui.protocol.remote import KEY_HEADER
from tianshu_tui.server import accounts
from tianshu_tui.server.schema import ledger

WRITES = [("write_file", {"path": "a.txt", "content": "x"})]


@pytest.fixture
def hold():
    yield (event := threading.Event())
    event.set()


@pytest.mark.parametrize("answer_ends", [False, True])
async def test_a_revoked_users_answer_stops_and_its_call_never_runs(
    server, member, model, start, project, hold, answer_ends
):
    model.will(say("A long answer", hold=hold, calls=WRITES))
    (user := start()).types("Write")
    await user.sees(TextStreamed)
    account = server.database.transact(accounts.named, member.name)
    server.database.transact(accounts.revoke, account)
    if answer_ends:
        hold.set()
    await user.waits()

    assert "401" in user.saw(TurnEnded)[-1].reason and not (project / "a.txt").exists()
    (charge,) = (row for row in rows(server, ledger) if row.account_id == account.id and row.model)
    assert answer_ends or charge.estimated


def test_a_removed_workers_answer_stops_though_another_worker_takes_its_task(server, member, model, hold):
    model.will(say("A long answer", hold=hold, calls=WRITES))
    owner = Owner(server, member.token)
    owner.adds()
    lease = owner.enrols().takes()
    (removed,), heir = owner.http.get("/api/workers").json(), owner.enrols()
    request = {"content": first_step(), "headers": {KEY_HEADER: "0" * 64}}
    with server.client(lease.token).stream("POST", f"{SESSION}/turn", **request) as answer:
        next(lines := answer.iter_lines())
        owner.http.delete(f"/api/workers/{removed['id']}").raise_for_status()
        assert heir.takes().task == lease.task
        assert "wanted" not in "".join(lines)
    assert len(member.charges) == 1
