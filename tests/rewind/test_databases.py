"""The files of an SQLite database go back together, or stay together."""

import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from tests.rewind.disk import run
from tests.support.files import commit

SET_UP = """pragma journal_mode=wal; create table old(a); create table mine(a);
with n(i) as (select 1 union all select i + 1 from n limit 3000) insert into old select * from n;"""
CLEAR = run(f"{sys.executable} sql.py dev.db 'delete from old'")


@pytest.fixture(autouse=True)
def repository(project):
    script = "import sqlite3, sys\nsqlite3.connect(sys.argv[1]).executescript(sys.argv[2])\n"
    commit(project, {".gitignore": "*.db*\n", "sql.py": script})


def program(project, sql, ending):
    code = f"import os, sqlite3; c = sqlite3.connect('dev.db'); c.executescript({sql!r}); print(flush=True); {ending}"
    return subprocess.Popen([sys.executable, "-c", code], cwd=project, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def rows(project):
    with closing(sqlite3.connect(project / "dev.db")) as database:
        assert database.execute("pragma integrity_check").fetchall() == [("ok",)]
        return [database.execute(f"select count(*) from {table}").fetchone()[0] for table in ("old", "mine")]


@pytest.mark.parametrize("command, expected", [("/rollback", [0, 1]), ("/rollback all", [3000, 0])])
async def test_a_later_write_ahead_log_is_never_left_beside_an_older_database(start, turn, project, command, expected):
    program(project, SET_UP, "c.close()").communicate()
    await turn(user := start(attended=False), "Clear", CLEAR)
    program(project, "insert into mine values(zeroblob(20000))", "os._exit(0)").communicate()

    await user.asks(command)

    assert rows(project) == expected
    assert "dev.db." in user.announcements and "dev.db-" not in user.announcements


async def test_a_database_can_go_back_once_its_program_has_stopped(start, turn, project):
    with program(project, SET_UP, "input(); c.close()") as server:
        server.stdout.readline()
        await turn(user := start(attended=False), "Clear", CLEAR)
        await user.asks("/rollback all")
        assert "a running program has it open: dev.db." in user.announcements
        server.communicate(b"\n")
    assert rows(project) == [0, 0]

    await user.asks("/rollback all")

    assert rows(project) == [3000, 0]
