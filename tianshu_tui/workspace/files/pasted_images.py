"""Reads an image that the user pastes or drops. These functions block, so call them in a thread."""

import os
import re
from collections.abc import Callable
from io import BytesIO
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from tianshu_tui.config.programs import find_untrusted_program
from tianshu_tui.protocol.entries import Image
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.files.images import store_image
from tianshu_tui.workspace.files.known_files import Target
from tianshu_tui.workspace.files.reading import open_regular_file

MayRead = Callable[[Path], bool]


def from_drop(pasted: str, artifacts: Path, may_read: MayRead) -> Image | None:
    """None if the text names no file. Terminals write a dropped path bare, quoted, with backslashes or as a URL."""
    bare = pasted.strip().strip("'\"")
    unescaped = url2pathname(urlsplit(bare).path) if bare.startswith("file://") else re.sub(r"\\(.)", r"\1", bare)
    for path in map(os.path.expanduser, (bare, unescaped)):
        if os.path.isabs(path) and os.path.isfile(path):
            return _stored(Path(path), artifacts, may_read)
    return None


def from_clipboard(artifacts: Path, may_read: MayRead) -> Image:
    from PIL import ImageGrab

    for name in ("wl-paste", "xclip", "osascript"):  # Pillow runs whichever comes first on PATH.
        if found := find_untrusted_program(name):
            raise ToolError(f"{found} may have been written by a command, so it is not run. Remove it, and try again.")
    try:
        held = ImageGrab.grabclipboard()
        if held is not None and not isinstance(held, list):
            held.convert("RGBA" if held.has_transparency_data else "RGB").save(png := BytesIO(), "PNG")
            return store_image(png, "The clipboard", artifacts)[0]
    except (NotImplementedError, OSError):
        raise ToolError(
            "Cannot read an image from the clipboard. On Linux that takes a desktop with wl-paste or xclip; "
            "otherwise mention the file with @."
        ) from None
    if not held:
        raise ToolError("The clipboard holds no image. To paste text, use your terminal's own key.")
    return _stored(Path(held[0]), artifacts, may_read)


def _stored(given: Path, artifacts: Path, may_read: MayRead) -> Image:
    target = Target(given, given.resolve(), given.name)
    if not may_read(target.path):
        raise ToolError(f"{given} is not attached, because your permission rules guard it.")
    with open_regular_file(target) as file:
        return store_image(file, target.label, artifacts)[0]
