"""Sets everything up, then runs the tests. Arguments are passed on to pytest."""

import os
import sys

from bootstrap import ROOT, ensure_venv, exec_program

PROCESSES = (os.cpu_count() or 1) + 1  # One more, since many tests wait for a server or a lease.

programs = ensure_venv("dev")
os.chdir(ROOT)
exec_program(programs / "pytest", sys.argv[1:] or ["-q", "-n", str(PROCESSES), "--dist", "worksteal"])
