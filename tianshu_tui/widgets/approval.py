"""The dialog that asks whether a tool call may run. It shows the whole command or diff."""

import re
from collections.abc import Iterator
from functools import partial
from time import thread_time

from textual import events

from tianshu_tui.protocol.events import ApprovalRequested
from tianshu_tui.protocol.ops import Approve, Verdict
from tianshu_tui.styles.glyphs import glyphs
from tianshu_tui.styles.palette import BOLD, DIM, KEY, WARNING
from tianshu_tui.widgets import lexers
from tianshu_tui.widgets.blocks import LayOut
from tianshu_tui.widgets.code import highlight
from tianshu_tui.widgets.dialog import Dialog
from tianshu_tui.widgets.diff import diff_parts
from tianshu_tui.widgets.field import LineInput
from tianshu_tui.widgets.keys import Hints
from tianshu_tui.widgets.lines import Line, indent, split_chunks, wrap, wrap_line
from tianshu_tui.widgets.prompt import PromptBox

SLICE_SECONDS = 0.006
# These characters look like a space or are invisible. A variation selector is legitimate only after an emoji.
_INVISIBLE = re.compile(
    "[\r\xa0\xad\u034f\u115f\u1160\u1680\u17b4\u17b5\u180b-\u180f\u2000-\u200d\u202f\u205f\u206a-\u206f\u2800\u3000"
    "\u3164\uffa0\ufff9-\ufffb\U000e0100-\U000e01ef]|(?<![\u2190-\u2bff\U0001f000-\U0001faff])[\ufe00-\ufe0f]"
)


class ApprovalDialog(Dialog):
    colour = WARNING
    # A key that is pressed before anyone could have read the dialog was meant for the prompt.
    arm_delay_seconds = 0.25

    def __init__(self, request: ApprovalRequested, prompt: PromptBox) -> None:
        super().__init__(request.request_id, f"Allow {request.tool}?", prompt)
        self._request = request
        self._reason: LineInput | None = None
        self._width, self._was_compact = 0, False
        self._lines: list[Line] = []

    def body(self, width: int) -> list[Line]:
        if (width, self.compact) != (self._width, self._was_compact):
            self._width, self._was_compact, self._lines = width, self.compact, []
            self._lay_out(self._parts(), self._lines)
        return self._lines

    def clear_line_cache(self) -> None:
        self._width = 0

    def controls(self, width: int, height: int) -> list[Line]:
        if self._reason is None:
            return []
        lines = self._reason.lines(width - 2, min(height, 3), "Why not, or what to do instead")
        return [[], *indent(lines, (f"{glyphs().pointer} ", KEY))]

    def keys(self) -> Hints:
        if self._reason:
            return [("enter", "skip, and tell the model"), ("esc", "back")]
        scope = self._request.session_scope
        for_session = [("a", f"allow {_escape_invisible(scope)} for this session")] if scope else []
        return [("y", "allow"), ("n", "skip"), ("r", "say why not"), *for_session, ("esc", "cancel")]

    def process_key(self, key: events.Key) -> bool:
        verdicts: dict[str, Verdict] = {"y": "allow", "n": "skip"}
        if self._request.session_scope:
            verdicts["a"] = "allow_session"
        if self._reason:
            if key.key != "enter":
                return self._reason.process_key(key)
            self.answer(Approve(self.request_id, "skip", self._reason.text.strip()))
        elif key.key == "r":
            self._reason = LineInput()
        elif key.key in verdicts:
            self.answer(Approve(self.request_id, verdicts[key.key]))
        else:
            return False
        return True

    def paste(self, text: str) -> None:
        if self._reason:
            self._reason.write(text)
        else:
            super().paste(text)

    def escape(self) -> None:
        if self._reason:
            self._reason = None
        else:
            super().escape()

    def cancel(self) -> None:
        self.answer(Approve(self.request_id, "cancel"))

    def _lay_out(self, parts: Iterator[LayOut], lines: list[Line]) -> None:
        """Lays out the parts in short time slices, so that keys still work during a huge diff."""

        def resume() -> None:
            if lines is self._lines:
                self._lay_out(parts, lines)
                self.paint()

        deadline = thread_time() + SLICE_SECONDS
        for lay_out in parts:
            lines += lay_out(self._width)
            if thread_time() > deadline and len(lines) > self.screen.size.height:
                self.set_timer(SLICE_SECONDS, resume)
                return

    def _parts(self) -> Iterator[LayOut]:
        """Yields the body's parts. In a short window the reason comes last, so that the command or diff is visible."""
        request = self._request
        reason = [partial(wrap, [(_escape_invisible(request.reason), DIM)])] if request.reason else []

        def gap(width: int) -> list[Line]:
            return [] if self.compact else [[]]

        if request.title and not request.command:
            yield partial(wrap, [(_escape_invisible(request.title), BOLD)])
        if not self.compact:
            yield from reason
        if request.command:
            yield gap
            for number, part in enumerate(split_chunks(request.command)):
                yield partial(_command_lines, part, not number)
        if request.diff:
            yield gap
            yield from (lay_out for lay_out, _ in diff_parts(request.diff, request.title, _escape_invisible))
        if self.compact:
            yield from reason


def _command_lines(text: str, first: bool, width: int) -> list[Line]:
    lexers.load("bash")
    lines = highlight(_escape_invisible(text.removesuffix("\n")), "bash")
    rows = [row for line in lines for row in wrap_line(line, width - 2, words=False)]
    return indent(rows, ("$ " if first else "  ", DIM))


def _escape_invisible(text: str) -> str:
    return _INVISIBLE.sub(lambda match: ascii(match[0])[1:-1], text)
