"""Reads piped input, which becomes part of the prompt."""

import json
import os
import sys
import threading
from collections.abc import Callable

from tianshu_tui.protocol.errors import TianshuError

TIMEOUT_SECONDS = 3
MAX_BYTES = 4_000_000


def read_piped_input(wait: bool, warn: Callable[[str], None]) -> str:
    """Unless told to `wait`, gives up on a pipe that nobody writes to, as many CI runners leave one open."""
    if sys.stdin is None or (sys.stdin.isatty() and not wait):
        return ""
    data = bytearray()
    responded = threading.Event()

    def drain() -> None:
        try:
            while len(data) <= MAX_BYTES and (piece := os.read(sys.stdin.fileno(), 1 << 16)):
                data.extend(piece)
                responded.set()
        except OSError:
            pass  # nohup leaves a stdin that cannot be read.
        finally:
            responded.set()

    reader = threading.Thread(target=drain, daemon=True)
    reader.start()
    if not responded.wait(None if wait else TIMEOUT_SECONDS):
        warn(f"No input arrived on stdin within {TIMEOUT_SECONDS} s, so it was skipped. --stdin waits for it.")
        return ""
    reader.join()
    if len(data) > MAX_BYTES:
        raise TianshuError("The piped input is over the limit of 4 MB. Save it to a file, and name that in the prompt.")
    # Windows PowerShell pipes UTF-16, which its byte-order mark shows.
    return data.decode(json.detect_encoding(bytes(data[:4])), errors="replace")
