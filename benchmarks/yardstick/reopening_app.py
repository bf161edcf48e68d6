"""The barest Textual app that reopens a session: the empty app, below the last answers of a log, parsed as Markdown."""

import json
from pathlib import Path

from empty_app import Empty
from markdown_it import MarkdownIt
from textual.app import ComposeResult
from textual.widgets import Static

TAIL_BYTES = 4096  # A screenful.


class Reopening(Empty):
    def compose(self) -> ComposeResult:
        answers = map(json.loads, Path("session.jsonl").read_bytes()[-TAIL_BYTES:].splitlines()[1:])
        tokens = MarkdownIt().parse("\n\n".join(answers))
        lines = "\n".join(token.content for token in tokens if token.content).splitlines()
        yield Static("\n".join(lines[3 - self.size.height :]), markup=False)
        yield from super().compose()


Reopening(ansi_color=True).run()
