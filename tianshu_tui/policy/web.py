"""Judges web fetches and searches."""

from collections.abc import Iterator
from ipaddress import ip_address

from tianshu_tui.policy.decisions import Allow, Ask, Decision, Deny
from tianshu_tui.policy.judge import CallJudge, allow_flag
from tianshu_tui.policy.rules import WEB_FETCH, Rule
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.tools import Site


def judge_fetch(judge: CallJudge, site: Site) -> Iterator[Decision]:
    def covers(rule: Rule) -> bool:
        return rule.tool == judge.tool and (not rule.pattern or rule.covers_site(site))

    yield from judge.check_rules(covers, f"contacting {site.host}")
    if judge.tool == WEB_FETCH and _is_private_literal(site.host) and not judge.rules.opens_intranet(site):
        # The later address check would refuse this anyway, so the user is not asked for nothing.
        yield Deny(intranet_refusal(site, "is on this machine or a private network"))
    if judge.mode is Mode.BYPASS:
        return
    if rule := next(filter(covers, judge.rules.allow), None):
        yield Allow(f"The rule {rule} allows it.")
    elif judge.tool == WEB_FETCH:
        grant = Rule.parse(f"{WEB_FETCH}(domain:{site})")
        yield Ask(f"This contacts {site}.", (grant,), str(site), allow_flag(str(grant)), always_ask=False)
    else:
        reason = f"This sends the query to {site.host}."
        yield Ask(reason, (Rule(judge.tool),), "web searches", allow_flag(judge.tool), always_ask=False)


def intranet_refusal(site: Site, problem: str) -> str:
    return f"{site.host} {problem}. The user can open it with the allow rule {WEB_FETCH}(intranet:{site})."


def _is_private_literal(host: str) -> bool:
    try:
        return (address := ip_address(host)).is_private and not address.is_link_local
    except ValueError:
        return host == "localhost"
