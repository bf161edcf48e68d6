"""Sends one GET with a size limit. It follows no redirect, and carries no cookie or key."""

import re
from collections.abc import Sequence

from tianshu_tui.base.values import Value
from tianshu_tui.network.addresses import DIRECT, proxy_from_environment
from tianshu_tui.network.client import http_client, httpx
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Site
from tianshu_tui.workspace.web.addresses import checked_addresses

MAX_BYTES = 5 * 2**20
MAX_URL_CHARACTERS = 4000
ADDRESSES_TRIED = 4
_CONNECT_SECONDS = 6
_PORTS = {"http": 80, "https": 443}
_HEADERS = {"Accept": "text/markdown, text/html;q=0.9, */*;q=0.5", "Accept-Encoding": "gzip"}


class Download(Value):
    status: int
    location: str  # Set only for a redirect.
    media_type: str
    charset: str | None
    body: bytes


def parse_url(text: str, base: httpx.URL | None = None) -> httpx.URL:
    """The policy and the connection both use this result, so they cannot read the URL differently."""
    if len(text := text.strip()) > MAX_URL_CHARACTERS:
        raise ToolError(f"The URL is over the limit of {MAX_URL_CHARACTERS:,} characters.")
    try:
        url = base.join(text) if base else httpx.URL(text if re.match(r"[a-zA-Z]+:(?!\d)", text) else f"https://{text}")
        has_host = url.host and re.fullmatch(rb"[\w-]+(\.[\w-]+)*\.?|[0-9a-fA-F:.]+:[0-9a-fA-F.]*", url.raw_host)
    except (httpx.InvalidURL, ValueError) as error:
        raise ToolError(f"{text!r} is not a URL: {error}") from None
    if url.scheme not in _PORTS or not has_host or (url.port or 0) not in range(65536):
        raise ToolError(f"{text!r} is not an http or https URL.")
    if url.userinfo:
        raise ToolError("A URL that holds a user name or a password is not fetched. Leave that part out.")
    return url.copy_with(fragment=None)


def site_of(url: httpx.URL) -> Site:
    return Site(url.raw_host.decode().lower().rstrip("."), url.port or _PORTS[url.scheme])


async def download_checked(url: httpx.URL, *, intranet: bool) -> Download:
    """Connects to the address that was checked, so that a second lookup cannot lead elsewhere."""
    proxy = proxy_from_environment(str(url))
    addresses = await checked_addresses(site_of(url), intranet=intranet, proxied=bool(proxy))
    return await download(url, proxy or DIRECT, () if proxy else addresses[:ADDRESSES_TRIED])


async def download(url: httpx.URL, proxy: str | None = None, addresses: Sequence[str] = ()) -> Download:
    try:
        async with http_client(proxy=proxy, headers=_HEADERS) as client:
            for address in addresses[:-1]:
                try:
                    return await _get(client, url, address)
                except httpx.ConnectError:
                    continue
            return await _get(client, url, addresses[-1] if addresses else None)
    except (httpx.RequestError, httpx.InvalidURL) as error:
        raise ToolError(f"Cannot fetch from {url.host}: {error}.") from None


async def _get(client: httpx.AsyncClient, url: httpx.URL, address: str | None) -> Download:
    async with client.stream(
        "GET",
        url.copy_with(host=address) if address else url,
        headers={"Host": url.netloc.decode()},
        extensions={"sni_hostname": site_of(url).host} if address else {},
        timeout=httpx.Timeout(client.timeout.read, connect=_CONNECT_SECONDS),
    ) as response:
        location = response.headers["Location"] if response.has_redirect_location else ""
        media_type = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
        body = b"" if location else await _read_body(response)
        return Download(response.status_code, location, media_type, response.charset_encoding, body)


async def _read_body(response: httpx.Response) -> bytes:
    # With anything stronger than one layer of gzip, a single chunk could fill the memory.
    if (encoding := response.headers.get("Content-Encoding", "")).lower() not in ("", "identity", "gzip", "deflate"):
        raise ToolError(f"The page is packed as {encoding[:40]}, which was not asked for and is not read.")
    body = bytearray()
    async for chunk in response.aiter_bytes():
        if len(body) + len(chunk) > MAX_BYTES:
            raise ToolError(f"The page is over the limit of {MAX_BYTES >> 20} MB. Download it with a command.")
        body += chunk
    return bytes(body)
