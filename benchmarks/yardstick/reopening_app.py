"""The barest app on Tianshu's libraries that reopens a session: the empty app, below a log's last answers."""

from pathlib import Path

from empty_app import Empty  # isort: skip

import click
import msgspec
from markdown_it import MarkdownIt
from textual.app import ComposeResult
from textual.widgets import Static

TAIL_BYTES = 4096  # A screenful.


class Reopening(Empty):
    def compose(self) -> ComposeResult:
        answers = map(msgspec.json.decode, Path("session.jsonl").read_bytes()[-TAIL_BYTES:].splitlines()[1:])
        tokens = MarkdownIt().parse("\n\n".join(answers))
        lines = "\n".join(token.content for token in tokens if token.content).splitlines()
        yield Static("\n".join(lines[3 - self.size.height :]), markup=False)
        yield from super().compose()


@click.command()
def main() -> None:
    Reopening(ansi_color=True).run()


if __name__ == "__main__":
    main()
