"""Reads Jupyter notebooks as cells, and edits the source of a cell. The format is nbformat 4."""

import json
import re
from collections.abc import Callable, Sequence

from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.files.diffs import lines_of
from tianshu_tui.workspace.files.text import Replacement, Text

_OUTPUT_CHARACTERS = 2_000
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_BETWEEN_CELLS = "\n\0\n"


def parse_notebook(text: str) -> Json | None:
    """Returns None for a file that is damaged or in an older format, which is then treated as plain text."""
    try:
        notebook = json.loads(text)
        for cell in notebook["cells"]:
            cell_text(cell, 1, whole=True)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    return dict(notebook)


def cell_text(cell: Json, number: int, *, whole: bool) -> str:
    rows = [f"[Cell {number}, {cell['cell_type']}]", _joined(cell["source"]).rstrip("\n")]
    outputs = "\n".join(filter(None, map(_output_text, cell.get("outputs", ()))))
    advice = f"offset={number} with limit=1 shows"
    if not whole and len(outputs) > _OUTPUT_CHARACTERS:
        half = _OUTPUT_CHARACTERS // 2
        outputs = f"{outputs[:half]}\n[… {advice} the rest]\n{outputs[-half:]}"
    rows += [f"[Output]\n{outputs}"] if outputs else []
    return "\n".join(rows + ([f"[An image, which {advice}]"] if cell_images(cell) and not whole else []))


def cell_images(cell: Json) -> list[str]:
    """Returns each image of the cell's outputs in base64."""
    bundles = [output.get("data", {}) for output in cell.get("outputs", ())]
    return [_joined(data[kind]) for data in bundles for kind in ("image/png", "image/jpeg") if kind in data]


def edit_cells(content: str, notebook: Json, find: Callable[[str], Sequence[Replacement]]) -> tuple[str, list[int]]:
    """Applies what `find` returns for the cells' sources. Returns the file's text, and the cells that changed."""
    sources = [_joined(cell["source"]) for cell in notebook["cells"]]
    joined = _BETWEEN_CELLS.join(sources)
    try:
        edited = Text(joined).replaced(find(joined)).raw.split(_BETWEEN_CELLS)
    except ToolError as error:
        error.args = (str(error).replace("\0", "[Next cell]"),)
        raise
    if len(edited) != len(sources):
        raise ToolError("An edit must stay within one cell, so nothing was changed.")
    changed = [at for at, source in enumerate(sources) if source != edited[at]]
    for at in changed:
        cell = notebook["cells"][at]
        cell["source"] = edited[at] if isinstance(cell["source"], str) else lines_of(edited[at])
    indent = re.match(r"\{\n([ \t]+)", content)
    escapes = content.isascii() and "\\u" in content
    text = json.dumps(notebook, indent=indent[1] if indent else None, ensure_ascii=escapes)
    return text + "\n" * content.endswith("\n"), [at + 1 for at in changed]


def _output_text(output: Json) -> str:
    data = output.get("data", {})
    text = output.get("text") or data.get("text/plain") or "\n".join(output.get("traceback", ()))
    return _COLOUR.sub("", _joined(text)).rstrip("\n") or (f"[{', '.join(data)}]" if data else "")


def _joined(text: str | list[str]) -> str:
    return text if isinstance(text, str) else "".join(text)
