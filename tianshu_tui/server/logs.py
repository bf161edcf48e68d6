"""The server's log. It says what failed and where, and never quotes a request."""

import logging
import traceback
from typing import Any


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(RedactingFormatter("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # It quotes the forms that it cannot parse.


class RedactingFormatter(logging.Formatter):
    """Logs only an exception's type and traceback, since its message may contain source code, a prompt or a key."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return super().formatMessage(record).partition("\n")[0]  # asyncio quotes the exception on later lines.

    def formatException(self, ei: Any) -> str:
        return _redact(ei[1])


def _redact(error: BaseException) -> str:
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return "\n".join(["".join(traceback.format_tb(error.__traceback__)) + type(error).__name__, *map(_redact, inner)])
