"""Many turns of one account at once."""

import threading
from contextlib import aclosing

from sqlalchemy import insert

from tests.remote.team import Member, replica
from tests.remote.terminal import SESSION, first_step, terminal_of
from tests.support.model import say, stream
from tests.support.waiting import soon, until
from tianshu_tui.server import active_turns
from tianshu_tui.server.database import Database
from tianshu_tui.server.schema import turns


def post_a_turn(member):
    with (terminal := terminal_of(member)).stream("POST", f"{SESSION}/turn", content=first_step()) as response:
        assert response.status_code == 200
    return terminal


def last_event(terminal):
    return until(lambda: terminal.get(f"{SESSION}/pending").json()["events"])[-1]


def test_turns_at_once_overdraw_by_one_request_at_most(model, tmp_path):
    all_posted = threading.Event()

    def longest_reply(request):
        all_posted.wait(30)
        usage = {"prompt_tokens": 10, "completion_tokens": 12_800}  # $0.0256
        return stream({"choices": [{"delta": {"content": "Hi"}, "finish_reason": "stop"}], "usage": usage}, "[DONE]")

    model.otherwise = longest_reply
    server = replica(tmp_path / "server", model, minimumUsd=0)
    try:
        member = Member(server, usd=0.06)
        terminals = [post_a_turn(member) for _ in range(8)]
        until(lambda: len(model.requests) >= 3)  # As many as the balance covers go at once.
        all_posted.set()

        assert sorted(last_event(one).get("fault", "") for one in terminals) == [""] * 3 + ["balance"] * 5
        assert len(member.charges) == len(model.requests) == 3
    finally:
        server.kill()


def test_requests_that_the_balance_cannot_cover_together_take_turns_and_open_turns_have_a_limit(model, tmp_path):
    hold = threading.Event()
    model.otherwise = lambda request: say("Hi", hold=hold)
    server = replica(tmp_path / "server", model, minimumUsd=0, openTurns=4)
    try:
        member = Member(server, usd=0.01)
        terminals = [post_a_turn(member) for _ in range(4)]
        refusal = terminal_of(member).post(f"{SESSION}/turn", content=first_step())
        assert (refusal.status_code, "server.openTurns" in refusal.text) == (403, True)
        until(lambda: model.requests)
        assert len(model.requests) == 1

        terminals.pop(0).delete(f"{SESSION}/turn")  # Stopping a request gives its share back.
        until(lambda: len(model.requests) == 2)
        hold.set()
        assert [last_event(one)["type"] for one in terminals] == ["step_ended"] * 3
        assert last_event(post_a_turn(member))["type"] == "step_ended"
    finally:
        server.kill()


async def test_abandoned_turns_are_still_cleared_away_after_the_database_has_failed(home, monkeypatch):
    monkeypatch.setattr(active_turns, "SWEEP_SECONDS", 0.01)
    database = Database(None, home)
    abandoned = {"address": "a", "holder": "", "lease_until": 0, "deadline": 0, "step": 1, "busy": False}
    database.transact(lambda db: db.execute(insert(turns), abandoned))
    database.transact(lambda db: db.exec_driver_sql("ALTER TABLE turns RENAME TO away"))
    healthy_since = database.healthy_since

    async with aclosing(active_turns.ActiveTurns(database, open_turns=1)):
        await soon(lambda: database.healthy_since > healthy_since)
        database.transact(lambda db: db.exec_driver_sql("ALTER TABLE away RENAME TO turns"))
        await soon(lambda: not database.transact(lambda db: db.execute(turns.select()).all()))
    database.engine.dispose()
