"""Lists the extra paths that git and `tianshu preview` need in the sandbox of a worker's task."""

import os
import shutil
import sys
from pathlib import Path

import tianshu_tui
from tianshu_tui.protocol.previews import SOCKET_VARIABLE

OBJECTS_VARIABLE = "TIANSHU_TASK_OBJECTS"


def shared_objects() -> list[str]:
    """The shared git objects. They come from a variable, since a command can write to git's alternates file."""
    return [folder] if (folder := os.environ.get(OBJECTS_VARIABLE)) else []


def preview_socket() -> str:
    """The only host socket that commands may connect to. It is empty outside a worker's task."""
    return os.environ.get(SOCKET_VARIABLE, "")


def preview_paths() -> list[str]:
    """The preview socket and Tianshu's own installation, which may be in a hidden folder."""
    if not preview_socket():
        return []
    places = [preview_socket(), sys.prefix, sys.base_prefix, str(Path(tianshu_tui.__file__).parent)]
    return [*places, command] if (command := shutil.which("tianshu")) else places
