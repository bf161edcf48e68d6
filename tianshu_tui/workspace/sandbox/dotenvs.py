"""Finds the values in a project's `.env` files that must be masked once commands can read them."""

import re
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Iterator
from io import StringIO
from urllib.parse import quote

from dotenv.parser import parse_stream

from tianshu_tui.base.masking import MIN_SECRET_LENGTH
from tianshu_tui.workspace.sandbox.environment import LOGIN_IN_URL, SECRET_NAME
from tianshu_tui.workspace.sandbox.grants import is_dotenv
from tianshu_tui.workspace.sandbox.repositories import read_small

# A mask applies to all that the model reads, so masking `development` would garble the project's own code.
_ORDINARY = re.compile(r"[a-z]{,12}|(https?://)?(localhost|127\.0\.0\.1)(:\d+)?/?")


def holds_login(path: str) -> bool:
    return any(logins_in(path)) if is_dotenv(path) else "PRIVATE KEY" in read_small(path)


def encodings_of(value: str) -> Iterator[str]:
    """The value in hex, in base64, as a URL holds it, and reversed."""
    if len(value) < MIN_SECRET_LENGTH:
        return
    data = value.encode(errors="replace")
    yield from (data.hex(), data.hex().upper(), quote(data, safe=""), value[::-1])
    # Base64 works on groups of three bytes, and the value may start at any place in one.
    for rest in (data, data[1:], data[2:]):
        for encode in (b64encode, urlsafe_b64encode):
            text = encode(rest[: len(rest) // 3 * 3]).decode()
            # A line break may fall anywhere in it, so its halves are masked too.
            yield from (text, text[: len(text) // 2], text[len(text) // 2 :])


def logins_in(path: str) -> Iterator[tuple[str, str]]:
    """Yields only obvious secrets. A committed file is mostly settings, which also appear in the project's code."""
    for name, value in secrets_in(path):
        parts = [value] if SECRET_NAME.search(name) else LOGIN_IN_URL.findall(value)
        yield from ((name, part) for part in parts if not _ORDINARY.fullmatch(part))


def names_in(path: str) -> list[str]:
    return [name for name, *_ in parse_stream(StringIO(read_small(path).removeprefix("\ufeff"))) if name]


def secrets_in(path: str) -> Iterator[tuple[str, str]]:
    for name, value, *_ in parse_stream(StringIO(read_small(path).removeprefix("\ufeff"))):
        if name and value and (SECRET_NAME.search(name) or not _ORDINARY.fullmatch(value)):
            yield from ((name, part) for part in (*value.splitlines(), *LOGIN_IN_URL.findall(value)))
