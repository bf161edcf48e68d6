"""Finds a provider's key: from its command, else the environment, else the store."""

import asyncio
import os
import subprocess
import threading
from functools import cache
from pathlib import Path

from tianshu_tui.base.text import escape_controls, one_line
from tianshu_tui.base.threads import run_in_daemon_thread
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.scripts import script_digests
from tianshu_tui.protocol.errors import ProviderError
from tianshu_tui.providers.catalog import Endpoint
from tianshu_tui.providers.failures import MAX_DETAIL_CHARACTERS, key_advice

COMMAND_SECONDS = 60


def has_key(endpoint: Endpoint, credentials: Credentials) -> bool:
    """Whether a request could be sent. That also takes an address, which the clouds' presets lack at first."""
    is_known = endpoint.key_command or key_in_environment(endpoint) or credentials.has(endpoint.name)
    return bool(endpoint.base_url and (is_known or not endpoint.needs_key))


async def find_key(endpoint: Endpoint, credentials: Credentials, refused: str | None = None) -> str:
    """Returns "" if the provider needs none. Its command runs again only if its last key is the `refused` one."""
    if endpoint.key_command:
        # In the current folder, a command of the user's such as `python -m tokens` would run a project's code.
        command = _key_command(endpoint.key_command, Path(endpoint.key_folder or "~").expanduser())
        key = await run_in_daemon_thread(lambda: command.key(endpoint, refused))
        credentials.mask(endpoint.name, key)
        return key
    key = key_in_environment(endpoint) or (await asyncio.to_thread(credentials.get, endpoint.name) or "").strip()
    if not key and endpoint.needs_key:
        advice = f"{key_advice(endpoint)} For another provider, run `tianshu config`."
        raise ProviderError("auth", f"There is no key for {endpoint.label}. {advice}")
    return key


def key_in_environment(endpoint: Endpoint) -> str:
    return os.environ.get(endpoint.key_env or "", "").strip()


class _KeyCommand:
    """Keeps the key that a command printed, so that subagents and searches do not each run it."""

    def __init__(self, text: str, folder: Path) -> None:
        self._text = text
        self._folder = folder
        self._lock = threading.Lock()
        self._key: str | None = None

    def key(self, endpoint: Endpoint, refused: str | None) -> str:
        with self._lock:
            if self._key is None or self._key == refused:
                try:
                    self._key = self._run(endpoint)
                except (OSError, ValueError) as error:
                    cause = escape_controls(one_line(str(error)))[:MAX_DETAIL_CHARACTERS].rstrip(".")
                    message = f"The apiKeyCommand of {endpoint.label} gave no key: {cause}. {key_advice(endpoint)}"
                    raise ProviderError("auth", message) from None
            return self._key

    def _run(self, endpoint: Endpoint) -> str:
        if endpoint.key_scripts is not None and endpoint.key_scripts != script_digests([self._text], self._folder):
            raise ValueError("a script that it names has changed since Tianshu started. Read it, and start again")
        try:
            done = subprocess.run(
                self._text,
                shell=True,
                cwd=self._folder,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=COMMAND_SECONDS,
                start_new_session=True,  # It must not ask on the terminal that the app is drawing on.
            )
        except subprocess.TimeoutExpired:
            raise ValueError(f"it did not end within {COMMAND_SECONDS} seconds") from None
        if done.returncode:
            raise ValueError(f"it exited with {done.returncode}. {done.stderr}")
        if len(words := done.stdout.split()) != 1:
            raise ValueError(f"it printed {len(words)} words, and should print the key alone")
        return words[0]


@cache
def _key_command(text: str, folder: Path) -> _KeyCommand:
    return _KeyCommand(text, folder)
