"""A person in front of the app: presses keys, and reads the screen."""

import asyncio
import re
from collections import deque
from pathlib import Path

import pytest
from rich.cells import cell_len
from textual import events
from textual.keys import _character_to_key

from tests.support.waiting import PATIENCE_SECONDS
from tianshu_tui.protocol.ops import Quit

SNAPSHOTS = Path(__file__).parents[2] / "snapshots"
LOOKS_AT_REST = 40  # A screen that so many looks find the same will not change any more.


class Sitting:
    def __init__(self, pilot):
        self.pilot, self.app = pilot, pilot.app

    @property
    def strips(self):
        return self.app.screen._compositor.render_strips()

    @property
    def screen(self):
        return "\n".join(strip.text.rstrip() for strip in self.strips)

    @property
    def draft(self):
        return self.app.session.prompt.text

    def style_of(self, text):
        return next(segment.style for strip in self.strips for segment in strip if text in segment.text)

    def spot_of(self, text, last=False):
        """The cell of its first or last character."""
        y, line = next((y, strip.text) for y, strip in enumerate(self.strips) if text in strip.text)
        return cell_len(line[: line.index(text) + (len(text) - 1 if last else 0)]), y

    def presses(self, *keys):
        """In one burst, as a fast typist or a slow connection delivers them."""
        for key in keys:
            self.app.post_message(events.Key(_character_to_key(key), key) if len(key) == 1 else events.Key(key, None))

    def drags(self, start, end, let_go=True):
        """From the first character of one text on screen to the last of another."""
        first, last = self.spot_of(start), self.spot_of(end, last=True)
        for kind, spot in [(events.MouseDown, first), (events.MouseMove, last), (events.MouseUp, last)][: 2 + let_go]:
            self.app.post_message(kind(None, *spot, 0, 0, 1, False, False, False))

    def pastes(self, text):
        self.app.post_message(events.Paste(text))

    def sends(self, text):
        self.presses(*text, "enter")

    async def until(self, holds):
        deadline = asyncio.get_running_loop().time() + PATIENCE_SECONDS
        while not holds():
            assert self.app.crash is None, self.app.crash
            assert asyncio.get_running_loop().time() < deadline, f"Still waiting, with this on screen:\n{self.screen}"
            await asyncio.sleep(0.02)

    async def sees(self, text):
        await self.until(lambda: text in self.screen)

    async def sees_the_turn_end(self, text):
        """The status changes at once but the transcript only with its next frame, so this waits for a still screen."""
        latest = deque(maxlen=5)

        def has_ended():
            latest.append(self.screen)
            return text in latest[-1] and "esc to stop" not in latest[-1] and latest.count(latest[-1]) == latest.maxlen

        await self.until(has_ended)

    async def finds_it_as_reviewed(self, name, request):
        """`--snapshot-update` redraws the picture."""

        def picture():
            svg = self.app.export_screenshot(simplify=True).replace("<text ", '<text xml:space="preserve" ')
            return re.sub(r"terminal-\d+-", "terminal-", svg)

        path = SNAPSHOTS / f"{name}.svg"
        await self.pilot.pause()
        if request.config.option.update_snapshots:
            path.write_text(picture(), encoding="utf-8")
        reviewed, latest = path.read_text(encoding="utf-8"), deque(maxlen=LOOKS_AT_REST)

        def has_settled():
            latest.append(picture())
            return latest[-1] == reviewed or latest.count(latest[-1]) == LOOKS_AT_REST

        await self.until(has_settled)
        if latest[-1] != reviewed:
            pytest.fail(f"{path.name} shows something else. If this is right, use --snapshot-update:\n{self.screen}")

    async def quits(self):
        self.app.submit(Quit())
        await self.until(lambda: self.app.return_value is not None)
