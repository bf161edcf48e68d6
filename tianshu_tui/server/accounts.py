"""Who may use the server."""

import re

from sqlalchemy import Connection, select

from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.values import Value
from tianshu_tui.server.database import insert_once
from tianshu_tui.server.schema import accounts

HANDLE = re.compile(r"\w[\w.@+-]{0,99}")


class Account(Value):
    id: int
    handle: str


def add(db: Connection, name: str) -> Account:
    if not HANDLE.fullmatch(handle := handle_of(name)):
        raise TianshuError("A name has up to 100 letters, digits and the signs . _ @ + -, and starts with no sign.")
    if not insert_once(db, accounts, handle=handle, balance=0):
        raise TianshuError(f"There is already a user {handle}.")
    return named(db, handle)


def named(db: Connection, name: str) -> Account:
    if row := db.execute(select(accounts.c.id, accounts.c.handle).filter_by(handle=handle_of(name))).first():
        return Account(*row)
    raise TianshuError(f"There is no user {name}. Check --database, or add one with `tianshu admin add-user`.")


def handle_of(name: str) -> str:
    return name.strip().lower()
