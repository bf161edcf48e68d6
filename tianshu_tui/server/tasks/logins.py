"""A repository's URL as it is stored: without its login, and then, on a second line, whole but encrypted.

The key is kept apart, so the database and its backups give nobody a way into a repository.
"""

import logging
import os
import secrets
from base64 import urlsafe_b64encode
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from urllib.parse import unquote

from cryptography.fernet import Fernet, InvalidToken
from fastapi import HTTPException

from tianshu_tui.base.atomic_write import write_private
from tianshu_tui.base.text import without_password
from tianshu_tui.extensions.importing.tokens import without_tokens

SECRET_VARIABLE = "TIANSHU_SERVER_SECRET"
SHORTEST_SECRET = 32

log = logging.getLogger(__name__)


def default_to_own_secret(home: Path) -> None:
    """For a server with no other replica to agree with."""
    if not os.environ.get(SECRET_VARIABLE):
        file = home / "server.secret"
        if not file.exists():
            write_private(file, secrets.token_hex(SHORTEST_SECRET).encode())
        os.environ[SECRET_VARIABLE] = file.read_text()


def sealed(url: str) -> str:
    if (address := without_password(url)) == url:
        return url
    if cipher := _cipher():
        return f"{address}\n{cipher.encrypt(url.encode()).decode()}"
    if _is_only_a_name(unquote(url.partition("://")[2].rpartition("@")[0])):
        return url
    raise HTTPException(
        422,
        "This server cannot keep the password or token in that URL safe. Leave it out, and give git on the worker "
        f"its own credentials. Or have the operator set {SECRET_VARIABLE}, of {SHORTEST_SECRET} characters or more.",
    )


def shown(stored: str) -> str:
    return without_password(stored.partition("\n")[0])


def opened(stored: str) -> str:
    """Without the right secret it gives the address alone, which the worker's own credentials may open."""
    address, _, whole = stored.partition("\n")
    if whole and (cipher := _cipher()):
        with suppress(InvalidToken):
            return cipher.decrypt(whole).decode()
    if whole:
        log.warning("The login for %s cannot be read. Give every replica the same %s.", address, SECRET_VARIABLE)
    return address


def _is_only_a_name(login: str) -> bool:
    return ":" not in login and without_tokens(login) == login


def _cipher() -> Fernet | None:
    secret = os.fsencode(os.environ.get(SECRET_VARIABLE, "").strip())
    return Fernet(urlsafe_b64encode(sha256(secret).digest())) if len(secret) >= SHORTEST_SECRET else None
