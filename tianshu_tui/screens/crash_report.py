"""Saves the unsent draft after an unexpected exit, and writes a report after a crash."""

import json
import os
import platform
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui import __version__
from tianshu_tui.base.atomic_write import write_private
from tianshu_tui.base.text import escape_controls
from tianshu_tui.config.jsonfile import MAX_BYTES, editing_json, read_json
from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import EngineClosed

DRAFT_VERSION = 1
MAX_DRAFT_BYTES = MAX_BYTES - 100  # This is the draft's size as JSON, and leaves room for the rest of its file.
# Python builds these messages from names in the code. Any other message may quote a key, a prompt or a file.
_SAFE_TO_QUOTE = (AttributeError, ImportError, IndexError, NameError, RecursionError, TypeError, ZeroDivisionError)


def save_after_failure(paths: Paths, closed: EngineClosed, draft: str, crash: BaseException | None) -> EngineClosed:
    problems = [_write_report(paths, crash) if crash else closed.error]
    if draft.strip():
        try:
            if file := _save_draft(paths, draft):
                problems += [f"Your draft is too long to come back by itself. It is in {file}."]
            elif problems[0]:
                problems += ["Your draft will be back at the next start."]
        except TianshuError as error:
            problems += [f"{error} Your draft was:\n{escape_controls(draft)}"]
    return replace(closed, error=" ".join(problems).strip())


def _save_draft(paths: Paths, draft: str) -> Path | None:
    """Appends to any draft that another window saved. One too long to restore gets a file, which is returned."""
    with editing_json(_draft_file(paths)) as saved:
        text = f"{saved.get('text', '')}\n{draft}".lstrip("\n")
        if len(json.dumps(text)) > MAX_DRAFT_BYTES:
            write_private(file := paths.sessions / f"draft-{_unique_name()}.txt", draft.encode(errors="replace"))
            return file
        saved.update(version=DRAFT_VERSION, text=text)
    return None


def take_draft(paths: Paths) -> str:
    with suppress(TianshuError, OSError):
        if text := read_json(_draft_file(paths)).get("text"):
            _draft_file(paths).unlink()
            return str(text)
    return ""


def _write_report(paths: Paths, error: BaseException) -> str:
    """Writes the report, and returns the message for the user."""
    versions = f"Tianshu {__version__}, Python {platform.python_version()}, {platform.platform()}"
    report = "\n".join([versions, f"TERM={os.environ.get('TERM', '')}", *_format_traces(error, set())]) + "\n"
    path = paths.home / "crashes" / f"{_unique_name()}.txt"
    try:
        write_private(path, report.encode(errors="replace"))
    except OSError:
        return f"Tianshu crashed. Please report this:\n{report}"
    return f"Tianshu crashed ({_safe_summary(error)}). Please report it, and attach {path}."


def _unique_name() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"


def _draft_file(paths: Paths) -> Path:
    return paths.sessions / "draft.json"


def _format_traces(error: BaseException, seen: set[int]) -> Iterator[str]:
    seen.add(id(error))
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for earlier in (error.__cause__ or error.__context__, *members):
        if earlier and id(earlier) not in seen:
            yield from _format_traces(earlier, seen)
    yield "\n" + "".join(traceback.format_tb(error.__traceback__)) + _safe_summary(error)


def _safe_summary(error: BaseException) -> str:
    kind = type(error).__name__
    if type(error) in _SAFE_TO_QUOTE and str(error):
        return f"{kind}: {error}"
    return f"{kind}: {error.strerror}" if isinstance(error, OSError) and error.strerror else kind
