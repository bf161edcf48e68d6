import pytest

from tianshu_tui.protocol.entries import PermissionDecided

PUBLIC = "93.184.216.34"
PRIVATE = ["127.0.0.1", "0.0.0.0", "10.1.2.3", "172.16.0.9", "192.168.1.1", "100.64.0.1", "::1", "fd12::1",
           "::ffff:10.0.0.1", "64:ff9b::a00:1", "2002:a00:1::", "::a00:1", "fec0::1"]  # fmt: skip
NEVER = ["169.254.0.7", "fe80::1", "::ffff:169.254.0.7", "224.0.0.1"]


@pytest.fixture(autouse=True)
def home_page(web):
    web.pages["/"] = "<p>Hello</p>"


async def test_the_checked_address_is_the_one_connected_to_with_the_right_names(web, fetch):
    answers = iter([[PUBLIC], ["127.0.0.1"]])
    web.names["docs.test"] = lambda: next(answers)

    assert (await fetch("https://docs.test/")).output == "Hello"

    [(host, _, headers)] = web.requests
    assert web.connections == [(PUBLIC, 443)] and web.server_names == [host] == ["docs.test"]
    assert "Authorization" not in headers


async def test_a_certificate_for_another_name_is_refused(web, fetch):
    assert "certificate" in (await fetch("https://other.test/")).output and web.requests == []


async def test_an_address_that_is_down_gives_way_to_the_next(web, fetch):
    web.names["docs.test"], web.down = ["2606:2800:220:1::1", PUBLIC], {"2606:2800:220:1::1"}
    assert (await fetch("http://docs.test/")).output == "Hello" and len(web.connections) == 2


async def test_no_private_address_is_reached_even_in_bypass(web, fetch, start):
    user = start()
    for address in PRIVATE + NEVER:
        web.names["docs.test"] = [PUBLIC, address]
        for host in ("docs.test", f"[{address}]" if ":" in address else address):
            await fetch(f"http://{host}/", user)
            decision = user.saw(PermissionDecided)[-1]
            assert not decision.allowed and decision.reason in user.results[-1].output, address
    assert web.connections == []


async def test_each_hop_of_a_redirect_is_checked(web, fetch):
    web.names["other.test"] = ["10.0.0.5"]
    web.redirect("/a", "/b")
    web.redirect("/b", "http://other.test/")
    assert "private network" in (await fetch("http://docs.test/a")).output
    assert web.connections == [(PUBLIC, 80)] * 2


async def test_the_user_opens_one_intranet_host_and_port(web, fetch, start):
    web.names |= {"wiki.corp": ["10.0.0.5"], "db.corp": ["10.0.0.6"]}
    user = start(allow=("web_fetch(domain:wiki.corp)",))
    assert "web_fetch(intranet:wiki.corp)" in (await fetch("http://wiki.corp/", user)).output

    await user.asks("/permission allow web_fetch(intranet:wiki.corp)")

    assert (await fetch("http://wiki.corp/", user)).output == "Hello"
    assert "web_fetch(intranet:wiki.corp:5432)" in (await fetch("http://wiki.corp:5432/", user)).output
    assert (await fetch("http://db.corp/", user)).status == "failed"
    web.names["wiki.corp"] = [NEVER[0]]
    assert "never fetched" in (await fetch("http://wiki.corp/", user)).output
    assert web.connections == [("10.0.0.5", 80)]


@pytest.mark.parametrize("scheme", ["http", "https"])
async def test_a_proxy_gets_the_name_even_if_only_it_can_resolve_it(web, fetch, monkeypatch, scheme):
    monkeypatch.setenv("ALL_PROXY", "http://proxy.test:3128")
    del web.names["docs.test"]
    assert (await fetch(f"{scheme}://docs.test/")).output == "Hello"
    assert web.connections == [("10.0.0.8", 3128)] and "docs.test" in web.requests[0][1]


async def test_a_proxy_is_no_way_into_the_private_network(web, fetch, start, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://proxy.test:3128")
    web.names["docs.test"], user = ["10.0.0.5"], start()
    for host in ("docs.test", "wiki", "build.internal"):
        assert "private network" in (await fetch(f"http://{host}/", user)).output
    assert web.connections == []


async def test_a_host_that_skips_the_proxy_is_reached_at_its_checked_address(web, fetch, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", "http://proxy.test:3128")
    monkeypatch.setenv("NO_PROXY", "docs.test")
    assert (await fetch("http://docs.test/")).output == "Hello" and web.connections == [(PUBLIC, 80)]


async def test_a_fake_ip_counts_only_as_the_answer_for_a_public_name(web, fetch, start):
    web.names |= {"docs.test": ["198.18.0.7"], "nas.lan": ["198.18.0.8"], "198.18.7": ["198.18.0.7"]}
    user = start()
    assert (await fetch("https://docs.test/", user)).output == "Hello"
    for host in ("198.18.0.7", "198.18.7", "nas.lan"):
        assert "private network" in (await fetch(f"http://{host}/", user)).output
    assert web.connections == [("198.18.0.7", 443)]
