"""Parses URLs, and picks the proxy for each."""

from base64 import b64encode
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import quote, unquote_to_bytes, urlsplit

from tianshu_tui.base.values import Value
from tianshu_tui.network.errors import INVALID_HOST, InvalidRequest

DIRECT = ""  # Given as a proxy, this means no proxy, whatever the variables say.
_DEFAULT_PORTS = {"http": 80, "https": 443, "socks": 1080}
# Desktops write socks:// for SOCKS 5, and curl takes an address without a scheme.
_PROXY_SCHEMES = {"": "http", "http": "http", "https": "https", "socks": "socks", "socks5": "socks", "socks5h": "socks"}


class Address(Value):
    scheme: str
    host: str
    port: int
    target: str = "/"
    login: tuple[bytes, bytes] | None = None  # The name and password before its `@`.

    @property
    def host_and_port(self) -> str:
        host = self.host.partition("%")[0] if ":" in self.host else self.host  # Drops an IPv6 zone, which is local.
        return f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"

    @property
    def place(self) -> str:
        """The host and port as the Host header gives them."""
        return self.host_and_port.removesuffix(f":{_DEFAULT_PORTS[self.scheme]}")

    def credentials(self, header: str) -> list[tuple[str, str]]:
        return [(header, f"Basic {b64encode(b':'.join(self.login)).decode()}")] if self.login else []


def parse_address(text: str, schemes: tuple[str, ...] = ("http", "https")) -> Address:
    try:
        parts = urlsplit(text)
        port, hostname = parts.port, (parts.hostname or "").replace("%25", "%")
        host = hostname if hostname.isascii() else hostname.encode("idna").decode()
    except ValueError:
        host = ""
    if not host or " " in host or not host.isprintable():
        raise InvalidRequest(INVALID_HOST)
    if parts.scheme not in schemes:
        raise InvalidRequest("the address starts with neither http:// nor https://")
    try:
        target = quote((parts.path or "/") + (parts.query and f"?{parts.query}"), safe="%/?:@!$&'()*+,;=[]")
        name, password = unquote_to_bytes(parts.username or ""), unquote_to_bytes(parts.password or "")
    except UnicodeError:
        raise InvalidRequest("the address holds a byte that is not UTF-8") from None
    login = (name, password) if name or password else None
    return Address(parts.scheme, host, _DEFAULT_PORTS[parts.scheme] if port is None else port, target, login)


def proxy_for(address: Address, given: str | None = None) -> Address | None:
    """Returns the `given` proxy, or else the one that the environment names."""
    if not (text := proxy_from_environment(f"{address.scheme}://{address.place}") if given is None else given):
        return None
    scheme, _, rest = text.strip().rpartition("://")
    with suppress(InvalidRequest, KeyError):
        return parse_address(f"{_PROXY_SCHEMES[scheme.lower()]}://{rest}", tuple(_DEFAULT_PORTS))
    raise InvalidRequest("the proxy's address is not an http://, https:// or socks5:// URL")


def proxy_from_environment(url: str) -> str | None:
    """The proxy variables hold for all but loopback addresses."""
    parts = urlsplit(url)
    if is_loopback(parts.hostname or ""):
        return None
    from urllib.request import getproxies, proxy_bypass  # It is slow to import.

    # A NO_PROXY entry may name the default port, and leave the brackets off an IPv6 address.
    place = parts.netloc.rpartition("@")[2] + ("" if parts.port else f":{_DEFAULT_PORTS[parts.scheme]}")
    proxies = {} if any(map(proxy_bypass, (place, parts.hostname or ""))) else getproxies()
    return proxies.get(parts.scheme) or proxies.get("all")


def is_loopback(host: str) -> bool:
    try:
        return (address := ip_address(host)).is_loopback or address.is_unspecified
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
