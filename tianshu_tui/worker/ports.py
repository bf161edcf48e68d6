"""Reserves ten free ports for each open task."""

import os
import random
import socket
from contextlib import suppress

from tianshu_tui.protocol.errors import TianshuError

PORTS_PER_TASK = 10
_FIRST_PORTS = range(20_000, 32_000, 2 * PORTS_PER_TASK)  # Systems use higher ports for outgoing connections.


class TaskPorts:
    """Holds the port after the ten, which tells every other worker on the machine that the ten are taken."""

    def __init__(self, preferred: int = 0) -> None:
        # The order is random, or the ports of a restarting worker would be the next to be taken.
        candidates = random.sample(_FIRST_PORTS, len(_FIRST_PORTS))
        for first in (preferred, *candidates) if preferred else candidates:
            claim = socket.socket()
            with suppress(OSError):
                claim.bind(("127.0.0.1", first + PORTS_PER_TASK))
                if all(map(_is_free, range(first, first + PORTS_PER_TASK))):
                    self.first, self._claim = first, claim
                    return
            claim.close()
        raise TianshuError("The worker has no ten free ports left between 20000 and 32000. Close some tasks.")

    def close(self) -> None:
        self._claim.close()


def _is_free(port: int) -> bool:
    with socket.socket() as probe, suppress(OSError):
        if os.name != "nt":  # A connection that has just closed is no obstacle. Windows would share a port in use.
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        probe.bind(("127.0.0.1", port))
        return True
    return False
