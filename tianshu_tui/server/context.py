"""The FastAPI dependencies that routes declare: the replica, the caller, its token and the server's origin."""

from typing import Annotated, cast

from fastapi import Depends
from fastapi.requests import HTTPConnection

from tianshu_tui.base.values import Value
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.settings import Settings
from tianshu_tui.server.accounts import Account
from tianshu_tui.server.database import Database
from tianshu_tui.server.tasks.lease_clock import LeaseClock
from tianshu_tui.server.tokens import Token


class Replica(Value):
    paths: Paths
    settings: Settings
    database: Database

    @property
    def clock(self) -> LeaseClock:
        return LeaseClock(self.settings.server.lease_seconds, self.database.healthy_since)


async def _replica(request: HTTPConnection) -> Replica:
    return cast(Replica, request.app.state.replica)


async def _caller(request: HTTPConnection) -> Account:
    return cast(Account, request.state.account)


async def _bearer(request: HTTPConnection) -> Token:
    return cast(Token, request.state.token)


async def _origin(request: HTTPConnection) -> str:
    return cast(str, request.state.origin)


ThisReplica = Annotated[Replica, Depends(_replica)]
Caller = Annotated[Account, Depends(_caller)]  # Only for routes under /api/, whose token the guard checks.
Bearer = Annotated[Token, Depends(_bearer)]  # Under /api/worker/, the token's family is the worker's id.
Origin = Annotated[str, Depends(_origin)]  # The server's public address.
