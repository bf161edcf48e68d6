"""The worker's log: two files of bounded size, redacted both as they are written and as they are read."""

import logging
import re
from collections.abc import Iterable
from contextlib import suppress
from logging.handlers import RotatingFileHandler
from pathlib import Path

from tianshu_tui.base.atomic_write import make_private_folder
from tianshu_tui.base.masking import Masker
from tianshu_tui.base.text import escape_controls, redact_logins
from tianshu_tui.extensions.importing.tokens import redact_tokens
from tianshu_tui.worker.connection import worker_folder

FILE_BYTES = 2 << 20
MAX_RECORD_CHARACTERS = 8000
_OUR_TOKEN = re.compile(r"\btsu_[\w-]+")


class _RedactingFormatter(logging.Formatter):
    def __init__(self, secrets: Iterable[str]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
        self._masker = Masker()
        for secret in secrets:
            self._masker.add("token", secret)

    def format(self, record: logging.LogRecord) -> str:
        text = self._masker.mask(super().format(record))
        half = MAX_RECORD_CHARACTERS // 2
        return _redacted(text if len(text) <= MAX_RECORD_CHARACTERS else f"{text[:half]}…{text[-half:]}")


def start_logging(home: Path, secrets: Iterable[str] = ()) -> None:
    """Logs to the file and to stderr. Call it again once more secrets are known."""
    handlers: list[logging.Handler] = [logging.StreamHandler()]
    with suppress(OSError):  # On a full disk, a worker can still deliver what it has.
        make_private_folder(worker_folder(home))
        handlers.append(RotatingFileHandler(log_file(home), maxBytes=FILE_BYTES, backupCount=1, encoding="utf-8"))
    formatter = _RedactingFormatter(secrets)
    for handler in handlers:
        handler.setFormatter(formatter)
    logging.raiseExceptions = False
    logging.basicConfig(handlers=handlers, force=True)
    logging.getLogger("tianshu_tui").setLevel(logging.INFO)


def last_lines(home: Path, count: int) -> list[str]:
    lines: list[str] = []
    for file in (Path(f"{log_file(home)}.1"), log_file(home)):
        with suppress(FileNotFoundError):
            lines += file.read_text("utf-8", "replace").splitlines()
    return [_redacted(line) for line in lines[-count:]]


def log_file(home: Path) -> Path:
    return worker_folder(home) / "worker.log"


def _redacted(text: str) -> str:
    return escape_controls(redact_tokens(_OUR_TOKEN.sub("[redacted]", redact_logins(text)), lambda: "[redacted]"))
