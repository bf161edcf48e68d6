"""Opens the draft in the user's own editor, while the engine keeps running."""

import asyncio
import os
import shlex
import signal
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from textual.app import SuspendNotSupported

from tianshu_tui.config.programs import trusted_environment
from tianshu_tui.widgets.prompt import PromptBox

_NOT_FOUND = 127


async def edit_draft(prompt: PromptBox) -> str:
    """Returns an error message, or "" on success."""
    editor = os.environ.get("VISUAL") or os.environ.get("EDITOR") or ("notepad" if sys.platform == "win32" else "vi")
    try:
        with TemporaryDirectory(prefix="tianshu-") as folder:
            file = Path(folder, "prompt.md")
            file.write_text(prompt.full_text, encoding="utf-8")
            # Batching stops Textual from drawing while the editor has the terminal.
            with prompt.app.batch_update(), prompt.app.suspend():
                status = await _run(editor, file)
            if status == _NOT_FOUND:
                return f"Cannot find the editor {editor}. Set $EDITOR to one that is installed."
            if status:
                return f"{editor} ended with status {status}, so the draft is unchanged."
            prompt.rewrite(file.read_text(encoding="utf-8-sig", errors="replace").rstrip("\n"))
    except (OSError, SuspendNotSupported) as error:
        return f"Cannot edit the draft in {editor}: {error}"
    return ""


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
