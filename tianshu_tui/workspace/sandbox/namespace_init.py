"""Process 1 of a session's sandbox on Linux. It runs as a script, and keeps alive the namespaces that commands join.

A socket belongs to the network namespace in which it was created, so this process creates sockets for Tianshu. When
Tianshu ends, for any reason, the channel closes and this process exits; the kernel then kills everything inside. Its
arguments are the sandbox's state folder, and then three for each overlay, as `mount_overlay` takes them.
"""

import ctypes
import os
import shutil
import signal
import socket
import sys
from contextlib import suppress

assert sys.platform != "win32"

_libc = ctypes.CDLL(None)
_FLAGS = 2 | 4  # MS_NOSUID and MS_NODEV. Without them, bubblewrap would remount each overlay for each command.
_REMOUNT = 32


def mount_overlay(folder: str, layer: str, target: str) -> bool:
    """Shows the folder at `target`, where writes go into `layer`. The system may refuse.

    bubblewrap can do this only since 0.11, and only for one command, whereas a session's commands share the layer.
    """
    with suppress(OSError):
        # With `volatile`, unmounting does not wait for the disk. It leaves a mark here that stops the next mount.
        shutil.rmtree(f"{layer}/work", ignore_errors=True)
        for each in (f"{layer}/upper", f"{layer}/work", target):
            os.makedirs(each, exist_ok=True)
        os.chdir(layer)  # The names may hold a comma or a colon, which would end an option.
        lower = os.open(folder, os.O_RDONLY)
        options = f"lowerdir=/proc/self/fd/{lower},upperdir=upper,workdir=work,userxattr,volatile"
        status = _libc.mount(b"overlay", os.fsencode(target), b"overlay", ctypes.c_ulong(_FLAGS), options.encode())
        os.close(lower)
        return bool(status == 0)
    return False


def serve(channel: socket.socket, overlays: list[str]) -> None:
    """A request of three bytes is for a socket. Any other is to refresh the overlays."""
    while request := channel.recv(3):
        if len(request) < 3:
            # An overlay remembers its lookups, so it would miss what the user has changed since. This makes it forget.
            for target in overlays:
                _libc.mount(None, os.fsencode(target), None, ctypes.c_ulong(_REMOUNT | _FLAGS), None)
            channel.send(b"+")
            continue
        try:
            with socket.socket(*request) as made:
                socket.send_fds(channel, [b"+"], [made.fileno()])
        except OSError:
            channel.send(b"-")


if __name__ == "__main__":
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # This makes the kernel reap orphans.
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Process 1 gets only the signals that it handles.
    state, *words = sys.argv[1:]
    wanted = zip(words[::3], words[1::3], words[2::3], strict=True)
    mounted = {number: each[2] for number, each in enumerate(wanted) if mount_overlay(*each)}
    os.chdir("/")
    with suppress(OSError), socket.socket(fileno=0) as tianshu:
        tianshu.send(str(list(mounted)).encode())
        serve(tianshu, list(mounted.values()))
    shutil.rmtree(state, ignore_errors=True)
