import asyncio
import threading
import time

import pytest

from tianshu_tui.base.threads import run_event_loop


def test_the_loop_runs_threads_side_by_side_and_passes_on_results_and_errors():
    async def main():
        barrier = threading.Barrier(3, timeout=60)
        with pytest.raises(ZeroDivisionError):
            await asyncio.to_thread(divmod, 1, 0)
        return await asyncio.gather(*(asyncio.to_thread(barrier.wait) for _ in range(3)))

    assert sorted(run_event_loop(main())) == [0, 1, 2]


def test_work_that_nobody_awaits_is_given_time_to_finish(tmp_path, monkeypatch):
    monkeypatch.setattr("tianshu_tui.base.threads.EXIT_GRACE_SECONDS", 60)

    async def main():
        asyncio.get_running_loop().run_in_executor(None, lambda: (time.sleep(0.1), (tmp_path / "saved").touch()))

    run_event_loop(main())
    assert (tmp_path / "saved").exists()
