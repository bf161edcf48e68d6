"""The OAuth server that terminals sign in to. Authlib runs the protocol; this file stores what it hands out."""

import re
import time
from collections.abc import Mapping
from typing import Any

from authlib.oauth2 import rfc6749, rfc7636, rfc8628
from authlib.oauth2.rfc6749.requests import BasicOAuth2Payload
from fastapi import Response
from fastapi.responses import JSONResponse
from sqlalchemy import Connection

from tianshu_tui.server import tokens
from tianshu_tui.server.tokens import DAY, HOUR, MINUTE, Token

CLIENT_ID = "tianshu-cli"
SIGN_IN_SECONDS = 30 * DAY  # Refreshing does not extend this, so a person who left the team loses access.

_SIGN_IN_KINDS: tuple[tokens.Kind, ...] = ("access", "refresh")
_LOOPBACK = re.compile(r"http://127\.0\.0\.1:[0-9]{1,5}/auth/callback")


class OAuthServer(rfc6749.AuthorizationServer[Any, Any, Response]):
    """Serves one request in one transaction. Authlib's request is a dict of parameters, and its user an account id."""

    def __init__(self, db: Connection, origin: str, family: str = "") -> None:
        super().__init__()
        self.family = family  # For the authorization code, if one is issued.
        self.db = db
        self.origin = origin
        self.register_token_generator("default", _new_tokens)
        self.register_grant(_CodeGrant, [_S256Challenge()])
        self.register_grant(_RefreshGrant)
        self.register_grant(_DeviceGrant)
        self.register_endpoint(_DeviceEndpoint(self))

    def query_client(self, client_id: str) -> "_CliClient | None":
        return _CliClient() if client_id == CLIENT_ID else None

    def save_token(self, token: dict[str, Any], request: Any) -> None:
        old: Token = (request.authorization_code or request.refresh_token or request.credential).token
        seconds_left = old.expires_at - time.time() if request.refresh_token and old.expires_at else SIGN_IN_SECONDS
        if not request.authorization_code:
            self._redeem(old)
        for kind, seconds in zip(_SIGN_IN_KINDS, (HOUR, seconds_left), strict=True):
            secret = token[f"{kind}_token"]
            tokens.issue(self.db, kind, request.user, seconds, secret=secret, family=old.family, replaces=old.digest)

    def create_oauth2_request(self, request: Any) -> "_OAuthRequest":
        return _OAuthRequest(self.origin, request)

    def handle_response(self, status: int | None, body: Any, headers: list[tuple[str, str]]) -> Response:
        return (JSONResponse if body else Response)(body, status or 200, dict(headers))

    def send_signal(self, name: str, *args: Any, **kwargs: Any) -> None:
        """Authlib requires this method, but we use no signals."""

    def find(self, kind: tokens.Kind, secret: str) -> "_StoredCredential | None":
        """A code or token that is used twice has been copied, so its whole sign-in is revoked."""
        token = tokens.find(self.db, kind, secret)
        if token and token.spent:
            tokens.revoke_family(self.db, token.family)
        return _StoredCredential(token) if token and not token.spent else None

    def spend(self, credential: "_StoredCredential") -> None:
        if not tokens.spend(self.db, credential.token):
            tokens.revoke_family(self.db, credential.token.family)
            raise rfc6749.InvalidGrantError

    def _redeem(self, token: Token) -> None:
        """An answer can be lost, so a refresh token or device code works again until the tokens for it are used."""
        if not tokens.withdraw_successors(self.db, token):
            raise rfc6749.InvalidGrantError
        tokens.confirm_receipt(self.db, token)


def _new_tokens(request: object = None, **_: object) -> dict[str, Any]:
    access, refresh = tokens.new_secret(), tokens.new_secret()
    return {"token_type": "Bearer", "access_token": access, "refresh_token": refresh, "expires_in": HOUR}


class _OAuthRequest(rfc6749.OAuth2Request[Any, Any]):
    def __init__(self, origin: str, parameters: Mapping[str, str]) -> None:
        super().__init__("POST", origin)
        self.payload = BasicOAuth2Payload(parameters)

    @property
    def form(self) -> Mapping[str, str]:
        return self.payload.data


class _CliClient(rfc6749.ClientMixin):
    """The only OAuth client. It is public, has no scopes, and may use every registered grant."""

    def get_client_id(self) -> str:
        return CLIENT_ID

    def get_default_redirect_uri(self) -> None:
        return None

    def get_allowed_scope(self, scope: str | None) -> str:
        return ""

    def check_redirect_uri(self, redirect_uri: str) -> bool:
        return bool(_LOOPBACK.fullmatch(redirect_uri))

    def check_endpoint_auth_method(self, method: str, endpoint: str) -> bool:
        return method == "none"

    def check_response_type(self, response_type: str) -> bool:
        return True

    def check_grant_type(self, grant_type: str) -> bool:
        return True


