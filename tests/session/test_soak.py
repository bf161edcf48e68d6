import sys
from contextlib import closing

import pytest

from benchmarks.soak.session import Soak


@pytest.mark.skipif(sys.platform != "linux", reason="It watches the process through /proc.")
def test_kills_cut_streams_rate_limits_and_a_full_disk_lose_nothing_and_leave_nothing(tmp_path):
    with closing(Soak(tmp_path.resolve(), seed=0, window=12_000)) as soak:
        soak.turn(24, "kill")
        soak.turn(24, "full disk")
        soak.rewind(soak.turn(24), exactly=True)
        soak.check_litter()

    assert soak.problems == []
    assert all(soak.counts[kind] for kind in ("429s", "cut streams", "compactions"))
