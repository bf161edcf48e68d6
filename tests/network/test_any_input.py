"""Any text is an address that HTTP can carry, or is refused with its cause."""

from contextlib import suppress

import h11
from hypothesis import given
from hypothesis import strategies as st

from tests.support.garbling import among
from tianshu_tui.network.addresses import Address, parse_address, proxy_for
from tianshu_tui.network.errors import InvalidRequest

SCHEMES = st.sampled_from(["", "http://", "https://", "socks5://", "HTTP://"])
REST = among("a.test", "[", "]", "::1", ":", "80", "@", "%", "%25", "/", "?", "#", "模", ".", " ", "\r\n", "\udcff")


@given(SCHEMES, REST)
def test_any_text_is_an_address_that_can_be_sent_or_is_refused(scheme, rest):
    with suppress(InvalidRequest):
        address = parse_address(scheme + rest)
        headers = [("Host", address.place), *address.credentials("Authorization")]
        assert h11.Request(method="GET", target=address.target, headers=headers).target.startswith(b"/")


@given(SCHEMES, REST)
def test_any_text_is_a_proxy_or_is_refused(scheme, rest):
    with suppress(InvalidRequest):
        proxy = proxy_for(Address("https", "model.invalid", 443), scheme + rest)
        assert proxy.scheme in ("http", "https", "socks") if scheme + rest else proxy is None
