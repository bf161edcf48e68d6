"""Sets everything up, then starts Tianshu in the current folder. Arguments are passed on."""

import sys

from bootstrap import ensure_venv, exec_program

exec_program(ensure_venv() / "tianshu", sys.argv[1:])
