"""The slowest frame while a 10,000-message session opens, scrolls, resizes and is searched, and for huge blocks.

A frame is one callback of the event loop, in CPU time: that is how long a key may have to wait. Exits 1 over 50 ms.
"""

import asyncio
import os
import sys
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from time import thread_time

from rich.color_triplet import ColorTriplet
from textual.pilot import Pilot

from tianshu_tui.app import TianshuApp
from tianshu_tui.base.garbage_collector import tune_garbage_collector
from tianshu_tui.protocol.entries import Entry, Reply, ToolResult, TurnEnded, UserMessage
from tianshu_tui.protocol.events import (
    ApprovalRequested,
    DiffOffered,
    Event,
    RewindChoice,
    RewindOffered,
    RewindPreviewed,
    SessionOpened,
)
from tianshu_tui.protocol.hunks import Hunk
from tianshu_tui.screens.input_parser import BackgroundReported

LIMIT_MS = 50
CODE = "def total(items):\n    return sum(item.price for item in items)  # In cents.\n\n"
ANSWER = (
    "## Step {0}\n\n" + "The **total** is wrong, because `shipping()` drops a case. " * 8 + f"\n\n```python\n{CODE}```"
)
LINE = "lorem ipsum dolor sit amet " * 75_000
TABLE = "| n | name | note |\n|--:|---|---|\n" + "".join(f"| {n} | item {n} | a **note** |\n" for n in range(1_000))


def diff_of(text: str) -> str:
    lines = text.splitlines()
    return f"--- a/a.py\n+++ b/a.py\n@@ -0,0 +1,{len(lines)} @@\n" + "".join(f"+{line}\n" for line in lines)


def rewrite_of(text: str) -> str:
    """A diff that changes a word in every line, in runs of three."""
    lines = text.splitlines(keepends=True)
    runs = (lines[start : start + 3] for start in range(0, len(lines), 3))
    rows = (
        f"{sign}{line.replace('item', word)}"
        for run in runs
        for sign, word in (("-", "item"), ("+", "row"))
        for line in run
    )
    return f"@@ -1,{len(lines)} +1,{len(lines)} @@\n{''.join(rows)}"


def step(number: int) -> tuple[Entry, ...]:
    return (
        UserMessage(f"Question {number}: why is the total wrong?"),
        Reply("I'll look.", thinking="The tests should say. " * 30),
        ToolResult(f"a{number}", "bash", "test_total PASSED\n" * 60, "ok", "pytest -v", "exit 0"),
        ToolResult(f"b{number}", "edit_file", "", "ok", "a.py", "+9", diff_of(CODE * 3)),
        Reply(ANSWER.format(number)),
        TurnEnded("done"),
    )


REWRITE = rewrite_of(CODE * 834)
HUGE: dict[str, Event] = {
    "a 1,000-row table": Reply(TABLE),
    "5,000 lines of code": Reply(f"```python\n{CODE * 1_700}```"),
    "a 50,000-line diff": ToolResult("1", "edit_file", "", "ok", "a.py", "", diff_of(CODE * 16_667)),
    "a 5,000-line rewrite": ToolResult("1", "edit_file", "", "ok", "a.py", "", f"--- a/a.py\n+++ b/a.py\n{REWRITE}"),
    "a 2 MB line in an answer": Reply(LINE),
    "a 2 MB line of code": Reply(f"```\n{LINE}\n```"),
    "a 2 MB line in a prompt": UserMessage(LINE),
    "a 2 MB line of output": ToolResult("1", "bash", LINE, "ok", "cat big"),
    "a 2 MB line in a diff": ToolResult("1", "edit_file", "", "ok", "a.py", "", diff_of(LINE)),
    "a 50,000-line approval": ApprovalRequested("1", "edit_file", "a.py", "", diff=diff_of(CODE * 16_667)),
}
PAGES: dict[str, list[Event]] = {
    "5,000 lines in /diff": [DiffOffered("1", "Changes", (Hunk("a.py", REWRITE), Hunk("b.py", REWRITE)))],
    "5,000 lines in a rewind": [
        RewindOffered((RewindChoice("1", "Go", 0),)),
        RewindPreviewed("1", 1, f"--- a/a.py\n+++ b/a.py\n{REWRITE}"),
    ],
}


class Feed:
    def __init__(self) -> None:
        self.queue: asyncio.Queue[Event] = asyncio.Queue()

    def submit(self, op: object) -> None:
        pass

    async def events(self) -> AsyncGenerator[Event, None]:
        while True:
            yield await self.queue.get()


@asynccontextmanager
async def timed(name: str, slowest: dict[str, float]) -> AsyncIterator[None]:
    run, frames = asyncio.Handle._run, [0.0]

    def run_timed(handle: asyncio.Handle) -> None:
        began = thread_time()
        run(handle)
        frames.append(thread_time() - began)

    asyncio.Handle._run = run_timed
    await asyncio.sleep(0)
    yield
    await asyncio.sleep(0.3)
    asyncio.Handle._run = run
    slowest[name] = max(frames) * 1000
    print(f"{slowest[name]:6.1f} ms  {name}")


async def resize(pilot: Pilot) -> None:
    for size in ((80, 24), (200, 60), (120, 40)):
        await pilot.resize_terminal(*size)


async def main() -> float:
    feed, slowest = Feed(), {}
    history = tuple(entry for number in range(2_000) for entry in step(number))
    async with TianshuApp(lambda: feed).run_test(size=(120, 40)) as pilot:
        feed.queue.put_nowait(SessionOpened("id", "shop", ()))
        pilot.app.post_message(BackgroundReported(ColorTriplet(0, 0, 0)))
        await pilot.pause(1)
        async with timed("open 10,000 messages", slowest):
            feed.queue.put_nowait(SessionOpened("id", "shop", history))
            await pilot.pause(1)
        async with timed("scroll", slowest):
            await pilot.press(*["pageup"] * 30)
        async with timed("resize", slowest):
            await resize(pilot)
        async with timed("search", slowest):
            await pilot.press("ctrl+f", *"question 12", "up", "up", "escape")
        async with timed("unfold all", slowest):
            await pilot.press("ctrl+o", "pageup", "ctrl+o", "ctrl+end")
        for name, pages in PAGES.items():
            async with timed(f"{name}: show, scroll, resize", slowest):
                for event in pages:
                    feed.queue.put_nowait(event)
                    await pilot.pause(0.2)
                await pilot.press(*["pagedown"] * 5)
                await resize(pilot)
                await pilot.press("escape")
        for name, event in HUGE.items():
            async with timed(f"{name}: show, unfold, scroll, resize", slowest):
                feed.queue.put_nowait(event)
                await pilot.pause(0.2)
                await pilot.press("ctrl+o", "pageup", "pageup")
                await resize(pilot)
                await pilot.press("ctrl+end", "ctrl+o")
    return max(slowest.values())


if __name__ == "__main__":
    os.environ["COLORTERM"] = "truecolor"
    tune_garbage_collector()
    sys.exit(asyncio.run(main()) > LIMIT_MS)
