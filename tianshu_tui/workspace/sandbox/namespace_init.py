"""Process 1 of a session's sandbox on Linux. It runs as a script, and keeps alive the namespaces that commands join.

A socket belongs to the network namespace in which it was created, so this process creates sockets for Tianshu. When
Tianshu ends, for any reason, the channel closes and this process exits; the kernel then kills everything inside. Its
arguments are the sandbox's state folder, and the caches to mount an overlay on.
"""

import ctypes
import os
import shutil
import signal
import socket
import sys
from contextlib import suppress

assert sys.platform != "win32"


def mount_overlay(cache: str, layer: str) -> None:
    """Sends what commands write to the cache into `layer`. Where the system refuses, they write to the cache itself.

    bubblewrap can do this only since 0.11, and only for one command, whereas a session's commands share the layer.
    """
    for name in ("upper", "work"):
        os.makedirs(f"{layer}/{name}")
    os.chdir(cache)  # Its name may hold a comma or a colon, which would end the option.
    options = f"lowerdir=.,upperdir={layer}/upper,workdir={layer}/work,userxattr"
    ctypes.CDLL(None).mount(b"overlay", os.fsencode(cache), b"overlay", ctypes.c_ulong(0), options.encode())


def serve_sockets(channel: socket.socket) -> None:
    while request := channel.recv(3):
        try:
            with socket.socket(*request) as made:
                socket.send_fds(channel, [b"+"], [made.fileno()])
        except OSError:
            channel.send(b"-")


if __name__ == "__main__":
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # This makes the kernel reap orphans.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Process 1 gets only the signals that it handles.
    state, *caches = sys.argv[1:]
    layers = f"/var/tmp/tianshu-caches-{os.urandom(8).hex()}"  # Downloads can be large, and /tmp is often memory.
    with suppress(OSError):
        os.mkdir(layers, 0o700)
        for number, cache in enumerate(caches):
            with suppress(OSError):
                mount_overlay(cache, f"{layers}/{number}")
    os.chdir("/")
    with suppress(OSError):
        serve_sockets(socket.socket(fileno=0))
    for folder in (state, layers):
        shutil.rmtree(folder, ignore_errors=True)
