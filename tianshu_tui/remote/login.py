"""Signs in to a Tianshu server, and out again."""

import asyncio
from collections.abc import Callable
from contextlib import closing
from urllib.parse import urlencode

from tianshu_tui.base.text import escape_controls
from tianshu_tui.base.values import Value
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.jsonfile import editing_json, read_json
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import ProviderError, TianshuError
from tianshu_tui.providers.failures import AttemptFailed
from tianshu_tui.providers.oauth_callback import OAuthCallback, open_browser
from tianshu_tui.providers.tokens import Tokens
from tianshu_tui.remote.account import ServerRefused, SignInConfig, fetch, is_outage, server_file, sign_in_config

TIMEOUT_MINUTES = 10
DEVICE_GRANT = "urn:ietf:params:oauth:grant-type:device_code"
_REVOKE_ADVICE = "The server's operator can end a sign-in with `tianshu admin revoke`."
_REFUSED_MESSAGE = "The sign-in was refused in the browser. Run `tianshu login` to try again."


class _DeviceCode(Value):
    device_code: str
    user_code: str
    verification_uri: str
    interval: float = 5


async def log_in(url: str, credentials: Credentials, notify: Callable[[str], None], *, device: bool) -> None:
    config = await sign_in_config(url)
    try:
        async with asyncio.timeout(TIMEOUT_MINUTES * 60):
            answer = await (_by_device_code if device else _by_browser)(config, notify)
        earlier = Tokens.stored(url, credentials)
        Tokens.granted(config.client_id, answer).save(url, credentials)
    except TimeoutError:
        raise TianshuError(f"Nobody signed in within {TIMEOUT_MINUTES} minutes. Run `tianshu login` again.") from None
    except AttemptFailed as failure:
        raise TianshuError(f"Cannot sign in: {failure.detail}. Check the address.") from None
    with editing_json(server_file(credentials)) as saved:
        saved.update(version=1, url=url)
    if earlier:
        try:
            await _revoke(config, earlier)
        except TianshuError as error:
            notify(f"This machine's earlier sign-in could not be ended. {error} {_REVOKE_ADVICE}")


async def log_out(url: str, credentials: Credentials) -> None:
    """This machine forgets the tokens and the server, even if the server cannot be told."""
    tokens = Tokens.stored(url, credentials)
    credentials.delete(url)
    if read_json(server_file(credentials)).get("url") == url:
        server_file(credentials).unlink(missing_ok=True)
    if tokens:
        try:
            await _revoke(await sign_in_config(url), tokens)
        except TianshuError as error:
            problem = "The tokens are deleted here, but the server was not told."
            raise TianshuError(f"{problem} {error} {_REVOKE_ADVICE}") from None


async def _revoke(config: SignInConfig, tokens: Tokens) -> None:
    form = {"token": tokens.refresh or tokens.access, "client_id": tokens.client_id}
    await fetch(dict, config.revocation_endpoint, data=form)


async def _by_browser(config: SignInConfig, notify: Callable[[str], None]) -> Json:
    with closing(OAuthCallback()) as callback:
        address = f"{config.authorization_endpoint}?{urlencode({'client_id': config.client_id, **callback.query})}"
        notify(f"Sign in with your browser, at this address:\n{escape_controls(address)}")
        notify("If your browser is on another machine, press Ctrl+C and add --device.")
        open_browser(address)
        answer = await callback.redirect_query()
        if "code" not in answer:
            raise TianshuError(_REFUSED_MESSAGE)
        # The callback keeps listening meanwhile, because a double click on Allow sends the browser to it twice.
        form = {"grant_type": "authorization_code", "client_id": config.client_id}
        return await fetch(dict, config.token_endpoint, data=form | callback.token_form(answer["code"]))


async def _by_device_code(config: SignInConfig, notify: Callable[[str], None]) -> Json:
    code = await fetch(_DeviceCode, config.device_authorization_endpoint, data={"client_id": config.client_id})
    steps = f"In a browser on any machine, open {code.verification_uri}\nand type the code {code.user_code}"
    notify(escape_controls(steps))
    form = {"grant_type": DEVICE_GRANT, "client_id": config.client_id, "device_code": code.device_code}
    while True:
        await asyncio.sleep(max(1, code.interval))
        try:
            return await fetch(dict, config.token_endpoint, data=form)
        except ProviderError as error:
            reason = error.code if isinstance(error, ServerRefused) else ""
            if reason == "access_denied":
                raise TianshuError(_REFUSED_MESSAGE) from None
            if reason != "authorization_pending" and not is_outage(error):
                raise
