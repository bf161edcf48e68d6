"""Reads notebooks and PDFs as text. An offset and a limit count their cells or pages."""

import logging
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from msgspec.structs import replace

from tianshu_tui.base.text import pluralize
from tianshu_tui.base.threads import StopCheck
from tianshu_tui.base.values import Value
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Output
from tianshu_tui.workspace.files.images import store_image
from tianshu_tui.workspace.files.notebooks import cell_images, cell_text
from tianshu_tui.workspace.files.reading import PAGE_CHARACTERS

PDF_MARK = b"%PDF-"
_MAX_IMAGES = 8
logging.getLogger("pypdf").addHandler(logging.NullHandler())  # It would print its warnings over the screen.


class DocumentRange(Value):
    label: str
    first: int
    limit: int | None
    check: StopCheck

    def read(self, noun: str, total: int, text_of: Callable[[int], str]) -> Output:
        if self.first > max(total, 1):
            raise ToolError(f"{self.label} has only {pluralize(total, noun)}, and offset counts those.")
        parts, room = list[str](), PAGE_CHARACTERS
        for number in range(self.first, total + 1)[: self.limit]:
            self.check()
            if len(text := text_of(number)) > room and parts:
                break
            parts.append(text if len(text) <= room else f"{text[:room]}\n[Cut here. Get the rest with a command.]")
            room -= len(text)
        last = self.first + len(parts) - 1
        if len(parts) == total:
            return Output("\n".join(parts) or "[Empty file.]", pluralize(total, noun))
        summary = f"{noun}s {self.first}-{last} of {total}"
        more = f" Go on with offset={last + 1}." if last < total else ""
        return Output("\n".join([*parts, f"[{summary.capitalize()}.{more}]"]), summary)


def read_notebook(notebook: Json, wanted: DocumentRange, artifacts: Path) -> Output:
    cells, whole, images = notebook["cells"], wanted.limit == 1, []
    output = wanted.read("cell", len(cells), lambda number: cell_text(cells[number - 1], number, whole=whole))
    encoded = cell_images(cells[wanted.first - 1]) if whole and cells else []
    for data in encoded[:_MAX_IMAGES]:
        with suppress(ValueError, ToolError):
            images.append(store_image(BytesIO(b64decode(data)), wanted.label, artifacts)[0])
    missing = len(encoded) - len(images)
    note = f"\n[{pluralize(missing, 'image')} not shown. Extract with a command.]" if missing else ""
    return replace(output, text=output.text + note, images=tuple(images))


def read_pdf(file: BinaryIO, wanted: DocumentRange) -> Output:
    from pypdf import PdfReader
    from pypdf.errors import FileNotDecryptedError

    def text_of(number: int) -> str:
        text = pages[number - 1].extract_text().strip()
        return f"[Page {number}]\n{text or '[No text. It may be a scan: make an image of it with a command.]'}"

    try:
        pages = PdfReader(file).pages
        return wanted.read("page", len(pages), text_of)
    except FileNotDecryptedError:
        raise ToolError(f"{wanted.label} needs a password. Ask the user for a copy without one.") from None
    except ToolError:
        raise
    except Exception as error:  # pypdf raises many built-in types for a damaged file.
        wanted.check()
        raise ToolError(f"{wanted.label} is a damaged PDF: {error}.") from None
