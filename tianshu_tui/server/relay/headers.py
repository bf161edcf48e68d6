"""Rewrites the headers of requests to a previewed app, and of its responses.

The app must appear to be visited on localhost, see none of our cookies, and affect no host but its own.
"""

import re
from collections.abc import Iterable

Headers = list[tuple[str, str]]

# A cross-site frame gets only cookies with these attributes. Browsers accept them over HTTP from *.localhost too.
FRAME_COOKIE_ATTRIBUTES = "Secure; SameSite=None; Partitioned"

_HOP_BY_HOP = r"connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade|sec-websocket-.*"
_DROP_FROM_REQUEST = re.compile(rf"{_HOP_BY_HOP}|host|expect|forwarded|x-forwarded-.*")
_DROP_FROM_RESPONSE = re.compile(rf"{_HOP_BY_HOP}|date|server|x-frame-options|clear-site-data|alt-svc|x-accel-.*")
_OUR_COOKIE = re.compile(r"(?i)[\s=]*(__Host-tianshu[\w-]*|tianshu)\s*=")
_COOKIE_SCOPE = re.compile(r"(?i);\s*(domain|samesite|secure|partitioned)\b[^;]*")
_FRAMING = re.compile(r"(?i)frame-ancestors[^;,]*;?")


def decoded(headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    return [(name.decode("latin-1").lower(), value.decode("latin-1")) for name, value in headers]


def encoded(headers: Headers) -> list[tuple[bytes, bytes]]:
    return [(name.encode("latin-1"), value.encode("latin-1")) for name, value in headers]


def for_app(headers: Headers, origin: str, port: int) -> Headers:
    """`origin` is the preview's own."""
    passed = []
    for name, value in headers:
        if name == "cookie":
            value = "; ".join(pair.strip() for pair in value.split(";") if not _OUR_COOKIE.match(pair))
        elif name in ("origin", "referer") and f"{value}/".startswith(f"{origin}/"):
            value = f"http://localhost:{port}{value.removeprefix(origin)}"
        if not _DROP_FROM_REQUEST.fullmatch(name) and (value or name != "cookie"):
            passed.append((name, value))
    return passed


def for_browser(headers: Headers, origin: str, port: int, server: str) -> Headers:
    """`server` is the origin of the task's page, which alone may frame the preview."""
    passed = []
    for name, value in headers:
        if name == "set-cookie":
            if _OUR_COOKIE.match(value):
                continue
            value = f"{_COOKIE_SCOPE.sub('', value)}; {FRAME_COOKIE_ATTRIBUTES}"
        elif name == "location":
            value = re.sub(rf"^http://(localhost|127\.0\.0\.1|\[::1\]):{port}(?=[/?#]|$)", origin, value)
        elif name == "content-security-policy":
            value = _FRAMING.sub("", value).strip()
        if not _DROP_FROM_RESPONSE.fullmatch(name):
            passed.append((name, value))
    return [
        *passed,
        ("content-security-policy", f"frame-ancestors 'self' {server}"),
        ("cache-control", "private"),
        ("x-accel-buffering", "no"),
    ]
