"""Sets everything up, then runs the tests. Arguments are passed on to pytest."""

import os
import sys

from bootstrap import ROOT, become, ensure

programs = ensure("dev")
os.chdir(ROOT)
become(programs / "pytest", sys.argv[1:] or ["-q", "-n", "auto"])
