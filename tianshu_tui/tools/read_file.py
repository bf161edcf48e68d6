"""The `read_file` tool, which reads a page or a definition of a text file, a notebook, a PDF or an image."""

from collections.abc import Sequence
from typing import BinaryIO, Literal

from msgspec.structs import replace
from pydantic import Field

from tianshu_tui.base.text import pluralize
from tianshu_tui.base.threads import StopCheck, run_stoppable
from tianshu_tui.protocol.entries import FileSeen, LineRanges
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Action, CallContext, Effects, Output, ToolInput
from tianshu_tui.workspace.files.documents import PDF_MARK, DocumentRange, read_notebook, read_pdf
from tianshu_tui.workspace.files.images import is_image, store_image
from tianshu_tui.workspace.files.known_files import EarlierRead, Files, Target, digest_of
from tianshu_tui.workspace.files.notebooks import parse_notebook
from tianshu_tui.workspace.files.outlines import named_definitions, outline_instead
from tianshu_tui.workspace.files.reading import WHOLE_FILE_BYTES, FilePage, format_size, open_regular_file, read_page
from tianshu_tui.workspace.files.rereads import diff_since_read, unchanged_note
from tianshu_tui.workspace.files.text import decode

_NOTEBOOK_BYTES = 64 * 2**20


class ReadFileInput(ToolInput):
    """Read a text file, notebook, PDF or image. A large source file gives an outline. A re-read gives only what
    changed, unless fresh."""

    path: str
    symbol: str = Field(default="", description="One or more: f, Class.method")
    offset: int | None = Field(default=None, description="Line")
    limit: int | None = None
    fresh: bool = False


def read_file(files: Files, args: ReadFileInput) -> Action:
    if (args.offset or 0) < 0 or (args.limit or 0) < 0:
        raise ToolError("offset and limit count lines from the start. For the end of a file, run tail.")
    target = files.target(args.path)

    def read(context: CallContext, check: StopCheck) -> Output:
        with open_regular_file(target) as file:
            if is_image(start := file.read(12)):
                image, description = store_image(file, target.label, context.artifacts)
                return Output(f"[{description}]", description, images=(image,))
            file.seek(0)
            if start.startswith(PDF_MARK):
                return read_pdf(file, DocumentRange(target.label, args.offset or 1, args.limit or None, check))
            if output := _read_structure(file, target, args, context, check, outline=not files.shown(target.path)):
                return output
            file.seek(0)
            page = read_page(file, target.label, args.offset or 1, args.limit or None, check)
        wants_full_text = args.fresh or files.was_just_abridged(target.path, page.digest or "")
        return _page_output(target, page, () if wants_full_text else files.shown(target.path), context.call_id)

    async def run(context: CallContext) -> Output:
        return await run_stoppable(lambda check: read(context, check))

    return Action(target.label, Effects(reads=(target.path,), links=target.links), run)


def _read_structure(
    file: BinaryIO, target: Target, args: ReadFileInput, context: CallContext, check: StopCheck, *, outline: bool
) -> Output | None:
    """Returns a notebook's cells, the named definitions or an outline. None means that the plain text is wanted."""
    is_notebook = target.path.suffix == ".ipynb"
    outline = outline and not (args.offset or args.limit or args.fresh)
    if not (is_notebook or args.symbol or outline):
        return None
    limit = _NOTEBOOK_BYTES if is_notebook else WHOLE_FILE_BYTES
    data = file.read(limit + 1)
    if len(data) > limit or not (text := decode(data)):
        return None
    known: LineRanges = ()
    if is_notebook and (notebook := parse_notebook(text.content)):
        wanted = DocumentRange(target.label, args.offset or 1, args.limit or None, check)
        output = read_notebook(notebook, wanted, context.artifacts)
    elif args.symbol:
        shown, known = named_definitions(target, text.content, args.symbol)
        output = Output(shown, args.symbol)
    elif outline and (listed := outline_instead(target, text.content)):
        output = Output(listed, "outline")
    else:
        return None
    return replace(output, facts=(FileSeen(str(target.path), digest_of(data), context.call_id, known=known),))


def _page_output(target: Target, page: FilePage, earlier: Sequence[EarlierRead], call_id: str) -> Output:
    summary = pluralize(page.last_line, "line") if page.whole else f"lines {page.first_line:,}-{page.last_line:,}"
    if page.digest is None:
        return Output(_with_footer(page.text, page), summary)
    seen = FileSeen(str(target.path), page.digest, call_id, known=())
    if page.cut or not page.text:
        return Output(_with_footer(page.text or "[Empty file.]", page), summary, facts=(seen,))
    shown: Literal["nothing", "text", "diff"]
    if text := unchanged_note(page, earlier):
        shown, summary = "nothing", "unchanged"
    elif text := diff_since_read(page, earlier):
        shown, summary = "diff", "changes only"
    else:
        shown, text = "text", page.text
    seen = replace(seen, shown=shown, first_line=page.first_line, last_line=page.last_line)
    return Output(_with_footer(text, page), summary, facts=(seen,))


def _with_footer(text: str, page: FilePage) -> str:
    if page.whole:
        return text
    if page.total_lines is None:
        extent = f"a {format_size(page.size)} file, over the 2 MB cap"
    else:
        extent = str(page.total_lines)
    if page.cut:
        footer = f"Line {page.first_line} of {extent}, cut after {len(text):,} characters. Use grep for the rest of it."
    else:
        footer = f"Lines {page.first_line}-{page.last_line} of {extent}."
    next_page = f" Go on with offset={page.last_line + 1}." if page.more else ""
    return text.removesuffix("\n") + f"\n[{footer}{next_page}]"
