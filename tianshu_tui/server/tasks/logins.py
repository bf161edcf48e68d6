"""Encrypts the login in a repository URL. The stored form is the bare URL, then a line with the whole URL encrypted.

The key is not in the database, so the database and its backups give nobody access to a repository.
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
from tianshu_tui.extensions.importing.tokens import redact_tokens

SECRET_VARIABLE = "TIANSHU_SERVER_SECRET"
MIN_SECRET_LENGTH = 32

log = logging.getLogger(__name__)


def default_to_own_secret(home: Path) -> None:
    """Creates and uses a secret in `home` if none is set. This suits only a server with a single replica."""
    if not os.environ.get(SECRET_VARIABLE):
        file = home / "server.secret"
        if not file.exists():
            write_private(file, secrets.token_hex(MIN_SECRET_LENGTH).encode())
        os.environ[SECRET_VARIABLE] = file.read_text()


def encrypt_url(url: str) -> str:
    if (address := without_password(url)) == url:
        return url
    if cipher := _cipher():
        return f"{address}\n{cipher.encrypt(url.encode()).decode()}"
    if _is_plain_username(unquote(url.partition("://")[2].rpartition("@")[0])):
        return url
    raise HTTPException(
        422,
        "This server cannot keep the password or token in that URL safe. Leave it out, and give git on the worker "
        f"its own credentials. Or have the operator set {SECRET_VARIABLE}, of {MIN_SECRET_LENGTH} characters or more.",
    )


def display_url(stored: str) -> str:
    return without_password(stored.partition("\n")[0])


def decrypt_url(stored: str) -> str:
    """Without the right secret, returns the bare URL, which the worker's own credentials may be able to fetch."""
    address, _, encrypted = stored.partition("\n")
    if encrypted and (cipher := _cipher()):
        with suppress(InvalidToken):
            return cipher.decrypt(encrypted).decode()
    if encrypted:
        log.warning("The login for %s cannot be read. Give every replica the same %s.", address, SECRET_VARIABLE)
    return address


def _is_plain_username(login: str) -> bool:
    return ":" not in login and redact_tokens(login) == login


def _cipher() -> Fernet | None:
    secret = os.fsencode(os.environ.get(SECRET_VARIABLE, "").strip())
    return Fernet(urlsafe_b64encode(sha256(secret).digest())) if len(secret) >= MIN_SECRET_LENGTH else None
