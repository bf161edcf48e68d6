"""Keys and tokens: in the OS keyring, else in a file that only the user can read."""

import hashlib
import json
import os
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

from tianshu_tui.base.masking import Masker
from tianshu_tui.base.threads import start_daemon_thread
from tianshu_tui.config.jsonfile import editing_json, read_json
from tianshu_tui.protocol.errors import TianshuError

FORMAT_VERSION = 1
KEYRING_SECONDS = 5.0


class Credentials:
    """Calls block for up to `KEYRING_SECONDS`, so async code makes them in a thread."""

    def __init__(self, home: Path, masker: Masker | None = None) -> None:
        """Each secret that is read or stored is added to the `masker`."""
        self._masker = masker or Masker()
        self.file = home / "credentials.json"
        # This index lets a lookup of any other name skip the keyring's slow import and its unlock dialog.
        self._index = home / "keyring.json"
        self._service = f"tianshu-{hashlib.sha256(os.fsencode(home)).hexdigest()[:8]}"

    def has(self, name: str) -> bool:
        return name in self._file_secrets() or name in self._keyring_names()

    def place(self, name: str) -> str:
        """Returns where a stored secret is kept, in words for the user."""
        return str(self.file) if name in self._file_secrets() else "the OS keyring"

    def get(self, name: str) -> str | None:
        if name in (in_file := self._file_secrets()) or name not in self._keyring_names():
            return self._add_to_masker(name, in_file.get(name))
        try:
            secret: str | None = _with_keyring(lambda keyring: keyring.get_password(self._service, name))
        except _KeyringUnavailable:
            advice = f"store the key again with `tianshu config set-key {name}`"
            if "://" in name:  # A server's tokens are named by its address.
                advice = "sign in again with `tianshu login`"
            raise TianshuError(
                f"The key for {name} is in the OS keyring, which is locked or does not answer. Unlock it, or {advice}."
            ) from None
        return self._add_to_masker(name, secret)

    def set(self, name: str, secret: str) -> str:
        """Returns where the secret went."""
        self._add_to_masker(name, secret)

        def store(keyring: Any) -> None:
            keyring.set_password(self._service, name, secret)
            # A disabled keyring accepts a secret without an error, and drops it.
            if keyring.get_password(self._service, name) != secret:
                raise _KeyringUnavailable

        try:
            _with_keyring(store)
        except _KeyringUnavailable:
            self._update_file({name: secret})
            return str(self.file)
        with editing_json(self._index) as index:
            index.update(version=FORMAT_VERSION, names=sorted({*index.get("names", ()), name}))
        if name in self._file_secrets():
            self._update_file({name: None})
        return "the OS keyring"

    def set_in_file(self, name: str, secret: str) -> None:
        """Stores a secret that must be readable while the keyring is locked."""
        if self._file_secrets().get(name) != secret:
            self._update_file({name: secret})
            with suppress(TianshuError):  # The file takes precedence, so a copy left in the keyring is harmless.
                self._delete_from_keyring(name)

    def is_in_file(self, name: str) -> bool:
        return name in self._file_secrets()

    def delete(self, name: str) -> None:
        if name in self._file_secrets():
            self._update_file({name: None})
        self._delete_from_keyring(name)

    def _delete_from_keyring(self, name: str) -> None:
        if name in self._keyring_names():
            try:
                _with_keyring(lambda k: k.get_password(self._service, name) and k.delete_password(self._service, name))
            except _KeyringUnavailable:
                raise TianshuError("The OS keyring is locked or does not answer. Unlock it, and try again.") from None
            with editing_json(self._index) as index:
                index.update(names=sorted({*index.get("names", ())} - {name}))

    def mask(self, name: str, secret: str) -> None:
        """Masks a secret that is not stored."""
        self._add_to_masker(name, secret)

    def mask_file_secrets(self) -> None:
        """Masks the file's secrets. Those in the keyring wait until they are used, as reading one may open a dialog."""
        for name, secret in self._file_secrets().items():
            self._add_to_masker(name, secret)

    def _add_to_masker(self, name: str, secret: str | None) -> str | None:
        for value in _tokens_in(secret or ""):
            self._masker.add_key(f"{name} key", value)
        return secret

    def _file_secrets(self) -> dict[str, str]:
        secrets = read_json(self.file).get("secrets", {})
        if not (isinstance(secrets, dict) and all(isinstance(secret, str) for secret in secrets.values())):
            raise TianshuError(f'{self.file}: "secrets" must map names to keys in quotes. Mend or remove the file.')
        return secrets

    def _keyring_names(self) -> list[str]:
        return list(read_json(self._index).get("names", ()))

    def _update_file(self, changes: dict[str, str | None]) -> None:
        with editing_json(self.file) as data:
            secrets = {**self._file_secrets(), **changes}
            data.update(version=FORMAT_VERSION, secrets={name: value for name, value in secrets.items() if value})


def _tokens_in(secret: str) -> list[str]:
    """Returns the strings to mask. A sign-in is stored as a JSON object that holds two tokens."""
    try:
        tokens = json.loads(secret)
        return [str(tokens["access"]), str(tokens["refresh"])]
    except (ValueError, TypeError, KeyError):
        return [secret]


class _KeyringUnavailable(Exception):
    pass


def _with_keyring(use: Callable[[Any], Any]) -> Any:
    """A locked keyring can wait forever for a dialog, so the call runs in a thread that may be abandoned."""
    try:
        return start_daemon_thread(lambda: use(import_module("keyring"))).result(KEYRING_SECONDS)
    except Exception as error:  # Each back end raises its own platform's errors.
        raise _KeyringUnavailable from error
