"""Keys and tokens: in the OS keyring, else in a file that only the user can read."""

import hashlib
import json
import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from typing import Any

from tianshu_tui.base.masking import Masker
from tianshu_tui.config.jsonfile import editing_json, read_json
from tianshu_tui.protocol.errors import TianshuError

FORMAT_VERSION = 1
KEYRING_SECONDS = 5.0


class Credentials:
    """Calls block for up to `KEYRING_SECONDS`, so async code makes them in a thread."""

    def __init__(self, home: Path, masker: Masker | None = None) -> None:
        """The `masker` learns each secret that passes through."""
        self._masker = masker or Masker()
        self.file = home / "credentials.json"
        # Listing the names that are in the keyring spares every other lookup its import and its unlock dialog.
        self._index = home / "keyring.json"
        self._service = f"tianshu-{hashlib.sha256(os.fsencode(home)).hexdigest()[:8]}"

    def has(self, name: str) -> bool:
        return name in self._filed() or name in self._in_keyring()

    def place(self, name: str) -> str:
        """Where a secret that it `has` is kept."""
        return str(self.file) if name in self._filed() else "the OS keyring"

    def get(self, name: str) -> str | None:
        if name in (filed := self._filed()) or name not in self._in_keyring():
            return self._noted(name, filed.get(name))
        try:
            secret: str | None = _with_keyring(lambda keyring: keyring.get_password(self._service, name))
        except _NoKeyring:
            again = f"store the key again with `tianshu config set-key {name}`"
            if "://" in name:  # A server's tokens are named by its address.
                again = "sign in again with `tianshu login`"
            raise TianshuError(
                f"The key for {name} is in the OS keyring, which is locked or does not answer. Unlock it, or {again}."
            ) from None
        return self._noted(name, secret)

    def set(self, name: str, secret: str) -> str:
        """Returns where the secret went."""
        self._noted(name, secret)

        def store(keyring: Any) -> None:
            keyring.set_password(self._service, name, secret)
            # A keyring that is switched off takes a secret without complaint, and drops it.
            if keyring.get_password(self._service, name) != secret:
                raise _NoKeyring

        try:
            _with_keyring(store)
        except _NoKeyring:
            self._save_filed({name: secret})
            return str(self.file)
        with editing_json(self._index) as index:
            index.update(version=FORMAT_VERSION, names=sorted({*index.get("names", ()), name}))
        if name in self._filed():
            self._save_filed({name: None})
        return "the OS keyring"

    def set_in_file(self, name: str, secret: str) -> None:
        """For a secret that is needed while the keyring is locked."""
        if self._filed().get(name) != secret:
            self._save_filed({name: secret})
            with suppress(TianshuError):  # What is left there is never read again.
                self._delete_from_keyring(name)

    def is_in_file(self, name: str) -> bool:
        return name in self._filed()

    def delete(self, name: str) -> None:
        if name in self._filed():
            self._save_filed({name: None})
        self._delete_from_keyring(name)

    def _delete_from_keyring(self, name: str) -> None:
        if name in self._in_keyring():
            try:
                _with_keyring(lambda k: k.get_password(self._service, name) and k.delete_password(self._service, name))
            except _NoKeyring:
                raise TianshuError("The OS keyring is locked or does not answer. Unlock it, and try again.") from None
            with editing_json(self._index) as index:
                index.update(names=sorted({*index.get("names", ())} - {name}))

    def mask_filed(self) -> None:
        """Those in the keyring are left until they are needed, because asking for them may open a dialog."""
        for name, secret in self._filed().items():
            self._noted(name, secret)

    def _noted(self, name: str, secret: str | None) -> str | None:
        for value in _parts(secret or ""):
            self._masker.add_key(f"{name} key", value)
        return secret

    def _filed(self) -> dict[str, str]:
        secrets = read_json(self.file).get("secrets", {})
        if not (isinstance(secrets, dict) and all(isinstance(secret, str) for secret in secrets.values())):
            raise TianshuError(f'{self.file}: "secrets" must map names to keys in quotes. Mend or remove the file.')
        return secrets

    def _in_keyring(self) -> list[str]:
        return list(read_json(self._index).get("names", ()))

    def _save_filed(self, changes: dict[str, str | None]) -> None:
        with editing_json(self.file) as data:
            secrets = {**self._filed(), **changes}
            data.update(version=FORMAT_VERSION, secrets={name: value for name, value in secrets.items() if value})


def _parts(secret: str) -> list[str]:
    """A sign-in is stored as a JSON object of tokens."""
    try:
        tokens = json.loads(secret)
        return [str(tokens["access"]), str(tokens["refresh"])]
    except (ValueError, TypeError, KeyError):
        return [secret]


class _NoKeyring(Exception):
    pass


def _with_keyring(use: Callable[[Any], Any]) -> Any:
    """A locked keyring can wait forever for a dialog, so the call runs in a thread that may be abandoned."""
    outcome: Future[Any] = Future()

    def attempt() -> None:
        try:
            import keyring

            outcome.set_result(use(keyring))
        except Exception as error:  # Each back end raises its own platform's errors.
            outcome.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    try:
        return outcome.result(KEYRING_SECONDS)
    except Exception as error:
        raise _NoKeyring from error
