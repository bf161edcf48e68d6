"""What a route can ask for: the replica that it runs in, and the account that calls."""

from typing import Annotated

from fastapi import Depends
from fastapi.requests import HTTPConnection

from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.settings import Settings
from tianshu_tui.server.accounts import Account
from tianshu_tui.server.database import Database
from tianshu_tui.server.tasks.term import Term
from tianshu_tui.server.tokens import Token


class Replica(Value):
    paths: Paths
    settings: Settings
    database: Database

    @property
    def term(self) -> Term:
        return Term(self.settings.server.lease_seconds, self.database.steady_since)


async def _replica(request: HTTPConnection) -> Replica:
    replica: Replica = request.app.state.replica
    return replica


async def _caller(request: HTTPConnection) -> Account:
    account: Account = request.state.account
    return account


async def _bearer(request: HTTPConnection) -> Token:
    token: Token = request.state.token
    return token


async def _origin(request: HTTPConnection) -> str:
    origin: str = request.state.origin
    return origin


Here = Annotated[Replica, Depends(_replica)]
Caller = Annotated[Account, Depends(_caller)]  # Under /api/, where the guard has checked the token.
Bearer = Annotated[Token, Depends(_bearer)]  # That token. Under /api/worker/, its family is the worker's id.
Origin = Annotated[str, Depends(_origin)]  # The server's address, as its users know it.
