import asyncio
from contextlib import suppress

import pytest

from tests.support.waiting import PATIENCE_SECONDS
from tianshu_tui.base.cancellation import cancel_and_wait, run_until_first_ends, with_timeout


async def test_a_failure_is_not_lost_to_a_cancellation_that_comes_with_it():
    leaving = asyncio.Event()

    async def crash():
        leaving.set()
        raise ValueError("Crashed")

    async def nested():
        await run_until_first_ends(run_until_first_ends(crash(), asyncio.Event().wait()), asyncio.Event().wait())

    with pytest.raises(ValueError, match="Crashed"):
        await run_until_first_ends(nested(), leaving.wait())


async def test_a_cancellation_neither_cuts_a_clean_up_short_nor_leaves_it_behind():
    cleaning, steps = asyncio.Event(), []

    async def tidy():
        try:
            await asyncio.Event().wait()
        finally:
            cleaning.set()
            for step in range(20):
                await asyncio.sleep(0)
                steps.append(step)

    racing = asyncio.create_task(run_until_first_ends(tidy(), asyncio.sleep(0)))
    await cleaning.wait()
    await cancel_and_wait(racing)
    assert racing.cancelled() and len(steps) == 20


async def test_a_task_is_stopped_even_as_a_timeout_of_its_own_runs_out():
    async def patient():
        with suppress(TimeoutError):
            async with asyncio.timeout(0):
                await asyncio.Event().wait()
        await asyncio.Event().wait()

    task = asyncio.create_task(patient())
    while not task.cancelling():
        await asyncio.sleep(0)
    async with asyncio.timeout(PATIENCE_SECONDS):
        await cancel_and_wait(task)
    assert task.cancelled()


async def test_a_cancellation_is_not_lost_to_work_that_ends_at_the_same_moment():
    work = asyncio.get_running_loop().create_future()
    waiting = asyncio.create_task(with_timeout(work, PATIENCE_SECONDS))
    await asyncio.sleep(0)

    work.set_result(None)
    waiting.cancel()
    await asyncio.wait([waiting])

    assert waiting.cancelled()


async def test_a_time_limit_in_the_clean_up_of_a_cancelled_task_lets_the_clean_up_go_on():
    steps = []

    async def tidy():
        try:
            await asyncio.Event().wait()
        finally:
            with suppress(TimeoutError):
                await with_timeout(asyncio.Event().wait(), 0)
            steps.append("killed")

    task = asyncio.create_task(tidy())
    await asyncio.sleep(0)
    await cancel_and_wait(task)

    assert steps == ["killed"] and task.cancelled()
