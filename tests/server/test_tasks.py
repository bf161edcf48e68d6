"""The task queue, through its routes."""

import secrets
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from msgspec.json import decode

from tests.server.test_serving import admin
from tests.support.waiting import until
from tests.support.workers import HandWorker, Owner, holding, succeeded
from tianshu_tui.protocol.events import ApprovalRequested, TextStreamed
from tianshu_tui.protocol.ops import Answer, Approve, Prompt
from tianshu_tui.protocol.workers import AgentOffer, HeartbeatResponse, HeldTask
from tianshu_tui.server import accounts, tokens

ASKING = ApprovalRequested("r1", "shell", "make", "It runs a command.")


@pytest.fixture(params=["sqlite", "postgresql"])
def replicas(request, serve):
    """Starts the owner's replica and the workers'. With SQLite they are one."""

    def start_replicas(**settings):
        if request.param == "sqlite":
            return [serve(server=settings)] * 2
        database = request.getfixturevalue("postgres").new_database()
        return [serve(database, server=settings) for _ in range(2)]

    return start_replicas


def test_a_task_wakes_an_idle_worker_is_approved_once_and_is_followed_up(replicas):
    near, far = replicas(leaseSeconds=3600)  # So that only a bell ends a poll.
    ada = Owner(near, near.add_user("ada"))
    worker, idle = (Owner(far, ada.token).enrols(name) for name in ("box", "idle"))
    with ThreadPoolExecutor() as pool:
        poll = pool.submit(worker.beats)
        until(lambda: ada.http.get("/api/workers").json()[0]["online"])
        task = ada.adds("Fix\0 it", "https://ada:hunter2@git.example/app.git")
        (lease,) = poll.result().leases
        assert (lease.request.prompt, lease.branch) == ("Fix\0 it", f"tianshu/{task}")
        assert "hunter2" in lease.request.repo

        succeeded(worker.reports(lease, TextStreamed("a")))
        succeeded(worker.reports(lease, TextStreamed("a"), ASKING))
        assert worker.reports(lease, TextStreamed("gap"), first=9).status_code == 422
        assert ada.task(task).state == "waiting"
        poll = pool.submit(worker.beats, holding(lease))
        answers = [Answer("r1", "yes"), Approve("r1", "allow"), Approve("r1", "skip")]
        assert [ada.sends(task, answer).status_code for answer in answers] == [409, 204, 409]
        assert [sent.op for sent in poll.result().ops] == [Approve("r1", "allow")]

    for _ in range(2):
        succeeded(worker.finishes(lease, first=3, base="b", commit="c", pushed=True, diff="+x", ops_seen=1))
    shown = ada.task(task)
    assert (shown.state, shown.diff, shown.worker, shown.is_open) == ("done", "+x", "box", True)
    assert [listed["repo"] for listed in ada.http.get("/api/tasks").json()] == ["https://git.example/app.git"]

    with ada.watching(task, after=1) as events:
        kinds = ["text_streamed", "approval_requested", "request_withdrawn", "task_ended"]
        assert [next(events)["type"] for _ in kinds] == kinds
        succeeded(ada.sends(task, Prompt("Test it")))
        other = ada.adds("Another")
        assert idle.takes().task == other
        again = worker.takes(HeldTask(task, 0))
        assert (again.request.prompt, again.commit, again.earlier) == ("Test it", "c", (("Fix\0 it", "Done."),))
        assert next(events) == {"type": "task_began", "worker": "box", "attempt": 1}

        assert ada.http.delete(f"/api/tasks/{task}").status_code == 409
        succeeded(ada.http.post(f"/api/tasks/{task}/cancel"))
        assert worker.beats(holding(again)).lost == (task,)
        assert worker.finishes(again).status_code == ada.sends(task, Prompt("More")).status_code == 409
        assert (ada.task(task).state, ada.task(task).diff) == ("cancelled", "+x")
        assert next(events)["state"] == "cancelled"
        succeeded(ada.http.delete(f"/api/tasks/{task}"))
        assert list(events) == []
    assert worker.beats(HeldTask(task, 0)).closed == (task,)
    for nothing in (task, "%00"):
        assert ada.http.get(f"/api/tasks/{nothing}").status_code == 404
    assert near.log.read_text() == f"Listening on {near.url}\n"


