"""Asks whether a call may run, showing the whole command or diff."""

from textual import events

from tianshu_tui.protocol.events import ApprovalRequested
from tianshu_tui.protocol.ops import Approve, Verdict
from tianshu_tui.styles.palette import BOLD, DIM, WARNING
from tianshu_tui.widgets import lexers
from tianshu_tui.widgets.code import highlight
from tianshu_tui.widgets.dialog import Dialog
from tianshu_tui.widgets.diff import diff_lines, diff_rows
from tianshu_tui.widgets.lines import Line, indent, wrap, wrap_line
from tianshu_tui.widgets.prompt import PromptBox


class ApprovalDialog(Dialog):
    colour = WARNING
    # A key that lands sooner than anyone can read was the start of a message.
    reaction_seconds = 0.25

    def __init__(self, request: ApprovalRequested, prompt: PromptBox) -> None:
        super().__init__(request.request_id, f"Allow {request.tool}?", prompt)
        self._request = request
        self._laid_out: tuple[int, list[Line]] = (0, [])

    def body(self, width: int) -> list[Line]:
        if width != self._laid_out[0]:
            self._laid_out = (width, self._lay_out(width))
        return self._laid_out[1]

    def keys(self) -> list[tuple[str, str]]:
        scope = self._request.session_scope
        for_session = [("a", f"allow {scope} for this session")] if scope else []
        return [("y", "allow"), ("n", "skip"), *for_session, ("esc", "cancel")]

    def press(self, key: events.Key) -> bool:
        verdicts: dict[str, Verdict] = {"y": "allow", "n": "skip"}
        if self._request.session_scope:
            verdicts["a"] = "allow_session"
        if verdict := verdicts.get(key.key):
            self.answer(Approve(self.request_id, verdict))
        return verdict is not None

    def cancel(self) -> None:
        self.answer(Approve(self.request_id, "cancel"))

    def _lay_out(self, width: int) -> list[Line]:
        request = self._request
        lines = wrap([(request.title, BOLD)], width) if request.title and not request.command else []
        if request.reason:
            lines += wrap([(request.reason, DIM)], width)
        if request.command:
            lexers.load("bash")
            command = highlight(request.command.replace("\r", "\\r"), "bash")
            rows = [row for line in command for row in wrap_line(line, width - 2, words=False)]
            lines += [[], *indent(rows, ("$ ", DIM))]
        if request.diff:
            lines += [[], *diff_lines(diff_rows(request.diff, request.title), width)]
        return lines
