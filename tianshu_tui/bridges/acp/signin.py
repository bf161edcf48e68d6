"""The ways in which an editor can give Tianshu a model."""

import asyncio
import sys
from collections.abc import Sequence
from pathlib import Path

from acp import RequestError, schema

from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.saving import save_settings
from tianshu_tui.config.settings import load_config
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import TypingMode
from tianshu_tui.providers.catalog import Catalog, Endpoint
from tianshu_tui.providers.failures import key_advice
from tianshu_tui.providers.keys import has_key

CHATGPT, STORED_KEY = "chatgpt", "stored-key"
BROWSER_SECONDS = 600

AuthMethod = schema.TerminalAuthMethod | schema.AuthMethodAgent


def auth_methods(has_terminal: bool) -> list[AuthMethod]:
    guided = schema.TerminalAuthMethod(id="setup", name="Choose a provider and enter its key", args=["--setup"])
    return [
        *([guided] if has_terminal else []),
        schema.AuthMethodAgent(id=CHATGPT, name="Sign in with ChatGPT", description="Needs a Plus or Pro plan"),
        schema.AuthMethodAgent(
            id=STORED_KEY, name="Use my key", description="Run `tianshu config` in a terminal first"
        ),
    ]


def require_key(paths: Paths) -> None:
    """The error's code makes an editor offer the `auth_methods`."""
    endpoint = _catalog(paths).resolve(None).endpoint
    if not has_key(endpoint, Credentials(paths.home)):
        raise _sign_in_needed(f"There is no key for {endpoint.label}. {key_advice(endpoint)}")


async def authenticate(method_id: str) -> None:
    paths = Paths.around(Path.cwd())
    try:
        if method_id == CHATGPT:
            await _sign_in(paths, _catalog(paths).endpoints["codex"])
        await asyncio.to_thread(require_key, paths)
    except TianshuError as error:
        raise _sign_in_needed(str(error)) from None


async def _sign_in(paths: Paths, endpoint: Endpoint) -> None:
    from tianshu_tui.providers.signin import sign_in

    await sign_in(endpoint, Credentials(paths.home), _BrowserOnly(), lambda text: print(text, file=sys.stderr))
    save_settings(paths, {"provider": {"default": endpoint.name}})


def _catalog(paths: Paths) -> Catalog:
    return Catalog(load_config(paths).settings.provider)


def _sign_in_needed(reason: str) -> RequestError:
    return RequestError(RequestError.auth_required().code, reason)


class _BrowserOnly:
    """An editor has nowhere to paste an address, so the question only waits for the browser."""

    async def ask(
        self, question: str, choices: Sequence[str] = (), *, default: str = "", typed: TypingMode = "never"
    ) -> str | None:
        await asyncio.sleep(BROWSER_SECONDS)
        return None
