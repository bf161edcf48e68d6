"""What an exit that the user did not ask for leaves behind: the draft and, after a crash, a report."""

import os
import platform
import time
import traceback
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from tianshu_tui import __version__
from tianshu_tui.config.atomic import write_private
from tianshu_tui.config.jsonfile import editing_json, read_json
from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import EngineClosed
from tianshu_tui.protocol.text import inert

DRAFT_VERSION = 1
# Python words these itself, from names in the code. Any other message may quote a key, a prompt or a file.
_SAFE_TO_QUOTE = (AttributeError, ImportError, IndexError, NameError, RecursionError, TypeError, ZeroDivisionError)


def wind_up(paths: Paths, closed: EngineClosed, draft: str, crash: BaseException | None) -> EngineClosed:
    problems = [_report(paths, crash) if crash else closed.error]
    if draft.strip():
        try:
            _keep_draft(paths, draft)
            problems += ["Your draft will be back at the next start."] if problems[0] else []
        except TianshuError as error:
            problems += [f"{error} Your draft was:\n{inert(draft)}"]
    return replace(closed, error=" ".join(problems).strip())


def _keep_draft(paths: Paths, draft: str) -> None:
    """Behind any that another window left."""
    with editing_json(_draft_file(paths)) as kept:
        kept.update(version=DRAFT_VERSION, text=f"{kept.get('text', '')}\n{draft}".lstrip("\n"))


def take_draft(paths: Paths) -> str:
    with suppress(TianshuError, OSError):
        if text := read_json(_draft_file(paths)).get("text"):
            _draft_file(paths).unlink()
            return str(text)
    return ""


def _report(paths: Paths, error: BaseException) -> str:
    """Returns what to tell the user."""
    versions = f"Tianshu {__version__}, Python {platform.python_version()}, {platform.platform()}"
    report = "\n".join([versions, f"TERM={os.environ.get('TERM', '')}", *_described(error, set())]) + "\n"
    path = paths.home / "crashes" / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.txt"
    try:
        write_private(path, report.encode(errors="replace"))
    except OSError:
        return f"Tianshu crashed. Please report this:\n{report}"
    return f"Tianshu crashed ({_headline(error)}). Please report it, and attach {path}."


def _draft_file(paths: Paths) -> Path:
    return paths.sessions / "draft.json"


def _described(error: BaseException, seen: set[int]) -> Iterator[str]:
    seen.add(id(error))
    members = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    for earlier in (error.__cause__ or error.__context__, *members):
        if earlier and id(earlier) not in seen:
            yield from _described(earlier, seen)
    yield "\n" + "".join(traceback.format_tb(error.__traceback__)) + _headline(error)


def _headline(error: BaseException) -> str:
    detail = str(error) if type(error) in _SAFE_TO_QUOTE else error.strerror if isinstance(error, OSError) else ""
    return f"{type(error).__name__}: {detail}" if detail else type(error).__name__
