"""The server's log. It says what failed and where, and never quotes a request."""

import logging
import traceback
from typing import Any


def start_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(Discreet("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)  # It quotes the forms that it cannot parse.


class Discreet(logging.Formatter):
    """An exception's message may hold source, a prompt or a key, so only its type and its place are kept."""

    def formatMessage(self, record: logging.LogRecord) -> str:
        return super().formatMessage(record).partition("\n")[0]  # asyncio quotes the exception on later lines.

    def formatException(self, ei: Any) -> str:
        return _outline(ei[1])


def _outline(error: BaseException) -> str:
    inner = error.exceptions if isinstance(error, BaseExceptionGroup) else ()
    return "\n".join(["".join(traceback.format_tb(error.__traceback__)) + type(error).__name__, *map(_outline, inner)])