class _StoredCredential:
    """Adapts a stored code or token to Authlib's interfaces."""

    code_challenge_method = "S256"

    def __init__(self, token: Token) -> None:
        self.token = token
        self.code_challenge = token.details.get("challenge")

    def get_redirect_uri(self) -> str:
        return str(self.token.details["redirect_uri"])

    def get_scope(self) -> str:
        return ""

    def get_client_id(self) -> str:
        return CLIENT_ID

    def check_client(self, client: _CliClient) -> bool:
        return True


class _S256Challenge(rfc7636.CodeChallenge):
    SUPPORTED_CODE_CHALLENGE_METHOD = ["S256"]  # noqa: RUF012


class _CodeGrant(rfc6749.AuthorizationCodeGrant[Any, Any, Any]):
    TOKEN_ENDPOINT_AUTH_METHODS = ["none"]  # noqa: RUF012
    server: OAuthServer

    def save_authorization_code(self, code: str, request: Any) -> None:
        details = {"challenge": request.form["code_challenge"], "redirect_uri": request.form["redirect_uri"]}
        tokens.issue(
            self.server.db, "code", request.user, 5 * MINUTE, secret=code, family=self.server.family, **details
        )

    def query_authorization_code(self, code: str, client: _CliClient) -> _StoredCredential | None:
        return self.server.find("code", code)

    def delete_authorization_code(self, authorization_code: _StoredCredential) -> None:
        self.server.spend(authorization_code)

    def authenticate_user(self, authorization_code: _StoredCredential) -> int | None:
        return authorization_code.token.account_id


class _RefreshGrant(rfc6749.RefreshTokenGrant[Any, Any, Any]):
    TOKEN_ENDPOINT_AUTH_METHODS = ["none"]  # noqa: RUF012
    server: OAuthServer

    def authenticate_refresh_token(self, refresh_token: str) -> _StoredCredential | None:
        return self.server.find("refresh", refresh_token)

    def revoke_old_credential(self, refresh_token: _StoredCredential) -> None:
        """The token is spent later, when its successor is first used."""

    def authenticate_user(self, refresh_token: _StoredCredential) -> int | None:
        return refresh_token.token.account_id


class _DeviceGrant(rfc8628.DeviceCodeGrant[Any, Any, Any]):
    TOKEN_ENDPOINT_AUTH_METHODS = ["none"]  # noqa: RUF012
    server: OAuthServer

    def query_device_credential(self, device_code: str) -> _StoredCredential | None:
        return self.server.find("device", device_code)

    def delete_device_credential(self, credential: _StoredCredential) -> None:
        """The code is spent later, when a token that was issued for it is first used."""

    def validate_device_credential(self, credential: _StoredCredential) -> int:
        if credential.token.account_id is None:
            raise rfc8628.AuthorizationPendingError
        if not credential.token.details["allowed"]:
            raise rfc6749.AccessDeniedError
        return credential.token.account_id


class _DeviceEndpoint(rfc8628.DeviceAuthorizationEndpoint[Any, Any]):
    CLIENT_AUTH_METHODS = ["none"]  # noqa: RUF012
    EXPIRES_IN = 10 * MINUTE
    INTERVAL = 2
    server: Any

    def get_verification_uri(self) -> str:
        return f"{self.server.origin}/device"

    def save_device_credential(self, client_id: str, scope: str | None, data: dict[str, Any]) -> None:
        del data["verification_uri_complete"]  # A link that fills the code in would make phishing one click.
        db, family = self.server.db, tokens.new_family()
        tokens.issue(db, "device", None, self.EXPIRES_IN, secret=data["device_code"], family=family)
        tokens.issue(db, "user_code", None, self.EXPIRES_IN, secret=_normalize_code(data["user_code"]), family=family)


def decide_device(db: Connection, user_code: str, account_id: int, allowed: bool) -> bool:
    """Records the user's decision, which they may repeat. Returns False if no terminal is waiting with that code."""
    code = _normalize_code(user_code)
    if (token := tokens.find(db, "user_code", code)) and tokens.spend(db, token):
        tokens.assign_family(db, token.family, account_id, allowed=allowed)
    decided = tokens.find(db, "user_code", code)
    return bool(decided and decided.account_id == account_id and decided.details == {"allowed": allowed})


def _normalize_code(user_code: str) -> str:
    return re.sub("[^A-Z]", "", user_code.upper())
