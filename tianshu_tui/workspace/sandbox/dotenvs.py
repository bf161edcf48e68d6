"""The values in a project's `.env` files, to be masked once commands may read them."""

import re
from collections.abc import Iterator
from io import StringIO

from dotenv.parser import parse_stream

from tianshu_tui.workspace.sandbox.environment import LOGIN_IN_URL, SECRET_NAME
from tianshu_tui.workspace.sandbox.repositories import read_small

# A mask applies to all that the model reads, so masking `development` would garble the project's own code.
_ORDINARY = re.compile(r"[a-z]{,12}|(https?://)?(localhost|127\.0\.0\.1)(:\d+)?/?")


def secrets_in(path: str) -> Iterator[tuple[str, str]]:
    for name, value, *_ in parse_stream(StringIO(read_small(path).removeprefix("\ufeff"))):
        if name and value and (SECRET_NAME.search(name) or not _ORDINARY.fullmatch(value)):
            yield from ((name, part) for part in (*value.splitlines(), *LOGIN_IN_URL.findall(value)))
