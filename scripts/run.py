"""Sets everything up, then starts Tianshu in the current folder. Arguments are passed on."""

import sys

from bootstrap import become, ensure

become(ensure() / "tianshu", sys.argv[1:])
