"""Keeps a fetch away from this machine and its network, whatever a name resolves to."""

import asyncio
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from tianshu_tui.policy.web import intranet_refusal
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.protocol.tools import Site

IpAddress = IPv4Address | IPv6Address

LOOKUP_SECONDS = 10
PROXIED_LOOKUP_SECONDS = 2  # Where only a proxy leads out, the resolver may never answer.

# Proxies such as Clash, Surge and sing-box answer every lookup from these ranges, and connect by name themselves.
_FAKE_IPS = [ip_network(text) for text in ("198.18.0.0/15", "fc00::/18", "fdfe:dcba:9876::/64")]
_NAT64 = ip_network("64:ff9b::/96")
# Most clouds serve credentials at a link-local address. Alibaba, and Amazon over IPv6, use these instead.
_METADATA = {ip_address("100.100.100.200"), ip_address("fd00:ec2::254")}
_INTRANET_SUFFIXES = (".localhost", ".local", ".localdomain", ".internal", ".lan", ".home", ".corp", ".home.arpa")


class AddressRefused(ToolError):
    pass


async def checked_addresses(site: Site, *, intranet: bool, proxied: bool) -> list[str]:
    """Returns the only addresses that the fetch may connect to, or none if only the proxy can resolve the name."""
    addresses = await _resolve(site, proxied)
    is_name = ":" not in site.host and not site.host.rpartition(".")[2][:1].isdigit()
    real = [_embedded_ipv4(address) for address in addresses if not (is_name and _is_fake(address))]
    for address in real:
        if address.is_link_local or address.is_multicast or address in _METADATA:
            raise AddressRefused(f"{site.host} leads to {address}, a kind of address that is never fetched.")
        if not (intranet or _is_public(address)):
            raise AddressRefused(intranet_refusal(site, f"leads to {address}, on this machine or a private network"))
    if not (real or intranet) and ("." not in site.host or site.host.endswith(_INTRANET_SUFFIXES)):
        raise AddressRefused(intranet_refusal(site, "is the name of a host on a private network"))
    return [str(address) for address in addresses]


async def _resolve(site: Site, proxied: bool) -> list[IpAddress]:
    try:
        return [ip_address(site.host)]
    except ValueError:
        pass
    try:
        async with asyncio.timeout(PROXIED_LOOKUP_SECONDS if proxied else LOOKUP_SECONDS):
            found = await asyncio.get_running_loop().getaddrinfo(site.host, site.port, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        if proxied:
            return []
        raise ToolError(f"The name {site.host} cannot be resolved. Check the address and the network.") from None
    return list(dict.fromkeys(ip_address(entry[4][0]) for entry in found))


def _embedded_ipv4(address: IpAddress) -> IpAddress:
    """Returns the IPv4 address that an IPv6 address stands for, or else the address itself."""
    if isinstance(address, IPv4Address):
        return address
    if address in _NAT64:
        return IPv4Address(address.packed[-4:])
    return address.ipv4_mapped or address.sixtofour or address


def _is_public(address: IpAddress) -> bool:
    return address.is_global and not address.is_reserved and not getattr(address, "is_site_local", False)


def _is_fake(address: IpAddress) -> bool:
    return any(address in network for network in _FAKE_IPS)