def test_a_worker_that_wakes_after_its_lease_ran_out_is_heard_only_if_nobody_took_over(replicas):
    near, far = replicas(leaseSeconds=0.3)
    ada = Owner(near, near.add_user("ada"))
    sleeper, other = ada.enrols("sleeper"), Owner(far, ada.token).enrols("other")
    task = ada.adds()
    lease = sleeper.takes()
    until(lambda: ada.task(task).state == "queued")
    succeeded(sleeper.finishes(lease))

    task = ada.adds("Begin")
    stale = sleeper.takes()
    succeeded(sleeper.reports(stale, ASKING))
    succeeded(ada.sends(task, Prompt("Steer")))
    fresh = other.takes()
    assert (fresh.number, fresh.request.prompt) == (2, "Begin\n\nSteer")
    assert [far.client(it.token).get("/api/cli/models").status_code for it in (stale, fresh)] == [401, 200]
    assert sleeper.beats(holding(stale)).lost == (task,)
    assert sleeper.finishes(stale, "Stale", first=2).status_code == 409
    assert ada.sends(task, Approve("r1", "allow")).status_code == 409

    assert sleeper.takes().number == 3


def test_racing_workers_results_and_cancels_leave_each_task_one_result(replicas):
    near, far = replicas(leaseSeconds=3600)
    ada = Owner(near, near.add_user("ada"))
    workers = [Owner(server, ada.token).enrols() for server in (near, far) * 2]
    tasks = [ada.adds() for _ in range(20)]
    together = threading.Barrier(3)

    def race(action, *arguments):
        together.wait()
        return action(*arguments).status_code

    with ThreadPoolExecutor(4) as pool:
        taken = list(pool.map(lambda worker: worker.beats(room=5).leases, workers))
        assert sorted(lease.task for leases in taken for lease in leases) == sorted(tasks)
        for worker, leases in zip(workers, taken, strict=True):
            copy = HandWorker(far, worker.name, worker.secret)
            for lease in leases:
                cancel = (ada.http.post, f"/api/tasks/{lease.task}/cancel")
                racers = [pool.submit(race, *it) for it in (cancel, (worker.finishes, lease), (copy.finishes, lease))]
                outcome = [racer.result() for racer in racers]
                task = ada.task(lease.task)
                assert (task.state, outcome) in (("cancelled", [204, 409, 409]), ("done", [409, 204, 204]))
                assert task.last_event == 2


def test_a_second_process_with_a_worker_s_secret_takes_over_at_once_and_the_first_is_told(serve):
    server = serve(server={"leaseSeconds": 3600})
    ada = Owner(server, server.add_user("ada"))
    first = ada.enrols()
    finished, crashed = ada.adds(), ada.adds()
    leases = first.beats(room=2).leases
    assert [lease.number for lease in first.beats(room=2).leases] == [1, 1]  # As if the answer had gone astray.

    second = HandWorker(server, first.name, first.secret)
    again = second.takes(holding(leases[0]))
    assert (again.task, again.number) == (crashed, 2)
    assert "Another process" in first.calls(*map(holding, leases)).json()["detail"]
    assert first.finishes(leases[1]).status_code == 409
    succeeded(second.finishes(leases[0]))
    assert ada.task(finished).state == "done"


def test_a_restarted_server_gives_its_workers_a_lease_of_grace(serve):
    server = serve(server={"leaseSeconds": 0.2})
    ada = Owner(server, server.add_user("ada"))
    task, worker = ada.adds(), ada.enrols()
    worker.takes()
    until(lambda: ada.task(task).state == "queued")
    server.kill()

    ada = Owner(serve(server={"leaseSeconds": 3600}), ada.token)
    newer = ada.adds(), ada.adds(agent="codex")
    assert [lease.task for lease in ada.enrols().beats(room=9).leases] == [newer[0]]
    assert ada.enrols().takes(agents=(AgentOffer("codex"),)).task == newer[1]
    assert ada.task(task).state == "running"


