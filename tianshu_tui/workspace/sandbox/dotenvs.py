"""Finds the values in a project's `.env` files that must be masked once commands can read them."""

import re
from collections.abc import Iterator
from io import StringIO

from dotenv.parser import parse_stream

from tianshu_tui.workspace.sandbox.environment import LOGIN_IN_URL, SECRET_NAME
from tianshu_tui.workspace.sandbox.repositories import read_small

# A mask applies to all that the model reads, so masking `development` would garble the project's own code.
_ORDINARY = re.compile(r"[a-z]{,12}|(https?://)?(localhost|127\.0\.0\.1)(:\d+)?/?")


def logins_in(path: str) -> Iterator[tuple[str, str]]:
    """Yields only obvious secrets. A committed file is mostly settings, which also appear in the project's code."""
    for name, value in secrets_in(path):
        parts = [value] if SECRET_NAME.search(name) else LOGIN_IN_URL.findall(value)
        yield from ((name, part) for part in parts if not _ORDINARY.fullmatch(part))


def secrets_in(path: str) -> Iterator[tuple[str, str]]:
    for name, value, *_ in parse_stream(StringIO(read_small(path).removeprefix("\ufeff"))):
        if name and value and (SECRET_NAME.search(name) or not _ORDINARY.fullmatch(value)):
            yield from ((name, part) for part in (*value.splitlines(), *LOGIN_IN_URL.findall(value)))
