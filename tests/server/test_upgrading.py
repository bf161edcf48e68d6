"""A database of the first release opens whole. That release's own code wrote released-0002.sql."""

import sqlite3
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext
from sqlalchemy import MetaData, create_engine, insert, select

from tests.support.workers import Owner
from tianshu_tui.server import accounts, schema

TABLES = ("accounts", "tokens", "ledger")


def contents(db):
    (found := MetaData()).reflect(db)
    return {found.tables[name]: [row._asdict() for row in db.execute(select(found.tables[name]))] for name in TABLES}


def copy_to_postgres(rows, url):
    engine = create_engine(url.replace("postgresql:", "postgresql+psycopg:"))
    with engine.begin() as db:
        config = Config(attributes={"connection": db})
        config.set_main_option("script_location", "tianshu_tui.server:migrations")
        command.upgrade(config, "0002")
        for table, its_rows in zip(contents(db), rows, strict=True):
            db.execute(insert(table), its_rows)
    engine.dispose()
    return url


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_accounts_tokens_and_the_ledger_survive_the_upgrade(kind, request, serve, tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as file:
        file.executescript(Path(__file__).with_name("released-0002.sql").read_text(encoding="utf-8"))
    engine = create_engine(url := f"sqlite:///{tmp_path}/old.db")
    with engine.connect() as db:
        before = list(contents(db).values())
    engine.dispose()
    if kind == "postgresql":
        url = copy_to_postgres(before, request.getfixturevalue("postgres").new_database())

    server = serve(url)
    ada = Owner(server, "token-of-ada")
    for old_rows, rows in zip(before, server.database.transact(contents).values(), strict=True):
        assert old_rows and old_rows == [{name: row[name] for name in old_rows[0]} for row in rows]
    assert server.database.transact(lambda db: compare_metadata(MigrationContext.configure(db), schema.metadata)) == []
    assert ada.http.get("/api/cli/account").json() == {"handle": "ada", "balance_usd": "49.750000000"}
    assert server.client("token-of-zhang").get("/api/cli/account").json()["handle"] == "张三"
    password = {"name": "ada", "password": "correct horse battery"}
    assert (browser := server.client()).post("/sign-in", data=password, headers={"Origin": server.url}).is_redirect
    assert "-$0.25" in browser.get("/credits").text
    assert ada.adds() == ada.enrols().takes().task


INVITE_WITH_THE_RELEASE = """
import pathlib, sys
from tianshu_tui.server import accounts
from tianshu_tui.server.database import Database

def invite(db):
    known, new, revoked = (accounts.add(db, name) for name in ("known", "new", "revoked"))
    accounts.link_identity(db, accounts.invite(db, known), "issuer known")
    accounts.revoke(db, revoked)
    links = [accounts.invite(db, account) for account in (known, new, revoked)]
    assert accounts.link_identity(db, links[0], "issuer known") == known
    return links

database = Database(sys.argv[1], pathlib.Path())
print(*database.transact(invite))
"""


@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_a_link_that_a_known_user_followed_before_the_upgrade_admits_nobody_else(
    kind, request, released, serve, tmp_path
):
    url = f"sqlite:///{tmp_path}/old.db" if kind == "sqlite" else request.getfixturevalue("postgres").new_database()
    invited = released.python("-c", INVITE_WITH_THE_RELEASE, url, cwd=tmp_path)
    assert invited.returncode == 0, invited.stderr
    followed, new, revoked = invited.stdout.split()
    server = serve(url)
    assert server.url  # It has upgraded the database once it listens.
    link = partial(server.database.transact, accounts.link_identity)
    assert link(followed, "issuer stranger") is None and link(followed, "issuer known").handle == "known"
    assert (link(new, "issuer new").handle, link(revoked, "issuer back").handle) == ("new", "revoked")
