"""Connections that drop, and replicas that die."""

import threading
import time

from sqlalchemy import update

from tests.remote.team import Balancer, replica, rows
from tests.support.model import Scripted, call, say
from tests.support.waiting import soon
from tianshu_tui.protocol.entries import Reply, TurnEnded
from tianshu_tui.protocol.events import ApprovalRequested, RetryScheduled, TextStreamed
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Approve
from tianshu_tui.protocol.remote import KEY_HEADER
from tianshu_tui.server import mailbox as letters
from tianshu_tui.server.schema import mailbox, turns


def streamed(user):
    return "".join(event.text for event in user.saw(TextStreamed))


async def test_after_drops_each_missed_event_arrives_once_and_the_approval_still_waits(
    server, sign_in, model, start, project
):
    hold = threading.Event()

    def words(*pieces):
        for piece in pieces:
            yield {"choices": [{"delta": {"content": piece}}]}
            hold.wait()
        yield {"choices": [{"delta": {}, "finish_reason": "stop"}]}

    model.will(call("bash", command="echo ran >> count"), Scripted(events=words("One, ", "two, ", "three.")))
    async with Balancer(server) as balancer:
        member = sign_in(server, url=balancer.url)
        (user := start(Mode.DEFAULT)).types("Count")
        approval = await user.sees(ApprovalRequested)
        balancer.drop_connections()
        user.does(Approve(approval.request_id, "allow"))
        user.does(Approve(approval.request_id, "allow"))
        await soon(lambda: len(model.requests) == 2)
        hold.set()
        await user.waits()
        assert streamed(user) == "One, two, three."

        hold.clear()
        model.will(Scripted(events=words(" Four, ", "five.")))
        user.types("Go on")
        await user.sees(TextStreamed)
        balancer.drop_connections()
        hold.set()
        await user.waits()
    assert streamed(user) == "One, two, three. Four, five."
    assert (len(user.saw(ApprovalRequested)), (project / "count").read_text()) == (1, "ran\n")
    assert len(member.charges) == len(model.requests) == 3


async def test_a_turn_on_postgres_survives_a_drop_and_a_killed_replica_and_leaves_no_plaintext(
    postgres, tmp_path, sign_in, model, start, project
):
    database, hold = postgres.new_database(), threading.Event()
    first, second = (replica(tmp_path / name, model, database) for name in ("first", "second"))
    steps = [call("bash", command=f"echo confidential{n} >> count") for n in range(4)]
    model.will(*steps[:3], say("Never finished", hold=hold), steps[3], say("Done."))
    try:
        async with Balancer(first, second) as balancer:
            member = sign_in(second, url=balancer.url)
            (user := start(Mode.DEFAULT)).types("A confidential prompt")
            await user.decides("allow")  # The stream holds one connection, so this result takes the other replica.

            approval = await user.sees(ApprovalRequested)
            dump = postgres.dump(database)
            key = b"".join(balancer.sent).partition(f"{KEY_HEADER}: ".encode())[2][:64].decode()
            (letter,) = rows(second, mailbox)
            assert letter.sealed.hex() in dump
            for secret in ("confidential", key, member.token):
                assert secret not in dump and secret.encode().hex() not in dump
            balancer.replicas = [first]
            balancer.drop_connections()
            user.does(Approve(approval.request_id, "allow"))

            await user.decides("allow")
            await soon(lambda: len(model.requests) == 4)
            balancer.replicas = [second]
            first.kill()
            await user.decides("allow")
            await user.waits()
            await soon(lambda: not rows(second, mailbox))
        assert (user.saw(Reply)[-1].text, user.saw(TurnEnded)[-1].outcome) == ("Done.", "done")
        assert (project / "count").read_text().split() == [f"confidential{n}" for n in range(4)]
        assert (len(model.requests), len(member.charges), model.prefix_breaks) == (6, 5, 0)
        assert "confidential" not in first.log.read_text() + second.log.read_text()
    finally:
        hold.set()
        first.kill()
        second.kill()


async def test_a_turn_outlasts_a_restart_of_its_only_replica(tmp_path, sign_in, model, start):
    servers, hold = [replica(tmp_path / "server", model)], threading.Event()
    model.will(say("Never finished", hold=hold), say("Done."))
    try:
        member = sign_in(servers[0])
        (user := start()).types("Talk")
        await user.sees(TextStreamed)
        servers[0].process.terminate()
        await user.sees(RetryScheduled)
        await soon(lambda: servers[0].process.poll() is not None)
        servers.append(replica(tmp_path / "server", model, port=int(servers[0].url.rpartition(":")[2])))
        await user.waits()
        assert (user.saw(Reply)[-1].text, len(member.charges)) == ("Done.", 1)
        assert "ERROR" not in servers[0].log.read_text()
    finally:
        hold.set()
        for server in servers:
            server.kill()


def test_a_holder_that_wakes_after_its_lease_delivers_nothing_and_abandoned_letters_expire(server):
    box, transact = letters.MailboxKey(0, "session", bytes(32)), server.database.transact

    def lease_ended(at):
        transact(lambda db: db.execute(update(turns).filter_by(address=box.address).values(lease_until=at)))

    assert transact(letters.claim, box, "sleeper", 1, 1e12)
    assert not transact(letters.claim, box, "rival", 2, 1e12)
    lease_ended(time.time() - 1)
    assert transact(letters.claim, box, "heir", 1, 1e12)
    assert not transact(letters.deliver, box, "sleeper", b"late")
    assert transact(letters.deliver, box, "heir", b"reply")
    transact(letters.expire)
    assert box.decrypt(transact(letters.find_turn, box).sealed) == b"reply"
    lease_ended(time.time() - letters.ABANDONED_SECONDS - 1)
    transact(letters.expire)
    assert box.address not in {row.address for table in (turns, mailbox) for row in rows(server, table)}