def test_a_replica_outlives_its_connections_and_answers_its_polls_as_it_stops(serve, postgres):
    database = postgres.new_database()
    near, far = (serve(database, server={"leaseSeconds": 3600}) for _ in range(2))
    ada = Owner(near, near.add_user("ada"))
    worker = Owner(far, ada.token).enrols()

    def polling(pool, *holdings):
        before = ada.http.get("/api/workers").json()
        poll = pool.submit(worker.beats, *holdings)
        until(lambda: ada.http.get("/api/workers").json() != before)
        return poll

    with ThreadPoolExecutor() as pool:
        poll = polling(pool)
        listeners = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE starts_with(query, 'LISTEN')"
        until(lambda: near.database.transact(lambda db: db.exec_driver_sql(listeners).all()))
        task = ada.adds()
        (lease,) = poll.result().leases
        assert lease.task == task

        poll = polling(pool, holding(lease))
        far.process.terminate()
        assert poll.result() == HeartbeatResponse(3600)
    far.process.wait()
    assert far.log.read_text() == f"Listening on {far.url}\n"


def mcp_token(server, name):
    return admin("--database", server.database_url, "mcp-token", name).strip()


def test_a_new_password_removes_the_workers_that_the_old_one_could_have_added(serve):
    server = serve()
    ada, statuses = Owner(server, server.add_user("ada")), []
    worker, account = ada.enrols(), server.database.transact(accounts.named, "ada")
    for password in ("her first password", "her second password"):
        link = f"/welcome?invitation={server.database.transact(accounts.invite, account)}"
        assert server.client().post(link, data={"password": password}, headers={"Origin": server.url}).is_redirect
        statuses.append(worker.calls(is_first=True).status_code)
    assert (statuses, ada.http.get("/api/workers").json()) == ([200, 401], [])


def test_a_worker_token_works_once_and_revoking_ends_workers_leases_and_streams(replicas):
    near, far = replicas(leaseSeconds=3600)
    ada = Owner(near, near.add_user("ada"))
    one_time = far.client(admin("--database", near.database_url, "worker-token", "ada").strip())
    ours, theirs = ({"name": "box", "secret": secrets.token_hex(32)} for _ in range(2))
    assert [one_time.post("/api/worker/enrol", json=it).status_code for it in (ours, ours, theirs)] == [204, 204, 401]
    worker, task = HandWorker(far, "box", ours["secret"]), ada.adds()
    assert "tianshu update" in worker.calls(protocol=0).json()["detail"]
    lease = worker.takes()

    with ThreadPoolExecutor() as pool:
        poll = pool.submit(worker.calls, holding(lease))
        succeeded(ada.http.delete(f"/api/workers/{ada.http.get('/api/workers').json()[0]['id']}"))
        assert poll.result().status_code == far.client(lease.token).get("/api/cli/models").status_code == 401

    worker, unused = ada.enrols(), ada.worker_token()
    lease = worker.takes()
    with ada.watching(task, after=1) as events:
        assert next(events) == {"type": "task_began", "worker": "box", "attempt": 1}
        admin("--database", near.database_url, "revoke", "ada")
        assert worker.calls().status_code == far.client(lease.token).get("/api/cli/models").status_code == 401
        assert far.client(unused).post("/api/worker/enrol", json=theirs).status_code == 401
        ada = Owner(near, admin("--database", near.database_url, "token", "ada").strip())
        assert (ada.http.get("/api/workers").json(), ada.task(task).state) == ([], "queued")
        succeeded(ada.http.post(f"/api/tasks/{task}/cancel"))
        assert list(events) == []


