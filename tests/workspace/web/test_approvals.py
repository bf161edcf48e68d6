import pytest

from tests.support.model import call, say
from tianshu_tui.policy.rules import Rule
from tianshu_tui.protocol.entries import PermissionDecided
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.tools import Site


@pytest.mark.parametrize("mode", [Mode.PLAN, Mode.DEFAULT, Mode.ACCEPT_EDITS])
async def test_a_fetch_asks_and_one_key_covers_that_host_alone(web, model, start, mode):
    web.pages["/"] = "<p>Hello</p>"
    urls = ["http://docs.test/", "http://DOCS.test./?page=2", "http://other.test/"]
    web.names["docs.test."] = web.names["docs.test"]
    model.will(*(call("web_fetch", url=url) for url in urls), say("Done."))
    user = start(mode)

    user.types("Read the docs")
    first, second = await user.decides("allow_session"), await user.decides("skip")
    await user.waits()

    assert (first.title, first.session_scope, second.title) == (urls[0], "docs.test", urls[2])
    assert [result.status for result in user.results] == ["ok", "ok", "refused"] and len(web.connections) == 2


async def test_a_redirect_to_another_host_does_not_ride_on_the_first_approval(web, fetch):
    web.redirect("/", "http://other.test/x")
    result = await fetch("http://docs.test/", mode=Mode.DEFAULT, allow=("web_fetch(domain:docs.test)",))
    assert "fetch http://other.test/x" in result.output and len(web.connections) == 1


async def test_a_redirect_to_an_allowed_host_is_followed_and_logged(web, fetch, start):
    web.redirect("/", "http://other.test/x")
    web.pages["/x"] = "<p>Moved here</p>"
    user = start(Mode.DEFAULT, allow=("WebFetch(domain:*.test)",))

    assert (await fetch("http://docs.test/", user)).output == "[Redirected to http://other.test/x]\nMoved here"
    assert [(d.title, d.reason) for d in user.saw(PermissionDecided)] == [
        (url, "The rule web_fetch(domain:*.test) allows it.") for url in ("http://docs.test/", "http://other.test/x")
    ]


async def test_a_denied_host_stays_out_of_reach_in_bypass_and_through_a_redirect(web, fetch, start):
    web.redirect("/", "http://other.test/")
    user = start(deny=("web_fetch(domain:other.test)",))
    await fetch("http://docs.test/", user)
    assert (await fetch("http://Other.test.:8080/", user)).status == "refused" and len(web.connections) == 1


async def test_a_headless_run_names_the_rule_that_would_allow_it(fetch, start):
    user = start(Mode.ACCEPT_EDITS, attended=False)
    assert "--allow 'web_fetch(domain:docs.test)'" in (await fetch("http://docs.test/", user)).output
    assert "web_fetch(intranet:localhost:3000)" in (await fetch("http://localhost:3000/", user)).output


@pytest.mark.parametrize(
    ("pattern", "host", "covered"),
    [
        ("domain:Example.com", "example.com", True),
        ("domain:example.com", "example.com.evil.test", False),
        ("domain:example.com", "www.example.com", False),
        ("domain:*.example.com", "a.b.example.com", True),
        ("domain:*.example.com", "notexample.com", False),
        ("domain:例子.测试", "xn--fsqu00a.xn--0zwm56d", True),
        ("intranet:[::1]", "::1", True),
        ("intranet:localhost:3000", "localhost", False),
    ],
)
def test_which_hosts_a_rule_covers(pattern, host, covered):
    assert Rule.parse(f"web_fetch({pattern})").covers_site(Site(host, 443)) is covered


@pytest.mark.parametrize("pattern", ["example.com", "domain:https://example.com", "domain:a.com/docs", "intranet:*"])
def test_a_rule_that_names_no_host_says_how_to_write_one(pattern):
    with pytest.raises(TianshuError, match=r"web_fetch\(domain:HOST\)"):
        Rule.parse(f"web_fetch({pattern})")
