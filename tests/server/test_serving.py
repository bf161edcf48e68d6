"""Starting a server, its guard and its `admin` commands."""

import logging
import socket
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

import psutil
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from click.testing import CliRunner

from tianshu_tui.cli import admin as admin_command
from tianshu_tui.cli import serve as serve_command
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.server import schema
from tianshu_tui.server.guard import MAX_API_BYTES
from tianshu_tui.server.logs import RedactingFormatter


def run(module, *arguments):
    return CliRunner().invoke(module.command, arguments, catch_exceptions=False).stdout


def admin(*arguments):
    return run(admin_command, *arguments)


def test_replicas_that_start_together_share_one_new_database(serve, postgres):
    database = postgres.new_database()
    replicas = [serve(database), serve(database)]
    admin("--database", database, "add-user", "Ada")
    assert admin("--database", database, "credit", "ada", "12.50") == "ada has $12.50.\n"
    token = admin("--database", database, "token", "ada").removesuffix("\n")

    for replica in replicas:
        assert replica.client().get("/health").json()["status"] == "ok"
        assert replica.client(token).get("/api/cli/account").json()["balance_usd"] == "12.500000000"
    assert token not in postgres.dump(database)
    assert (
        replicas[0].database.transact(lambda db: compare_metadata(MigrationContext.configure(db), schema.metadata))
        == []
    )

    admin("--database", database, "revoke", "ada")
    assert replicas[0].client(token).get("/api/cli/account").status_code == 401

    postgres.drop(database)
    assert replicas[1].client().get("/health").status_code == 503


def test_a_new_server_listens_on_loopback_and_refuses_strangers_web_pages_floods_and_bulk(serve):
    server = serve(server={"requestsPerMinute": 5})
    port = int(server.url.rpartition(":")[2])
    ada, bob = server.add_user("ada"), server.add_user("bob")
    sockets = psutil.Process(server.process.pid).net_connections()
    assert [tuple(it.laddr) for it in sockets if it.status == "LISTEN"] == [("127.0.0.1", port)]
    assert (server.home / "server.db").stat().st_mode & 0o077 == 0

    stranger, member = server.client(), server.client(ada)
    described = stranger.get("/openapi.json").json()["paths"]
    for path in {path for path in described if path.startswith("/api/")} - {"/api/cli/config"}:
        for method in described[path]:
            assert stranger.request(method, path).status_code == 401
            assert stranger.request(method, path, headers={"Authorization": "Bearer tsu_wrong"}).status_code == 401
            assert member.request(method, path, headers={"Origin": "https://page.example"}).status_code == 403
    assert member.get("/api/cli/account", headers={"Origin": "null"}).status_code == 403
    for host in (f"page.example:{port}", "[page", "127.0.0.1.page.example"):
        assert member.get("/api/cli/account", headers={"Host": host}).status_code == 403
    assert "GET /api/cli/account" in stranger.get("/docs").text

    with closing(HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        announced = {"Authorization": f"Bearer {bob}", "Content-Length": str(MAX_API_BYTES + 1)}
        connection.request("POST", "/api/cli/account", headers=announced)
        assert connection.getresponse().status == 413  # With no byte of the body sent.
    form = {"Content-Type": "application/x-www-form-urlencoded"}
    assert stranger.post("/oauth/token", content=iter([b"a" * 10_000] * 2), headers=form).status_code == 413

    answers = [member.get("/api/cli/account") for _ in range(6)]
    assert [answer.status_code for answer in answers] == [200] * 5 + [429]
    assert 1 <= int(answers[-1].headers["Retry-After"]) <= 60
    assert server.client(bob).get("/api/cli/account").json()["handle"] == "bob"
    assert server.log.read_text() == f"Listening on {server.url}\n"


def test_a_server_that_cannot_start_says_why(configure, tmp_path):
    with pytest.raises(TianshuError, match="Plain HTTP is refused except on loopback"):
        run(serve_command, "--host", "0.0.0.0", "--port", "0")
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(TianshuError, match="Change --host or --port"):
        run(serve_command, "--port", str(taken.getsockname()[1]))
    with pytest.raises(TianshuError, match="Give --database as") as refusal:
        run(serve_command, "--database", "mysql://me:hunter2@127.0.0.1/db")
    assert "hunter2" not in str(refusal.value)
    (tmp_path / "notes.txt").write_text("These are my notes, and no database. " * 9)
    with pytest.raises(TianshuError, match="file is not a database"):
        run(serve_command, "--database", f"sqlite:///{tmp_path}/notes.txt")
    for default, cause in [("deepseek/next-year", "has no price"), ("depseek", "no provider or model named")]:
        configure(provider={"default": default})
        with pytest.raises(TianshuError, match=cause):
            run(serve_command, "--port", "0")
    configure(server={"publicUrl": "http://team.example"})
    with pytest.raises(TianshuError, match="Plain HTTP is refused except on loopback"):
        run(serve_command)


def run_without(package, *arguments):
    script = f"import sys; sys.modules['{package}'] = None; from tianshu_tui.cli import main; main()"
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("package", ["fastapi", "alembic", "psycopg"])
def test_without_the_extra_the_server_names_the_fix(package):
    done = run_without(package, "serve", "--port", "0")
    assert done.returncode == 1
    assert 'pip install ".[server]"' in done.stderr


def test_an_operator_s_slips_change_nothing():
    assert "/welcome?invitation=" in admin("add-user", "张三")
    slips = {
        ("add-user", "张三"): "already a user",
        ("add-user", "<b>two words"): "A name has",
        ("token", "nobody"): "There is no user nobody",
        **{("credit", "张三", amount): "not an amount" for amount in ("1,000", "nan", "1e30", "0.0000000001", "")},
    }
    for arguments, problem in slips.items():
        with pytest.raises(TianshuError, match=problem):
            admin(*arguments)
    assert admin("credit", "张三", "$0.30") == "张三 has $0.30.\n"
    assert admin("credit", "张三", "-0.1") == "张三 has $0.20.\n"


def test_a_crash_is_logged_without_what_it_quotes():
    prompt = "my secret prompt"
    with pytest.raises(ExceptionGroup) as crash:
        raise ExceptionGroup(prompt, [KeyError(prompt)])
    fields = {"msg": f"Task failed\nfuture: {prompt}", "exc_info": (crash.type, crash.value, crash.tb)}
    logged = RedactingFormatter().format(logging.makeLogRecord(fields))
    assert "KeyError" in logged and "test_serving.py" in logged
    assert prompt not in logged