def test_each_secret_opens_only_its_own_routes_and_nobody_sees_another_s_task(serve):
    server = serve()
    ada, bob = (Owner(server, server.add_user(name)) for name in ("ada", "bob"))
    worker, task, own = ada.enrols(), ada.adds(), bob.adds()
    stranger, lease = bob.enrols(), worker.takes()
    assert [it.task for it in stranger.beats(room=9).leases] == [own]
    orders = decode(stranger.calls(holding(lease), room=0).content, type=HeartbeatResponse)
    assert (orders.lost, stranger.finishes(lease).status_code) == ((task,), 409)
    for method, path in ("GET", ""), ("GET", "/events"), ("POST", "/cancel"), ("POST", "/close"), ("DELETE", ""):
        assert bob.http.request(method, f"/api/tasks/{task}{path}").status_code == 404
    assert bob.http.post(f"/api/tasks/{task}/terminal").status_code == 404
    terminal_ticket = ada.http.post(f"/api/tasks/{task}/terminal").json()["ticket"]
    assert bob.sends(task, Prompt("Mine now")).status_code == 404
    assert bob.http.delete(f"/api/workers/{ada.http.get('/api/workers').json()[0]['id']}").status_code == 404
    assert [listed["id"] for listed in bob.http.get("/api/tasks").json()] == [own]

    browser = server.client()
    account = server.database.transact(accounts.named, "ada")
    browser.cookies["tianshu"] = server.database.transact(tokens.issue, "browser", account.id, 600)
    paths = ["/api/tasks", "/api/workers", "/api/cli/models", "/api/worker/heartbeat", "/api/worker/enrol", "/mcp"]
    opened = {
        ada.token: ["/api/tasks", "/api/workers", "/api/cli/models"],
        mcp_token(server, "ada"): ["/mcp"],
        lease.token: ["/api/cli/models"],
        worker.secret: ["/api/worker/heartbeat"],
        ada.worker_token(): ["/api/worker/enrol"],
        browser.cookies["tianshu"]: [],
        terminal_ticket: [],
    }
    assert [path for path in paths if browser.get(path).status_code != 401] == ["/api/tasks", "/api/workers"]
    for secret, expected in opened.items():
        assert [path for path in paths if server.client(secret).get(path).status_code != 401] == expected
        as_cookie = server.client().get("/api/tasks", headers={"Cookie": f"tianshu={secret}"})
        assert as_cookie.is_success == (secret == browser.cookies["tianshu"])
    for origin, status in ({}, 403), ({"Origin": "https://page.example"}, 403), ({"Origin": server.url}, 204):
        assert browser.post(f"/api/tasks/{task}/cancel", headers=origin).status_code == status


def test_a_chatty_task_throttles_neither_another_nor_its_worker_nor_its_owner(serve):
    server = serve(server={"requestsPerMinute": 8})
    ada = Owner(server, server.add_user("ada"))
    worker, _, _ = ada.enrols(), ada.adds(), ada.adds()
    chatty, quiet = worker.beats(room=2).leases
    for ask in (worker.reports, lambda lease: server.client(lease.token).get("/api/cli/models")):
        assert [ask(chatty).status_code for _ in range(9)][-1] == 429
        succeeded(ask(quiet))
    assert worker.beats(HeldTask("gone", 0)).closed
    assert ada.task(quiet.task).state == "running"


def test_an_ended_task_is_deleted_from_a_terminal(serve, tianshu, monkeypatch):
    server = serve()
    ada = Owner(server, server.add_user("ada"))
    monkeypatch.setenv("TIANSHU_URL", server.url)
    monkeypatch.setenv("TIANSHU_TOKEN", ada.token)
    task = ada.adds()
    assert "or cancel it" in tianshu("task", "delete", task).stderr
    succeeded(ada.http.post(f"/api/tasks/{task}/cancel"))
    assert (tianshu("task", "delete", task).returncode, ada.http.get("/api/tasks").json()) == (0, [])


def test_a_mistaken_task_is_refused_with_its_cause(serve):
    server = serve()
    ada = Owner(server, server.add_user("ada"))
    mistakes = [
        ({"repo": "--upload-pack=x"}, "hyphen"),
        ({"repo": "ext::sh"}, "https, ssh"),
        ({"repo": " "}, "https, ssh"),
        ({"base": "a\0b"}, "control character"),
        ({"prompt": " \n"}, "empty"),
        ({"prompt": "x" * 200_001}, "200,000"),
        ({"agent": "gpt"}, "agent"),
    ]
    for mistake, cause in mistakes:
        assert cause in ada.http.post("/api/tasks", json={"repo": "/a", "prompt": "Go", **mistake}).json()["detail"]
    shown = {
        " ssh://git:pw@host:22/a.git\n": "ssh://git@host:22/a.git",
        "https://token@host/a.git": "https://host/a.git",
        "https://me:p/w@x@host/a.git": "https://host/a.git",
        "https://me:12/34@host/a.git": "https://host/a.git",
        "git@host:a.git": "git@host:a.git",
    }
    ids = [ada.adds(repo=repo) for repo in shown]
    assert [ada.task(task).repo for task in ids] == list(shown.values())
    assert [it["id"] for it in ada.http.get("/api/tasks", params={"before": ids[3], "limit": 2}).json()] == ids[2:0:-1]
