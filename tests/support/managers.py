"""Stand-ins for the programs that manage a machine's services."""

import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

STAND_IN = Path(__file__).parents[1] / "worker/service/stand_in.py"


@contextmanager
def stand_in_managers(folder):
    """Gives the folder, which must come first on PATH. Afterwards, it stops what they have started."""
    folder.mkdir()
    for name in ("systemctl", "loginctl", "launchctl", "schtasks"):
        words = shlex.join([sys.executable, "-IS", str(STAND_IN), str(folder), name])
        (folder / name).write_text(f'#!/bin/sh\nexec {words} "$@"\n')
        (folder / name).chmod(0o755)
    try:
        yield folder
    finally:
        subprocess.run([sys.executable, STAND_IN, folder, "systemctl", "stop", "it"], check=True, timeout=60)
