"""The FastAPI dependencies that routes declare: the replica, the caller, its token and the server's origin."""

from typing import Annotated, Any, cast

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


def _from_guard(name: str) -> Any:
    """Returns a dependency on a value that the guard has put in the request's state."""

    async def read(request: HTTPConnection) -> Any:
        return getattr(request.state, name)

    return Depends(read)


ThisReplica = Annotated[Replica, Depends(_replica)]
Caller = Annotated[Account, _from_guard("account")]  # Only for routes under /api/, whose token the guard checks.
Bearer = Annotated[Token, _from_guard("token")]  # Under /api/worker/, the token's family is the worker's id.
Origin = Annotated[str, _from_guard("origin")]  # The server's public address.
