"""Opens the draft or a plan in the user's own editor, while the engine keeps running."""

import asyncio
import os
import shlex
import signal
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from textual.app import App, SuspendNotSupported

from tianshu_tui.config.programs import trusted_environment

_NOT_FOUND = 127


class EditorFailed(Exception):
    """Its message is for the user."""


async def edit_text(app: App[Any], text: str, name: str) -> str:
    """Returns the text as the user saved it. `name` is what the file and the messages call it."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("notepad" if sys.platform == "win32" else "vi")
    try:
        with TemporaryDirectory(prefix="tianshu-") as folder:
            file = Path(folder, f"{name}.md")
            file.write_text(text, encoding="utf-8")
            # Batching stops Textual from drawing while the editor has the terminal.
            with app.batch_update(), app.suspend():
                status = await _run(editor, file)
            if status == _NOT_FOUND:
                raise EditorFailed(f"Cannot find the editor {editor}. Set $EDITOR to one that is installed.")
            if status:
                raise EditorFailed(f"{editor} ended with status {status}, so the {name} is unchanged.")
            return file.read_text(encoding="utf-8-sig", errors="replace").rstrip("\n")
    except (OSError, SuspendNotSupported) as error:
        raise EditorFailed(f"Cannot edit the {name} in {editor}: {error}") from error


async def _run(editor: str, file: Path) -> int:
    """Raises only when cancelled, since Textual does not take the terminal back after an error."""
    line = f'{editor} "{file}"' if sys.platform == "win32" else f"exec {editor} {shlex.quote(str(file))}"
    try:
        process = await asyncio.create_subprocess_shell(line, env=trusted_environment())
    except OSError:
        return _NOT_FOUND
    on_interrupt = signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl+C is for the editor.
    try:
        return await process.wait()
    finally:
        signal.signal(signal.SIGINT, on_interrupt)
        with suppress(ProcessLookupError):
            process.terminate()
